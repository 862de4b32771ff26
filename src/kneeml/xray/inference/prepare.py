"""From a file's bytes to the crops that the network sees: right knees, bone bright."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneeml.case import Case, Prepared
from kneeml.errors import Refusal
from kneeml.imaging import dicom
from kneeml.imaging.radiograph import Radiograph, read_radiograph
from kneeml.xray.inference.cropping import cut, whole
from kneeml.xray.inference.detection import STARTER
from kneeml.xray.inference.geometry import SIDE_OF, Box, parse_box
from kneeml.xray.inference.knees import NO_KNEE, Knee, find_knees
from kneeml.xray.inference.orientation import Orientation, read_orientation

OPTIONS = ("side", "box")
REQUIREMENTS = ("pillow", *dicom.REQUIREMENTS)
MIN_PIXELS_ACROSS = 32


def inputs(settings: Mapping[str, Any]) -> list[str]:
    return ["image"]


def fields(settings: Mapping[str, Any]) -> dict[str, str]:
    return {"side": "string", **dict.fromkeys(Box._fields, "long")}


def shape(settings: Mapping[str, Any]) -> tuple[int, ...]:
    return settings["size"], settings["size"]


def read_film(case: Case) -> Radiograph:
    if "image" not in case.files:
        raise Refusal("no image was given")
    film = case.once("film", lambda: read_radiograph(case.files["image"]))
    if min(film.stored.shape) < MIN_PIXELS_ACROSS:
        raise Refusal(f"the image is under {MIN_PIXELS_ACROSS} pixels across")
    return film


def prepare(case: Case, settings: Mapping[str, Any]) -> list[Prepared]:
    """Each knee in the image. On a film of two, a given side selects one."""
    given = SIDE_OF.get(case.options.get("side", "").lower())
    if given is None:
        raise Refusal("the side must be L or R")
    film = read_film(case)
    if box := case.options.get("box"):
        knees = [Knee(parse_box(box.replace(",", " ").split()), given)]
    else:
        own = settings.get("detector")
        detector = Path(settings["folder"], f"{own}.detector.onnx") if own else STARTER
        knees = case.once("knees", lambda: find_knees(film, detector))
    wanted = [knee for knee in knees if not given or knee.side in (given, "")]
    prepared = []
    for knee in wanted:
        seen = read_orientation(crop := cut(film, knee.frame, settings["size"]))
        if box or seen.is_knee:
            prepared.append(_orient(film, knee, crop, seen, given))
    if not prepared:
        raise Refusal(NO_KNEE)
    return prepared


def _orient(
    film: Radiograph, knee: Knee, crop: NDArray[np.uint8], seen: Orientation, given: str
) -> Prepared:
    stated = given or knee.side or film.side
    side, warnings = stated or seen.side, list(knee.warnings)
    # One knee's label must not land on the other when the detector has missed the first.
    towards_left = knee.frame.centre[0] / whole(film).width - 0.5
    if not knee.side and side != seen.side and towards_left * (1 if side == "R" else -1) > 0.1:
        raise Refusal(f"only the {seen.side} knee was found, and the {side} one was named")

    if seen.negative > 0:
        crop = 255 - crop
        warnings.append("a photographic negative, which was inverted")
    if side != seen.side and seen.side_is_clear:
        warnings.append("it looks like the other side than was stated, or is already mirrored")
    if not stated and not seen.side_is_clear:
        warnings.append("the side is hard to read from the image")
    found: dict[str, str | int] = {key: round(edge) for key, edge in knee.frame._asdict().items()}
    mirrored = crop[:, ::-1].copy() if side == "L" else crop
    return Prepared(mirrored, {"side": side, **found}, tuple(warnings))
