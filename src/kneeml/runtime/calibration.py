"""From a network's logits to probabilities and a decision."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
CLOSE = 0.5
"""In log-odds. It is about three deviations of int8's error in a ViT."""


@dataclass(frozen=True)
class Calibration:
    """Its methods take logits along the last axis."""

    scale: float
    biases: list[float]
    threshold: float | None
    """On the positive class's probability. None for more than two classes."""
    cut: int = 0
    """For more than two classes, an operating point: the first class that counts as positive."""
    cut_threshold: float = 0.5
    """On the probability of those classes together."""
    median: bool = False
    """For more than two classes, whether the median is called. Otherwise the likeliest is."""

    def probabilities(self, logits: Floats) -> Floats:
        scaled = self.scale * logits + self.biases
        return np.asarray(np.exp(scaled - np.logaddexp.reduce(scaled, axis=-1, keepdims=True)))

    def decide(self, probabilities: Floats) -> NDArray[np.int64]:
        """The number of the class that is called."""
        if self.threshold is not None:
            return np.asarray(probabilities[..., 1] >= self.threshold, dtype=np.int64)
        if not self.cut:
            return self._pick(probabilities)
        is_positive = probabilities[..., self.cut :].sum(axis=-1) >= self.cut_threshold
        on_called_side = (np.arange(probabilities.shape[-1]) >= self.cut) == is_positive[..., None]
        return self._pick(probabilities * on_called_side)

    def _pick(self, weights: Floats) -> NDArray[np.int64]:
        if not self.median:
            return np.asarray(weights.argmax(axis=-1))
        up_to = weights.cumsum(axis=-1)
        return np.asarray((up_to < up_to[..., -1:] / 2).sum(axis=-1))

    def is_close(self, logits: Floats) -> NDArray[np.bool_]:
        """Whether the winner wins so barely that int8's rounding could change the decision."""
        if self.cut:
            return np.ones(logits.shape[:-1], bool)
        if self.median and self.threshold is None:
            up_to = self.probabilities(logits).cumsum(axis=-1)
            return np.asarray((np.abs(up_to - 0.5) < np.tanh(CLOSE / 2) / 2).any(axis=-1))
        prior = 0 if self.threshold is None else np.log([1 - self.threshold, self.threshold])
        ranked = np.sort(self.scale * logits + self.biases - prior, axis=-1)
        return np.asarray(ranked[..., -1] - ranked[..., -2] < CLOSE)
