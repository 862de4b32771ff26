"""The answers and traits that a package keeps to compare with. It needs no pandas."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from kneeml.runtime.bundle import BUNDLE

REFERENCE_FILE = "reference.json"


@dataclass(frozen=True)
class Reference:
    """What was seen when the package was made, for the gate and for drift."""

    probabilities: dict[str, float]
    """Of validation cases, from training's own arrays, by `input_keys`."""
    traits: dict[str, list[float]]
    """Of a sample of the training cases."""
    held_out: dict[str, list[float]] = field(default_factory=dict)
    """Of an adapted model: each class's probability for its own cases, from cross-validation."""
    measured: dict[str, float] = field(default_factory=dict)
    """The number of `cases` that it was measured on, and its `kappa` or `auc` with their limits."""

    def save(self, folder: Path) -> None:
        (folder / REFERENCE_FILE).write_text(json.dumps(asdict(self)), "utf-8")

    @staticmethod
    def load(package: Path) -> "Reference":
        return Reference(**json.loads((package / BUNDLE / REFERENCE_FILE).read_text("utf-8")))
