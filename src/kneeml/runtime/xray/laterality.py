"""Which side a knee is, where that was learnt, and what speaks against it."""

from dataclasses import dataclass

from ..errors import Notice, Refusal
from ..imaging.radiograph import Radiograph
from .cropping import whole
from .knees import Knee
from .missed import has_second_leg
from .orientation import Orientation

UNCLEAR = Notice("side_unclear", "the side is hard to read from the image")
IMAGE_DISAGREES = Notice(
    "side_image", "it looks like the other side than was stated, or is already mirrored"
)
HEADER_DISAGREES = Notice("side_header", "the DICOM header names the other side")
HEADER_CONTRADICTS = Notice("side_header_split", "the DICOM header contradicts itself on the side")


@dataclass(frozen=True)
class Laterality:
    side: str
    source: str
    """given, header, position or image."""
    warnings: tuple[Notice, ...] = ()

    @property
    def is_disputed(self) -> bool:
        return any(warning.code != UNCLEAR.code for warning in self.warnings)


def decide_side(film: Radiograph, knee: Knee, given: str, seen: Orientation) -> Laterality:
    """`film` is upright. Of two knees, a given side only selects one."""
    towards_left = knee.frame.centre[0] / whole(film).width - 0.5
    tagged, described = film.side, film.described_side
    # A study of one knee often begins with a film of both, and its words then name neither.
    if knee.side or (described and has_second_leg(film, knee.frame, towards_left < 0)):
        described = ""
    if knee.side:
        side, source, tagged = knee.side, "header" if film.is_oriented else "position", ""
    elif given or tagged or described:
        side, source = given or tagged or described, "given" if given else "header"
    else:
        return Laterality(seen.side, "image", () if seen.side_is_clear else (UNCLEAR,))
    doubts = {
        IMAGE_DISAGREES: side != seen.side and seen.side_is_clear,
        HEADER_DISAGREES: (tagged or described) not in (side, ""),
        HEADER_CONTRADICTS: {tagged, described} == {"L", "R"},
    }
    return Laterality(side, source, tuple(doubt for doubt, holds in doubts.items() if holds))


def refuse_other_knee(film: Radiograph, knee: Knee, given: str, seen: Orientation) -> None:
    """One knee's label must not land on the other when the detector has missed the first."""
    side, towards_left = given or film.side, knee.frame.centre[0] / whole(film).width - 0.5
    is_across = towards_left * (1 if side == "R" else -1) > 0.1
    if not knee.side and side not in ("", seen.side) and is_across:
        words = f"only the {seen.side} knee was found, and the {side} one was named"
        raise Refusal(Notice("other_knee", words))
