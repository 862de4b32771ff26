"""Knees on a film from the hips to the ankles, where they are too small to be found at once."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import Refusal
from ..imaging.radiograph import Radiograph
from .detection import Detection, detect

LONG = 1.5
"""A long film's least height, in widths."""
SMALL = 1 / 7
"""As a share of the height, the frame below which the detector misses knees or frames them ill."""
LEVELS = np.linspace(0.3, 0.7, 5)
"""Where knees are sought, as shares of the height. Hips and ankles lie beyond."""


def detect_at_any_length(film: Radiograph, detector: Path) -> list[Detection]:
    """The knees, most confident first."""
    rows, columns = film.stored.shape
    knees = detect(film, detector)
    if rows * film.aspect < LONG * columns or (knees and knees[0].frame.height > SMALL * rows):
        return knees
    candidates = [knee for level in LEVELS for knee in _near(level * rows, film, detector)]
    if not candidates:
        return knees
    # Once more, so that both knees are seen together, in the middle of the view.
    best = max(candidates, key=lambda knee: knee.confidence)
    return _near(best.frame.centre[1], film, detector) or [best]


def _near(row: float, film: Radiograph, detector: Path) -> list[Detection]:
    """The knees within a tenth of the height of this row, as a band around it shows them."""
    rows = len(film.stored)
    top = max(round(row - rows / 6), 0)
    try:
        knees = detect(replace(film, stored=film.stored[top : round(row + rows / 6)]), detector)
    except Refusal:  # The band is blank.
        return []
    moved = [replace(knee, frame=knee.frame.moved(0, top)) for knee in knees]
    return [knee for knee in moved if abs(knee.frame.centre[1] - row) < rows / 10]
