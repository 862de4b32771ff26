"""How accuracy rises when the least confident answers go to a reader."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneeml.evaluation.intervals import Estimate, Floats, Jackknife

SHARES = (0.0, 0.1, 0.25, 0.5)


@dataclass(frozen=True)
class Deferral:
    share: float
    kept: int
    accuracy: Estimate
    """Of the answers that are kept."""
    is_own_rule: bool


def deferrals(
    is_right: NDArray[np.bool_],
    confidence: Floats,
    is_confident: NDArray[np.bool_],
    people: NDArray[np.str_],
) -> list[Deferral]:
    """For some fixed shares, and for the share that the model's own rule defers."""
    ranks = np.argsort(np.argsort(confidence, kind="stable"))
    rules = [(ranks >= round(share * len(ranks)), False) for share in SHARES]
    found = []
    for kept, is_own_rule in [*rules, (is_confident, True)]:
        if kept.any():
            accuracy = Jackknife(people[kept]).share(is_right[kept]).estimate()
            found.append(Deferral(1 - kept.mean(), int(kept.sum()), accuracy, is_own_rule))
    return sorted(found, key=lambda row: row.share)
