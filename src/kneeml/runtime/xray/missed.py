"""Whether a film on which one knee was found has another, which the detector missed."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..case import Prepared, Unusable
from ..errors import Notice
from ..imaging.radiograph import Radiograph
from .cropping import whole
from .detection import overview
from .geometry import Box, joint_of

MISSED = Notice("missed_knee", "the film shows two knees, and this one was not found; give its box")
ROOM = Notice("room_for_knee", "the image has room for a second knee, and none was found there")
ALIKE = 0.7
"""How well the brightness across a second leg must correlate with that across the first."""


def with_missed_knee(film: Radiograph, frame: Box, knee: Prepared) -> list[Prepared | Unusable]:
    """The rows of an upright film whose only found knee lies in `frame`."""
    joint, middle = joint_of(frame), whole(film).width / 2
    is_right = knee.fields["side"] == "R"
    # Of two knees, the right one is on the image's left.
    keeps_to_its_half = joint.x2 < middle * 1.05 if is_right else joint.x1 > middle * 0.95
    if film.side or not keeps_to_its_half:
        return [knee]
    if film.has_both_knees or has_second_leg(film, frame, is_right):
        missed = Unusable(MISSED, {"side": "L" if is_right else "R"})
        return [knee, missed] if is_right else [missed, knee]
    # A knee that was imaged alone lies in the middle third.
    if abs(joint.centre[0] - middle) > middle / 3:
        return [replace(knee, warnings=(*knee.warnings, ROOM))]
    return [knee]


def has_second_leg(film: Radiograph, frame: Box, is_right: bool) -> bool:
    """A leg is a band from top to bottom, even where metal or a label hides its joint."""
    across = overview(film, 128).mean(axis=0)
    start, end = (round(x * len(across) / whole(film).width) for x in (frame.x1, frame.x2))
    if not is_right:
        across, start, end = across[::-1], len(across) - end, len(across) - start
    mirrored = across[max(start, 0) : end][::-1]
    # The frames of two knees can overlap, and overrun the film.
    slack = len(mirrored) // 5
    beyond = across[end - slack :]
    if not slack or len(beyond) + slack < len(mirrored) or not mirrored.std():
        return False
    beyond = np.pad(beyond, (0, slack), "edge")
    return any(
        band.std() > mirrored.std() / 2 and np.corrcoef(band, mirrored)[0, 1] > ALIKE
        for band in sliding_window_view(beyond, len(mirrored))
    )
