"""What a threshold fitted on other data would give there."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import roc_curve

from kneeml.evaluation.intervals import Estimate, Floats
from kneeml.evaluation.metrics import measure


@dataclass(frozen=True)
class Refit:
    threshold: float
    estimates: dict[str, Estimate]
    """Cross-fitted."""


def refit_threshold(
    truth: NDArray[np.int64], scores: Floats, people: ArrayLike, fold: NDArray[Any]
) -> Refit | None:
    """None where a fold holds a whole class."""
    called = np.empty(len(truth), bool)
    for held in (fold == number for number in np.unique(fold)):
        if len(set(truth[~held])) < 2:
            return None
        called[held] = scores[held] >= _youden(truth[~held], scores[~held])
    found = measure(truth, scores, called, people)
    return Refit(_youden(truth, scores), {key: found[key] for key in found if key != "auc"})


def _youden(truth: NDArray[np.int64], scores: Floats) -> float:
    """Halfway between the scores that the best cut separates."""
    false, true, cuts = roc_curve(truth, scores, drop_intermediate=False)
    best = np.argmax((true - false)[1:]) + 1
    return float(cuts[best : best + 2].mean())
