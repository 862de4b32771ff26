"""A knee's joint-space widths, as lines in its image."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from .geometry import Point, SpacingKind

Line = tuple[Point, ...]
COMPARTMENTS = ("medial", "lateral")
COLUMNS = {
    **{f"jsw_{name}_{unit}": "double" for unit in ("ratio", "mm") for name in COMPARTMENTS},
    "jsw_spacing": "string",
    "jsw_reason": "string",
}
SPACINGS = {
    "calibrated": "calibrated",
    "detector": "at the detector, so magnified",
    "unknown": "may be magnified",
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
        is_known = {name, "tibia"} <= self.lines.keys()
        return self.length(name) / self.length("tibia") if is_known else None

    def millimetres(self, name: str) -> float | None:
        return self.length(name) if self.spacing and name in self.lines else None

    def moved(self, place: Callable[[float, float], Point]) -> "JointSpace":
        """With each point placed in another picture, for drawing. Its lengths no longer hold."""
        lines = {name: tuple(place(*end) for end in line) for name, line in self.lines.items()}
        margins = tuple(tuple(place(*point) for point in margin) for margin in self.margins)
        return replace(self, lines=lines, margins=margins)

    def sentences(self) -> list[str]:
        """For a reader."""
        sentences = []
        for name in COMPARTMENTS:
            if (ratio := self.ratio(name)) is not None:
                length = (
                    f"{self.length(name):.1f} mm ({SPACINGS[self.spacing]}), "
                    if self.spacing
                    else ""
                )
                sentences.append(
                    f"{name.capitalize()} space: {length}{ratio:.1%} of the tibia's width."
                )
        return sentences + ([f"No width: {self.reason}."] if self.reason else [])

    @staticmethod
    def from_json(values: dict[str, Any]) -> "JointSpace":
        """JSON has lists where this has tuples."""
        space = replace(JointSpace(**values), pixel=tuple(values["pixel"]))
        return space.moved(lambda x, y: (x, y))

    def cells(self) -> dict[str, float | str | None]:
        """By column."""
        cells: dict[str, float | str | None] = {}
        for name in COMPARTMENTS:
            cells[f"jsw_{name}_ratio"] = self.ratio(name)
            cells[f"jsw_{name}_mm"] = self.millimetres(name)
        return cells | {"jsw_spacing": self.spacing, "jsw_reason": str(self.reason)}
