"""Metrics, with intervals from resampling people.

Scores are the positive class's for two classes, and a column per class for more.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000
TITLES = {"auc": "AUC", "accuracy": "Accuracy", "f1": "F1", "kappa": "Quadratic kappa"}
TITLES |= {"sensitivity": "Sensitivity", "specificity": "Specificity"}
TITLES |= {"auc_kl0_kl2": "AUC, KL-0 against KL-2", "auc_kl2_or_worse": "AUC, KL-2 or worse"}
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
    """The area under the ROC curve for each row of weights; NaN where a class has none.

    For more than two classes, it is the mean, over those present, of one against the rest.
    """
    truth, scores = np.asarray(truth), np.array(np.asarray(scores).tolist())
    if scores.ndim == 2:
        each = [auc(truth == number, scores[:, number], weights) for number in np.unique(truth)]
        return np.asarray(np.mean(each, axis=0))
    order = np.argsort(scores, kind="stable")
    _, ties = np.unique(scores[order], return_index=True)
    positive = truth.astype(bool)[order]
    positives, negatives = (
        np.add.reduceat(weights[:, order] * member, ties, axis=1).astype(float)
        for member in (positive, ~positive)
    )
    pairs_won = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    return _ratio(pairs_won, positives.sum(axis=1) * negatives.sum(axis=1))


def figures(
    truth: ArrayLike, scores: Floats, called: ArrayLike, weights: NDArray[Any]
) -> dict[str, Floats]:
    """Each metric for each row of weights. With more than two classes, F1 is their mean."""
    count = 2 if scores.ndim == 1 else scores.shape[1]
    cell = np.asarray(truth, dtype=int) * count + np.asarray(called, dtype=int)
    confusion = (weights @ np.eye(count**2)[cell]).reshape(-1, count, count)
    hits, true, said = confusion.diagonal(0, 1, 2), confusion.sum(axis=2), confusion.sum(axis=1)
    recall, f1, total = _ratio(hits, true), _ratio(2 * hits, true + said), true.sum(axis=1)
    found = {"auc": auc(truth, scores, weights), "accuracy": hits.sum(axis=1) / total}
    if count == 2:
        return found | {"f1": f1[:, 1], "sensitivity": recall[:, 1], "specificity": recall[:, 0]}
    cost = np.subtract.outer(np.arange(count), np.arange(count)) ** 2
    by_chance = np.einsum("ri,ij,rj->r", true, cost, said) / total
    kappa = 1 - _ratio((confusion * cost).sum(axis=(1, 2)), by_chance)
    return found | {"f1": f1[:, true[0] > 0].mean(axis=1), "kappa": kappa}


def every_class(scores: ArrayLike) -> Floats:
    """A column per class, for two classes too."""
    found = np.array(np.asarray(scores).tolist(), dtype=float)
    return found if found.ndim == 2 else np.c_[1 - found, found]


def scores_from(each: Floats) -> Floats:
    """The reverse of `every_class`."""
    return each[:, 1] if each.shape[1] == 2 else each


def estimate(values: Floats, confidence: float = 0.95) -> Estimate:
    """The sample's value with a percentile interval, over resamples in which it is defined."""
    tail = (1 - confidence) / 2
    low, high = np.nanquantile(values[1:], [tail, 1 - tail])
    return Estimate(float(values[0]), float(low), float(high))


def measure(
    truth: ArrayLike, scores: Floats, called: ArrayLike, people: ArrayLike
) -> dict[str, Estimate]:
    found = figures(truth, scores, called, resample(people))
    return {name: estimate(values) for name, values in found.items()}


def grade_contrasts(
    truth: NDArray[np.int64], each: Floats, people: ArrayLike
) -> dict[str, Estimate]:
    """Of five KL grades, the two yes-or-no questions that papers report."""
    definite, found = each[:, 2:].sum(axis=1), {}
    questions = {"auc_kl0_kl2": np.isin(truth, [0, 2]), "auc_kl2_or_worse": truth >= 0}
    for name, kept in questions.items():
        if len(set(truth[kept] >= 2)) == 2:
            weights = resample(np.asarray(people)[kept])
            found[name] = estimate(auc(truth[kept] >= 2, definite[kept], weights))
    return found


def auc_difference(
    truth: ArrayLike, first: ArrayLike, second: ArrayLike, people: ArrayLike, confidence: float
) -> Estimate:
    """The first scores' AUC minus the second's, paired on the same resamples."""
    weights = resample(people)
    return estimate(auc(truth, first, weights) - auc(truth, second, weights), confidence)


def _ratio(above: NDArray[Any], below: NDArray[Any]) -> Floats:
    ratio: Floats = np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 0)
    return ratio
