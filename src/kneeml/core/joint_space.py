"""A knee's joint-space widths, as lines in its image."""

import math
from dataclasses import dataclass, field

from .geometry import Point, SpacingKind

Line = tuple[Point, ...]
COMPARTMENTS = ("medial", "lateral")
COLUMNS = {
    **{f"jsw_{name}_{unit}": "double" for unit in ("ratio", "mm") for name in COMPARTMENTS},
    "jsw_spacing": "string",
    "jsw_reason": "string",
}


@dataclass(frozen=True)
class JointSpace:
    """Points are in the pixels of the image as it is stored, from its top left corner."""

    lines: dict[str, Line] = field(default_factory=dict)
    """`tibia` is its width. `medial` and `lateral` run from femur to tibia, where that is least."""
    margins: tuple[Line, ...] = ()
    """The traced margins, in the parts that bear weight."""
    pixel: tuple[float, float] = (1.0, 1.0)
    """A pixel's height and width: in millimetres if `spacing` is stated, and else in any unit."""
    spacing: SpacingKind = ""
    reason: str = ""
    """Why a line is missing."""

    def length(self, name: str) -> float:
        (x1, y1), (x2, y2) = self.lines[name]
        return math.hypot((y2 - y1) * self.pixel[0], (x2 - x1) * self.pixel[1])

    def ratio(self, name: str) -> float | None:
        """As a share of the tibia's width."""
        return self.length(name) / self.length("tibia") if name in self.lines else None

    def millimetres(self, name: str) -> float | None:
        return self.length(name) if self.spacing and name in self.lines else None

    def cells(self) -> dict[str, float | str | None]:
        """By column."""
        cells: dict[str, float | str | None] = {}
        for name in COMPARTMENTS:
            cells[f"jsw_{name}_ratio"] = self.ratio(name)
            cells[f"jsw_{name}_mm"] = self.millimetres(name)
        return cells | {"jsw_spacing": self.spacing, "jsw_reason": str(self.reason)}
