"""What other rules would give: a refitted threshold, or leaving unsure answers to a reader."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneeml.evaluation.intervals import Estimate, Jackknife
from kneeml.evaluation.metrics import roc_curve
from kneeml.evaluation.predictions import Predictions

DEFERRED_SHARES = (0.0, 0.1, 0.25, 0.5)


@dataclass(frozen=True)
class Refit:
    threshold: float
    estimates: dict[str, Estimate]
    """Cross-fitted."""


def refit_threshold(predictions: Predictions, fold: NDArray[Any]) -> Refit | None:
    """None for more than two classes, and where a fold holds a whole class."""
    y_pred = predictions.y_pred.copy()
    for held in (fold == number for number in np.unique(fold)):
        if predictions.classes[2:] or not (others := predictions.subset(~held)).has_two_classes:
            return None
        y_pred[held] = predictions.y_score[held] >= _youden(others)
    estimates = replace(predictions, y_pred=y_pred).estimates
    del estimates["auc"]
    return Refit(_youden(predictions), estimates)


def _youden(predictions: Predictions) -> float:
    """Halfway between the scores that the best cut separates."""
    false, true, cuts = roc_curve(predictions.y_true, predictions.y_score)
    best = np.argmax((true - false)[1:]) + 1
    return float(cuts[best : best + 2].mean())


@dataclass(frozen=True)
class Deferral:
    share: float
    kept: int
    accuracy: Estimate
    """Of the answers that are kept."""
    is_model_rule: bool


def deferrals(predictions: Predictions, is_confident: NDArray[np.bool_]) -> list[Deferral]:
    """For some fixed shares, and for the share that the model's own rule defers."""
    is_right, people = predictions.y_true == predictions.y_pred, predictions.people
    ranks = np.argsort(np.argsort(predictions.confidence, kind="stable"))
    rules = [(ranks >= round(share * len(ranks)), False) for share in DEFERRED_SHARES]
    rows = []
    for kept, is_model_rule in [*rules, (is_confident, True)]:
        if kept.any():
            accuracy = Jackknife(people[kept]).share(is_right[kept]).estimate()
            rows.append(Deferral(1 - kept.mean(), int(kept.sum()), accuracy, is_model_rule))
    return sorted(rows, key=lambda row: row.share)
