"""Whether new images and scores look like those that a model was made with."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Traits = Mapping[str, Sequence[float]]
MIN_CASES = 20
CHANCE, DISTANCE = 0.001, 0.2
"""A trait drifts when its Kolmogorov-Smirnov test is below the one and above the other."""


def image_statistics(array: NDArray[np.uint8]) -> dict[str, float]:
    """Of a preprocessed case: what is left of a change of scanner, protocol or framing."""
    planes = array.reshape(-1, *array.shape[-2:])
    planes = planes[:: max(len(planes) // 12, 1)].astype(np.float32)
    found = {
        "brightness": planes.mean(),
        "contrast": planes.std(),
        "detail": np.abs(np.diff(planes, axis=1)).mean(),
    }
    return {key: round(float(value), 3) for key, value in found.items()}


def drifted(reference: Traits, new: Traits) -> dict[str, float]:
    """The Kolmogorov-Smirnov distance of each trait that has drifted."""
    from scipy.stats import ks_2samp  # It takes longer to load than a few knees take to grade.

    tests = {name: ks_2samp(reference[name], new[name], method="asymp") for name in new}
    return {
        name: float(test.statistic)
        for name, test in tests.items()
        if test.pvalue < CHANCE and test.statistic > DISTANCE
    }


def drift_warnings(reference: Traits, new: Traits) -> list[str]:
    return [
        f"Drift in {name}: the median of the latest {len(new[name])} cases is "
        f"{np.median(new[name]):.3g}, against {np.median(reference[name]):.3g} when the model "
        f"was made (Kolmogorov-Smirnov distance {distance:.2f})."
        for name, distance in drifted(reference, new).items()
    ]
