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

    def to_crop(self, x: float, y: float) -> Point:
        """The way back."""
        (x0, y0), (x1, y1), (x2, y2) = self.top_left, self.top_right, self.bottom_left
        area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        across = (x - x0) * (y2 - y0) - (x2 - x0) * (y - y0)
        return across / area, ((x1 - x0) * (y - y0) - (x - x0) * (y1 - y0)) / area
