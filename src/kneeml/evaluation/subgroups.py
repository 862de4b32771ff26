"""The AUC within each side, sex or site."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kneeml.evaluation.metrics import Estimate, auc, estimate, every_class, resample

ENOUGH = 30
"""Cases of each class, below which an AUC decides nothing."""


@dataclass(frozen=True)
class Subgroup:
    name: str
    counts: list[int]
    auc: Estimate | None
    """None where a class has fewer than two cases. Classes that no group has do not count."""
    is_small: bool


def subgroups(cases: pd.DataFrame, scores: pd.Series, columns: Sequence[str]) -> list[Subgroup]:
    """For those of the columns that the cases have, under their own names or as `extra_*`."""
    found, classes = [], every_class(scores).shape[1]
    present = np.unique(cases["truth"])
    for name in columns:
        column = next((c for c in (f"extra_{name.lower()}", name) if c in cases), None)
        values = cases[column].fillna("").str.upper() if column else pd.Series("", cases.index)
        for value, members in cases[values != ""].groupby(values):
            truth, area = members["truth"], None
            counts = np.bincount(truth, minlength=classes)
            if (fewest := int(counts[present].min())) > 1:
                area = estimate(auc(truth, scores[members.index], resample(members["person"])))
            found.append(Subgroup(f"{name} {value!s:.40}", counts.tolist(), area, fewest < ENOUGH))
    return found
