"""Two-class metrics, with intervals from resampling people."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def resample(people: ArrayLike) -> NDArray[np.int32]:
    """How often each case is drawn, a row per resample. Row 0 is the sample itself.

    A person's cases are alike, so they are drawn together.
    """
    names, person = np.unique(np.asarray(people, dtype=str), return_inverse=True)
    count = len(names)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.vstack([np.ones(count), draws]).astype(np.int32)[:, person]


def auc(truth: ArrayLike, scores: ArrayLike, weights: NDArray[Any]) -> Floats:
    """The area under the ROC curve for each row of weights; NaN where a class has none."""
    order = np.argsort(np.asarray(scores), kind="stable")
    _, ties = np.unique(np.asarray(scores)[order], return_index=True)
    positive = np.asarray(truth, dtype=bool)[order]
    positives, negatives = (
        np.add.reduceat(weights[:, order] * member, ties, axis=1).astype(float)
        for member in (positive, ~positive)
    )
    pairs_won = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    return _ratio(pairs_won, positives.sum(axis=1) * negatives.sum(axis=1))


def estimate(values: Floats, confidence: float = 0.95) -> Estimate:
    """The sample's value with a percentile interval, over resamples in which it is defined."""
    tail = (1 - confidence) / 2
    low, high = np.nanquantile(values[1:], [tail, 1 - tail])
    return Estimate(float(values[0]), float(low), float(high))


def measure(
    truth: ArrayLike, probability: ArrayLike, threshold: float, people: ArrayLike
) -> dict[str, Estimate]:
    weights = resample(people)
    positive, called = np.asarray(truth, dtype=bool), np.asarray(probability) >= threshold
    hit, miss, false_alarm, rejection = (
        weights[:, cell].sum(axis=1)
        for cell in (positive & called, positive & ~called, ~positive & called, ~positive & ~called)
    )
    values = {
        "auc": auc(truth, probability, weights),
        "accuracy": _ratio(hit + rejection, weights.sum(axis=1)),
        "f1": _ratio(2 * hit, 2 * hit + miss + false_alarm),
        "sensitivity": _ratio(hit, hit + miss),
        "specificity": _ratio(rejection, rejection + false_alarm),
    }
    return {name: estimate(value) for name, value in values.items()}


def auc_difference(
    truth: ArrayLike, first: ArrayLike, second: ArrayLike, people: ArrayLike, confidence: float
) -> Estimate:
    """The first scores' AUC minus the second's, paired on the same resamples."""
    weights = resample(people)
    return estimate(auc(truth, first, weights) - auc(truth, second, weights), confidence)


def _ratio(above: NDArray[Any], below: NDArray[Any]) -> Floats:
    ratio: Floats = np.divide(above, below, out=np.full(len(above), np.nan), where=below > 0)
    return ratio
