"""Boxes, and how the OAI crops frame a knee."""

from collections.abc import Sequence
from typing import NamedTuple

from ...core.geometry import Geometry
from ..errors import Refusal
from ..imaging.turn import Turn

MIN_BOX = 16
JOINT_LINE = 0.59
"""How far down a crop the joint lies."""
JOINT_WIDTH, JOINT_HEIGHT = 1 / 1.3, 0.4
"""The box that the detector learns, as shares of the crop. Unlike that, it seldom overruns."""


class Box(NamedTuple):
    x1: float
    y1: float
    x2: float
    y2: float

    @staticmethod
    def around(x: float, y: float, width: float, height: float) -> "Box":
        return Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    @property
    def width(self) -> float:
        return self.x2 - self.x1

    @property
    def height(self) -> float:
        return self.y2 - self.y1

    @property
    def centre(self) -> tuple[float, float]:
        return (self.x1 + self.x2) / 2, (self.y1 + self.y2) / 2

    def scaled(self, across: float, down: float) -> "Box":
        return Box(self.x1 * across, self.y1 * down, self.x2 * across, self.y2 * down)

    def moved(self, across: float, down: float) -> "Box":
        return Box(self.x1 + across, self.y1 + down, self.x2 + across, self.y2 + down)

    def turned(self, turn: Turn, shape: tuple[int, ...]) -> "Box":
        """Where it lies once its image, of this shape, has been turned."""
        x1, y1, x2, y2 = self
        height, width = shape
        if turn.transpose:
            x1, y1, x2, y2, height, width = y1, x1, y2, x2, width, height
        if turn.flip:
            y1, y2 = height - y2, height - y1
        if turn.mirror:
            x1, x2 = width - x2, width - x1
        return Box(x1, y1, x2, y2)

    def shared_area(self, other: "Box") -> float:
        across = min(self.x2, other.x2) - max(self.x1, other.x1)
        return max(across, 0) * max(min(self.y2, other.y2) - max(self.y1, other.y1), 0)

    def iou(self, other: "Box") -> float:
        shared = self.shared_area(other)
        return shared / (self.width * self.height + other.width * other.height - shared)


def frame_of(joint: Box) -> Box:
    """The square crop around a joint's box."""
    (x, y), side = joint.centre, joint.width / JOINT_WIDTH
    return Box.around(x, y + (0.5 - JOINT_LINE) * side, side, side)


def joint_of(frame: Box) -> Box:
    x, y = frame.centre[0], frame.y1 + JOINT_LINE * frame.height
    return Box.around(x, y, JOINT_WIDTH * frame.width, JOINT_HEIGHT * frame.height)


def geometry_of(frame: Box, is_left: bool) -> Geometry:
    """Of a crop that is the frame as it stands, mirrored for a left knee."""
    x1, x2 = (frame.x2, frame.x1) if is_left else (frame.x1, frame.x2)
    return Geometry((x1, frame.y1), (x2, frame.y1), (x1, frame.y2))


def turned_geometry(geometry: Geometry, turn: Turn, shape: tuple[int, ...]) -> Geometry:
    """Where a crop lies once its image, of this shape, has been turned."""
    corners = (Box(x, y, x, y).turned(turn, shape).centre for x, y in vars(geometry).values())
    return Geometry(*corners)


def parse_box(cells: Sequence[str]) -> Box:
    try:
        box = Box(*(float(cell.replace(",", ".")) for cell in cells))
    except (TypeError, ValueError):
        raise Refusal("a box is four numbers: x1, y1, x2 and y2") from None
    if not all(abs(edge) < 1e6 for edge in box):
        raise Refusal("a box's edges must be pixels of the image")
    for low, high, extent in (("x1", "x2", box.width), ("y1", "y2", box.height)):
        if extent < MIN_BOX:
            raise Refusal(
                f"{high} must exceed {low} by {MIN_BOX} pixels or more, with no thousands separator"
            )
    return box
