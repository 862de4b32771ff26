"""From a file's bytes to the crops that the network sees: right knees, bone bright."""

import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ...core import joint_space
from ..case import Case, Prepared, Unusable
from ..errors import Notice, Refusal
from ..imaging import dicom
from ..imaging.radiograph import Radiograph, read_radiograph
from ..sessions import begin
from .alignment import align, edge_warnings
from .cropping import cut, whole
from .detection import SHIPPED
from .geometry import Box, geometry_of, parse_box, turned_geometry
from .joint_space import measure
from .knees import Knee, find_knees, is_square
from .laterality import decide_side, refuse_other_knee
from .missed import with_missed_knee
from .orientation import read_orientation
from .screening import PLAIN_KNEE, TYPICAL, screen

OPTIONS = ("side", "box")
REQUIREMENTS = ("pillow", *dicom.REQUIREMENTS)
MIN_PIXELS_ACROSS = 32
MIN_KNEE_PIXELS = 120
"""On real films, the grades of 0.2's starter hold down to a frame of 128 pixels, and not at 112.

benchmarks/film_sizes.py measures it. A preview that was enlarged again passes this limit.
"""
MAX_CROP_PIXELS = 512
"""A larger image is seldom a ready-made crop, and costs more to try as one."""
FILLS = 0.8
"""The IoU of a ready-made crop with the square that its anatomy gives."""
NO_KNEE = Notice("no_knee", "no upright frontal knee was found in the image")
NOT_A_KNEE = Notice("not_a_knee", "what was found on this side does not look like a frontal knee")
TOO_SMALL = "the knee is under {} pixels across, too small to grade; give the full-size image"
REPLACED = Notice(
    "prosthesis", "the knee looks replaced by a prosthesis, and such a knee has no KL grade"
)
NEGATIVE = Notice("negative", "a photographic negative, which was inverted")
METAL = Notice("metal", "there seems to be metal in the knee, which may mislead the model")
DOUBTED_BOX = Notice("doubted_box", "what the given box holds does not look like a frontal knee")


def inputs(settings: Mapping[str, Any]) -> list[str]:
    return ["image"]


def fields(settings: Mapping[str, Any]) -> dict[str, str]:
    box = dict.fromkeys(Box._fields, "long")
    return {"side": "string", **box, "side_source": "string", **joint_space.COLUMNS}


def shape(settings: Mapping[str, Any]) -> tuple[int, ...]:
    return settings["size"], settings["size"]


def read_film(case: Case) -> Radiograph:
    if "image" not in case.files:
        raise Refusal("no image was given")
    film = case.once("film", lambda: read_radiograph(case.files["image"]))
    if min(film.stored.shape) < MIN_PIXELS_ACROSS:
        raise Refusal(f"the image is under {MIN_PIXELS_ACROSS} pixels across")
    return film


def prepare(case: Case, settings: Mapping[str, Any]) -> list[Prepared | Unusable]:
    """Each knee in the image, and at least one usable. On a film of two, a side selects one."""
    given, stored = case.side(), read_film(case)
    film, aligns = stored.upright(), bool(settings.get("align"))
    if box := case.options.get("box"):
        frame = parse_box(box.replace(",", " ").split())
        knees = [Knee(frame.turned(stored.turn, stored.stored.shape))]
    else:
        name = settings.get("detector")
        if aligns and not name and (crop := _as_ready_crop(stored, film, settings, given)):
            return [crop]
        detector = Path(settings["folder"], f"{name}.detector.onnx") if name else SHIPPED
        knees = case.once(f"knees {aligns}", lambda: find_knees(film, detector, aligns))

    # Training does not screen, since a label says that a reader could grade the knee.
    limit = 1 if settings.get("screens") else None
    rows = [
        _prepare_knee(stored, film, knee, settings, given, limit, is_boxed=bool(box))
        for knee in knees
        if not given or knee.side in (given, "")
    ]
    if not any(isinstance(row, Prepared) for row in rows):
        raise Refusal(_why_none(stored, [row.reason for row in rows if isinstance(row, Unusable)]))
    if len(knees) == 1 and isinstance(rows[0], Prepared) and not (box or given):
        return with_missed_knee(film, knees[0].frame, rows[0])
    return rows


def _as_ready_crop(
    stored: Radiograph, film: Radiograph, settings: Mapping[str, Any], given: str
) -> Prepared | None:
    """The whole image, if it plainly is one knee's crop. That spares the detector's run."""
    if not is_square(film) or len(film.stored) > MAX_CROP_PIXELS:
        return None
    crop = _prepare_knee(stored, film, Knee(whole(film)), settings, given, TYPICAL)
    if isinstance(crop, Unusable) or crop.needs_reader or not crop.geometry:
        return None
    width = math.dist(crop.geometry.top_left, crop.geometry.top_right)
    square = Box.around(*crop.geometry.to_film(0.5, 0.5), width, width)
    return crop if square.iou(whole(stored)) >= FILLS else None


def _why_none(stored: Radiograph, reasons: list[Notice]) -> Notice:
    if particular := [reason for reason in reasons if reason.code != NOT_A_KNEE.code]:
        return particular[0]
    if stored.turn.transpose or stored.turn.flip:
        turned = "once it was turned as its DICOM patient orientation says"
        return Notice(NO_KNEE.code, f"{NO_KNEE}, {turned}")
    return NO_KNEE


def _prepare_knee(
    stored: Radiograph,
    film: Radiograph,
    knee: Knee,
    settings: Mapping[str, Any],
    given: str,
    screening_limit: float | None,
    is_boxed: bool = False,
) -> Prepared | Unusable:
    """`knee` is in the upright `film`'s pixels, and the answer's box is in the `stored` ones."""
    try:
        crop = cut(film, knee.frame, settings["size"])
    except Refusal as refusal:
        return Unusable(refusal.reason, {"side": knee.side})
    seen = read_orientation(crop)
    if is_negative := seen.negative > 0:
        crop = 255 - crop
    fewest = min(MIN_KNEE_PIXELS, settings["size"])
    if (is_boxed or seen.is_knee) and min(knee.frame.width, knee.frame.height) < fewest:
        return Unusable(Notice("too_small", TOO_SMALL.format(fewest)), {"side": knee.side})
    aligns, side = bool(settings.get("align")), cache(lambda: decide_side(film, knee, given, seen))
    has_spare_core = settings.get("has_spare_core", False)
    aligned = begin(
        lambda: align(film, knee.frame, settings["size"], side().side == "L", is_negative),
        aligns and has_spare_core,
    )
    # Not the aligned crop: alignment makes an elbow look more like a knee.
    shown = screen(crop, screening_limit) if screening_limit else PLAIN_KNEE
    if not (is_boxed or (seen.is_knee and shown.is_knee)):
        return Unusable(NOT_A_KNEE, {"side": knee.side})
    if shown.is_replaced:
        return Unusable(REPLACED, {"side": knee.side})

    if not (is_boxed and given):
        refuse_other_knee(film, knee, given, seen)
    laterality = side()
    is_left = laterality.side == "L"
    warnings = [*film.warnings, *knee.warnings]
    if aligns:
        geometry, draw = aligned()
        warnings += edge_warnings(film, geometry)
    else:
        geometry, draw = geometry_of(knee.frame, is_left), crop[:, :: -1 if is_left else 1].copy
    if is_negative:
        warnings.append(NEGATIVE)
    warnings += laterality.warnings
    if shown.has_metal:
        warnings.append(METAL)
    if not shown.is_knee:
        warnings.append(DOUBTED_BOX)
    frame = knee.frame.turned(stored.turn.back(), film.stored.shape)
    box: dict[str, str | int] = {key: round(edge) for key, edge in frame._asdict().items()}

    def widths() -> joint_space.JointSpace:
        in_film = geometry if aligns else aligned()[0]
        in_stored = turned_geometry(in_film, stored.turn.back(), film.stored.shape)
        return measure(stored, in_stored, is_negative)

    measured = begin(widths, has_spare_core)
    return Prepared(
        draw(),
        {"side": laterality.side, **box, "side_source": laterality.source},
        tuple(warnings),
        stored.spacing,
        stored.uids,
        needs_reader=shown != PLAIN_KNEE or laterality.is_disputed,
        geometry=turned_geometry(geometry, stored.turn.back(), film.stored.shape),
        measure=measured,
    )
