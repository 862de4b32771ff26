"""What a threshold fitted on other data would give there."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from kneeml.evaluation.intervals import Estimate, Floats
from kneeml.evaluation.predictions import Predictions


@dataclass(frozen=True)
class Refit:
    threshold: float
    estimates: dict[str, Estimate]
    """Cross-fitted."""


def refit_threshold(predictions: Predictions, fold: NDArray[Any]) -> Refit | None:
    """None where a fold holds a whole class."""
    y_true, y_score, y_pred = predictions.y_true, predictions.y_score, predictions.y_pred.copy()
    for held in (fold == number for number in np.unique(fold)):
        if len(set(y_true[~held])) < 2:
            return None
        y_pred[held] = y_score[held] >= _youden(y_true[~held], y_score[~held])
    estimates = replace(predictions, y_pred=y_pred).estimates
    del estimates["auc"]
    return Refit(_youden(y_true, y_score), estimates)


def _youden(y_true: NDArray[np.int64], y_score: Floats) -> float:
    """Halfway between the scores that the best cut separates."""
    false, true, cuts = roc_curve(y_true, y_score, drop_intermediate=False)
    best = np.argmax((true - false)[1:]) + 1
    return float(cuts[best : best + 2].mean())
