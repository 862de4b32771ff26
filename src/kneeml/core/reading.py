"""A reader's grade, and the rule that makes one reference of several."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Kind = Literal["first", "repeat", "consensus"]


@dataclass(frozen=True)
class Reading:
    """One reader's grade of one target of one knee at a visit."""

    image: str
    """A digest of what the reader saw. With the side, it names a knee at a visit."""
    side: str
    target: str
    grade: int | None
    """None if the reader gave none."""
    reader: str = ""
    blind: bool = True
    """Whether it was given without a model's answer in view."""
    kind: Kind = "first"
    """A repeat only measures how well a reader agrees with themselves."""


def counted(readings: Sequence[Reading]) -> list[Reading]:
    """Of the readings of one knee and target, those that decide its reference."""
    given = [reading for reading in readings if reading.kind != "repeat"]
    blind = [reading for reading in given if reading.blind] or given
    return [reading for reading in blind if reading.kind == "consensus"] or blind


def reference_grade(readings: Sequence[Reading]) -> int | None:
    """The median of those that count, and of two middle grades the one that was given first."""
    grades = [reading.grade for reading in counted(readings) if reading.grade is not None]
    middle = sorted(grades)[(len(grades) - 1) // 2 : len(grades) // 2 + 1]
    return next((grade for grade in grades if grade in middle), None)
