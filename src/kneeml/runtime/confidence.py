"""When an answer is `confident`: only where its accuracy has been shown, on inputs like this one.

Likeness is judged by tone and grain, which follow the scanner, its processing and the framing, and
hardly the disease.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .calibration import Floats

ACCURACY = 0.85
"""The least that must be shown."""
SCALES, LEAST_PIXELS = 5, 8


def texture_of(array: NDArray[np.uint8]) -> Floats:
    """Of a prepared crop. Of an MRI exam, it is the mean over each view's middle slice."""
    planes = array[None] if array.ndim == 2 else array[:, array.shape[1] // 2]
    return np.asarray(np.mean([_features(plane.astype(np.float32)) for plane in planes], axis=0))


def _features(plane: NDArray[np.floating]) -> list[float]:
    """Brightness, contrast, and at each scale the roughness of the whole and of the middle."""
    contrast = max(float(plane.std()), 1)
    features = [float(plane.mean()) / 255, np.log(contrast)]
    for _ in range(SCALES):
        height, width = plane.shape
        if min(height, width) < LEAST_PIXELS:
            break
        for axis in (0, 1):
            roughness = np.abs(np.diff(plane, 2, axis))
            middle = roughness[height // 6 : -(height // 6), width // 6 : -(width // 6)]
            features += [np.log(part.mean() / contrast + 1e-3) for part in (roughness, middle)]
        rows = plane[: height - 1 : 2] + plane[1::2]
        plane = (rows[:, : width - 1 : 2] + rows[:, 1::2]) / 4
    return features


@dataclass(frozen=True)
class Textures:
    """A Gaussian of many knees' textures. It holds nothing of any one of them."""

    mean: list[float]
    whitening: list[list[float]]
    limit: float = np.inf

    def distance(self, textures: Floats) -> Floats:
        """Mahalanobis's, along the last axis."""
        whitened = (textures - self.mean) @ np.transpose(self.whitening)
        return np.asarray(np.linalg.norm(whitened, axis=-1))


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
        is_like = self.textures.distance(texture_of(array)) <= self.textures.limit
        return bool(probability >= self.threshold and is_like)

    @staticmethod
    def parse(values: dict[str, Any]) -> "Confidence":
        values = values | {"textures": Textures(**values["textures"])}
        return Confidence(**values)
