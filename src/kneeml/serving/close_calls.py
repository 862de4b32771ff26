"""Where int8's rounding could change a decision, fp32 answers instead."""

import numpy as np
from numpy.typing import NDArray

CLOSE = 0.5
"""In log-odds. It is about three deviations of int8's error in a ViT."""


def is_close(calibrated: NDArray[np.float64], threshold: float | None) -> NDArray[np.bool_]:
    """For calibrated logits along the last axis: whether the winner barely wins."""
    prior = 0 if threshold is None else np.log([1 - threshold, threshold])
    ranked = np.sort(calibrated - prior, axis=-1)
    return np.asarray(ranked[..., -1] - ranked[..., -2] < CLOSE)
