"""What a model says of one knee or exam."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..core.geometry import Geometry
from ..core.joint_space import JointSpace

EDGES = ("x1", "y1", "x2", "y2")
COLUMNS = {
    "source": "string",
    "status": "string",
    "reason": "string",
    "prediction": "string",
    "probability": "double",
    "threshold": "double",
    "warnings": "string",
    "phantom": "boolean",
    "model_id": "string",
    "knows": "string",
}
"""Those that every model's rows have, with their types."""
FINDING_COLUMNS = ("prediction", "probability", "threshold")
FIRST_DEFINITE_GRADE = 2


@dataclass(frozen=True)
class Finding:
    """What a model says of a further target."""

    prediction: str
    probability: float
    """Of a binary target, the positive class's. Of an ordinal one, that of the class called."""
    threshold: float | None
    probabilities: dict[str, float] = field(default_factory=dict)
    """By class."""


@dataclass(frozen=True)
class Answer:
    source: str
    model_id: str
    knows: str
    phantom: bool
    threshold: float | None
    status: Literal["ok", "refused", "error"] = "ok"
    """A refusal is the input's fault, and an error is the model's."""
    reason: str = ""
    prediction: str | None = None
    probabilities: dict[str, float] = field(default_factory=dict)
    """By class."""
    warnings: tuple[str, ...] = ()
    side: str | None = None
    box: tuple[int, ...] = ()
    """x1, y1, x2 and y2, in the pixels of the image as it is stored."""
    spacing: tuple[float, float] | None = None
    """The height and the width of those pixels in millimetres, where the file states them."""
    uids: dict[str, str] = field(default_factory=dict)
    """The source's, by their DICOM keywords."""
    outputs: dict[str, float] = field(default_factory=dict)
    """Further numbers, such as the expected grade or each MRI view's weight."""
    confident: bool | None = None
    """Whether such calls have been shown to be accurate: see `Settings.confidence_note`."""
    array: NDArray[np.uint8] | None = field(default=None, repr=False, compare=False)
    """What the network saw."""
    also: dict[str, Finding] = field(default_factory=dict)
    """By name, the targets after the main one."""
    details: dict[str, str] = field(default_factory=dict)
    """Further text, such as the series that each MRI view came from."""
    slices: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """By MRI view, the source's number for each of the array's slices."""
    geometry: Geometry | None = None
    """Where a radiograph's `array` lies in the image. An older package's answers have none."""
    joint_space: JointSpace | None = None
    """Of a radiograph, likewise."""

    @property
    def probability(self) -> float | None:
        """Of two classes, the positive one's. Of more, that of the one that is called."""
        if self.prediction is None:
            return None
        if self.threshold is None:
            return self.probabilities[self.prediction]
        return list(self.probabilities.values())[1]

    @property
    def codes(self) -> set[str]:
        """Of its reason and warnings. Blank for those that were stored, or an older package's."""
        return {getattr(text, "code", "") for text in (self.reason, *self.warnings) if text}

    def row(self, columns: list[str]) -> dict[str, Any]:
        """As a table or a server gives it."""
        cells = {name: getattr(self, name) for name in (*COLUMNS, "side", "confident")}
        cells |= {"reason": str(self.reason), "warnings": "; ".join(self.warnings)}
        cells |= {f"probability_{name}": value for name, value in self.probabilities.items()}
        cells |= dict(zip(EDGES, self.box, strict=False)) | self.outputs | self.details
        cells |= self.joint_space.cells() if self.joint_space else {}
        for label, finding in self.also.items():
            cells |= {f"{label}_{key}": getattr(finding, key) for key in FINDING_COLUMNS}
            cells |= {f"{label}_probability_{k}": p for k, p in finding.probabilities.items()}
        return {name: cells.get(name) for name in columns}
