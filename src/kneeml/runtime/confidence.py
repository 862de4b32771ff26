"""When an answer is `confident`: only where its accuracy has been shown."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .texture import Textures

ACCURACY = 0.85
"""The least that must be shown."""


@dataclass(frozen=True)
class Confidence:
    """What blind-labelled knees, which the model did not learn from, have shown."""

    threshold: float
    """On the probability of the class that is called."""
    right: int
    calls: int
    """Those that the rule covers, of which so many were right."""
    cases: int
    textures: Textures

    def covers(self, probability: float, array: NDArray[np.uint8]) -> bool:
        return bool(probability >= self.threshold) and self.textures.includes(array)

    @staticmethod
    def parse(values: dict[str, Any]) -> "Confidence":
        values = values | {"textures": Textures(**values["textures"])}
        return Confidence(**values)
