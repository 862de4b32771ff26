"""Choosing among ways to adapt a model, without flattering the one that is chosen."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneeml.evaluation.intervals import Floats


def ranked_probability_score(y_true: NDArray[np.int64], y_prob: Floats) -> Floats:
    """Each case's ranked probability score: a far miss costs more than a near one.

    For two classes it is the Brier score. It is less noisy than accuracy or kappa.
    """
    is_at_most = y_true[:, None] <= np.arange(y_prob.shape[1])
    return np.asarray(
        ((y_prob.cumsum(axis=1) - is_at_most) ** 2).sum(axis=1) / (y_prob.shape[1] - 1)
    )


def mean_gain(gains: Floats, people: NDArray[Any]) -> tuple[float, float]:
    """The cases' mean gain and its standard error, with a person's cases together."""
    _, person = np.unique(people.astype(str), return_inverse=True)
    spread = np.bincount(person, gains - gains.mean())
    variance = (spread**2).sum() * len(spread) / max(len(spread) - 1, 1)
    return float(gains.mean()), float(np.sqrt(variance) / len(gains))


def is_clear_gain(gains: Floats, people: NDArray[Any]) -> bool:
    gain, standard_error = mean_gain(gains, people)
    return gain > standard_error


def choose(errors: Mapping[str, Floats], people: NDArray[Any]) -> str:
    """The way with the least error. The first changes nothing, and must be clearly beaten."""
    first, best = next(iter(errors)), min(errors, key=lambda way: errors[way].mean())
    return best if is_clear_gain(errors[first] - errors[best], people) else first


def choose_for_each_fold(
    errors: Mapping[str, Floats], people: NDArray[Any], fold: NDArray[Any]
) -> list[str]:
    """For each case, the way that the other folds choose, so that its own luck has no say."""
    ways = {}
    for number in np.unique(fold):
        others = fold != number
        ways[number] = choose({way: error[others] for way, error in errors.items()}, people[others])
    return [ways[number] for number in fold]


def threshold_for(
    is_positive: NDArray[np.bool_], scores: Floats, goal: str, at_least: float
) -> float:
    """The strictest threshold that reaches a `sensitivity`, or the mildest for a `specificity`.

    It lies halfway between two cases, so rounding cannot move either across it.
    """
    edges = np.unique(np.r_[0.0, scores, 1.0])
    candidates = (edges[:-1] + edges[1:]) / 2
    if goal == "sensitivity":
        reached = (scores[is_positive] >= candidates[:, None]).mean(axis=1) >= at_least
        return float(candidates[reached].max(initial=0))
    reached = (scores[~is_positive] < candidates[:, None]).mean(axis=1) >= at_least
    return float(candidates[reached].min(initial=1))
