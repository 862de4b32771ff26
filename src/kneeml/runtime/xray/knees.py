"""Which knees an image shows, and where."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import Notice
from ..imaging.radiograph import Radiograph
from .cropping import share_inside, whole
from .detection import Detection
from .geometry import Box
from .long_films import detect_at_any_length

SURE = 0.7
ALREADY_FRAMED = 0.7
"""A square image that overlaps its knee's frame this much is a crop, and is taken as it is."""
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


def find_knees(film: Radiograph, detector: Path) -> list[Knee]:
    """None, one knee, or the right and then the left one."""
    detections = detect_at_any_length(film, detector)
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
    return [_knee(film, detection, side, surplus) for side, detection in kept.items()]


def _knee(film: Radiograph, detection: Detection, side: str, warnings: list[Notice]) -> Knee:
    image, frame = whole(film), Box(*map(round, detection.frame))
    is_square = 0.9 < image.height * film.aspect / image.width < 1.1
    if is_square and frame.iou(image) >= ALREADY_FRAMED:
        return Knee(image)
    doubts = {
        UNSURE: detection.confidence < SURE,
        CUT_OFF: share_inside(film, frame) < 0.85,
        ODD_SIZE: film.millimetres and not MIN_MM <= frame.width * film.millimetres <= MAX_MM,
    }
    return Knee(frame, side, (*warnings, *(text for text, holds in doubts.items() if holds)))
