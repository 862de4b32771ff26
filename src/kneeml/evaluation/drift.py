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
    traits = {
        "brightness": planes.mean(),
        "contrast": planes.std(),
        "detail": np.abs(np.diff(planes, axis=1)).mean(),
    }
    return {key: round(float(value), 3) for key, value in traits.items()}


def drifted(reference: Traits, new: Traits) -> dict[str, float]:
    """The Kolmogorov-Smirnov distance of each trait that has drifted."""
    # scipy has this test, but is a third of a light install and takes a second to load.
    distances = {}
    for name in new:
        samples = np.sort(reference[name]), np.sort(new[name])
        below = [np.searchsorted(s, np.concatenate(samples), "right") / len(s) for s in samples]
        distance, root = np.abs(below[0] - below[1]).max(), sum(1 / len(s) for s in samples) ** -0.5
        # Stephens's correction (1970) makes the limit for large samples hold for small ones.
        limit = np.sqrt(-np.log(CHANCE / 2) / 2) / (root + 0.12 + 0.11 / root)
        if distance > max(limit, DISTANCE):
            distances[name] = float(distance)
    return distances


def drift_warnings(reference: Traits, new: Traits) -> list[str]:
    return [
        f"Drift in {name}: the median of the latest {len(new[name])} cases is "
        f"{np.median(new[name]):.3g}, against {np.median(reference[name]):.3g} when the model "
        f"was made (Kolmogorov-Smirnov distance {distance:.2f})."
        for name, distance in drifted(reference, new).items()
    ]
