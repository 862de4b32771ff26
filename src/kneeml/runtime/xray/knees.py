"""Which knees an image shows, and where."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import Notice
from ..imaging.radiograph import Radiograph
from .cropping import share_inside, whole
from .detection import Detection, detect
from .geometry import Box
from .long_films import detect_at_any_length

SURE = 0.7
ALREADY_FRAMED = 0.7
"""A square image that overlaps its knee's frame this much is a crop, and is taken as it is."""
OTHER_ASPECTS = 0.5, 0.7, 1.4
"""The detector loses knees in an image that was resized out of its proportions."""
MIN_MM, MAX_MM = 70, 160
SURPLUS = Notice("further_knees", "further knees were found, and ignored")
UNSURE = Notice("detector_unsure", "the detector is unsure of this knee")
CUT_OFF = Notice(
    "cut_off", "the image ends inside the box, so the model sees less bone than it is used to"
)
ODD_SIZE = Notice("crop_size", f"the crop is not between {MIN_MM} and {MAX_MM} mm wide")


@dataclass(frozen=True)
class Knee:
    frame: Box
    side: str = ""
    """Known only on a film of two knees."""
    warnings: tuple[Notice, ...] = ()


def find_knees(film: Radiograph, detector: Path, aligns: bool = False) -> list[Knee]:
    """None, one knee, or the right and then the left one.

    Where they will be aligned, a frame need be neither square nor inside the film.
    """
    detections = detect_at_any_length(film, detector)
    if aligns and not film.millimetres and not _sure(detections):
        others = [replace(film, aspect=film.aspect * factor) for factor in OTHER_ASPECTS]
        looks = [(film, detections), *((other, _sure(detect(other, detector))) for other in others)]
        film, detections = max(looks, key=lambda look: sum(knee.confidence for knee in look[1]))
    if not detections:
        return []
    pair = sorted(detections[:2], key=lambda detection: detection.frame.centre)
    apart = pair[-1].frame.centre[0] - pair[0].frame.centre[0]
    kept = (
        dict(zip("RL", pair, strict=True))
        if apart > pair[0].frame.width / 2
        else {"": detections[0]}
    )
    surplus = [SURPLUS] if len(detections) > len(kept) else []
    return [_knee(film, detection, side, surplus, aligns) for side, detection in kept.items()]


def is_square(film: Radiograph) -> bool:
    return 0.9 < whole(film).height * film.aspect / whole(film).width < 1.1


def _sure(detections: list[Detection]) -> list[Detection]:
    return [detection for detection in detections if detection.confidence >= SURE]


def _knee(
    film: Radiograph, detection: Detection, side: str, warnings: list[Notice], aligns: bool
) -> Knee:
    image, frame = whole(film), Box(*map(round, detection.frame))
    if is_square(film) and frame.iou(image) >= ALREADY_FRAMED:
        return Knee(image)
    doubts = {
        UNSURE: detection.confidence < SURE,
        CUT_OFF: not aligns and share_inside(film, frame) < 0.85,
        ODD_SIZE: film.millimetres and not MIN_MM <= frame.width * film.millimetres <= MAX_MM,
    }
    return Knee(frame, side, (*warnings, *(text for text, holds in doubts.items() if holds)))
