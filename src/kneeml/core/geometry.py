"""The way from a crop back to its film."""

from dataclasses import dataclass
from typing import Literal

Point = tuple[float, float]
SpacingKind = Literal["calibrated", "detector", "unknown", ""]
"""Where a pixel's stated size holds: at the knee, or at the detector, where the knee is magnified.

It is blank if no size is stated.
"""


@dataclass(frozen=True)
class Geometry:
    """Where the crop that a network saw lies in the image as it is stored, in its pixels.

    A crop can be turned, stretched and mirrored, so it is a parallelogram there.
    """

    top_left: Point
    top_right: Point
    bottom_left: Point

    def to_film(self, across: float, down: float) -> Point:
        """From shares of the crop's width and height."""
        x, y = (
            origin + across * (right - origin) + down * (below - origin)
            for origin, right, below in zip(
                self.top_left, self.top_right, self.bottom_left, strict=True
            )
        )
        return x, y
