"""How accuracy rises when the least confident answers go to a reader."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneeml.evaluation.intervals import Estimate, Jackknife
from kneeml.evaluation.predictions import Predictions

SHARES = (0.0, 0.1, 0.25, 0.5)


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
    rules = [(ranks >= round(share * len(ranks)), False) for share in SHARES]
    rows = []
    for kept, is_model_rule in [*rules, (is_confident, True)]:
        if kept.any():
            accuracy = Jackknife(people[kept]).share(is_right[kept]).estimate()
            rows.append(Deferral(1 - kept.mean(), int(kept.sum()), accuracy, is_model_rule))
    return sorted(rows, key=lambda row: row.share)
