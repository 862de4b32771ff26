"""Figures within each side, sex, site or band of age."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from kneeml.evaluation.intervals import Estimate
from kneeml.evaluation.predictions import Predictions

ENOUGH = 30
"""Cases of each class, below which an AUC decides nothing."""
BANDS = {"age": (40, 50, 60, 70, 80), "bmi": (25, 30, 35)}


@dataclass(frozen=True)
class Subgroup:
    name: str
    predictions: Predictions
    auc: Estimate | None
    """None where a class has fewer than two cases. Classes that no group has do not count."""
    is_small: bool


def subgroups(predictions: Predictions, columns: Sequence[str]) -> list[Subgroup]:
    groups, present = [], np.unique(predictions.y_true)
    for name in columns:
        values = group_of(predictions.cases, name)
        for value in in_order(values[values != ""]):
            members = predictions.subset(values == value)
            fewest = min(int((members.y_true == number).sum()) for number in present)
            auc = members.auc.estimate() if fewest > 1 else None
            groups.append(Subgroup(f"{name} {value:.40}", members, auc, fewest < ENOUGH))
    return groups


def group_of(cases: pd.DataFrame, name: str) -> "pd.Series[str]":
    """Each case's group in the column of that name, or of `extra_` and that name. Or blank."""
    column = next((c for c in (f"extra_{name.lower()}", name) if c in cases), None)
    values = cases[column].fillna("").str.upper() if column else pd.Series("", cases.index)
    if not (edges := BANDS.get(name.lower().partition("_")[0])):
        return values
    digits = values.str.extract(r"^(\d+(?:[.,]\d+)?) ?(?:Y|YEARS)?$")[0].str.replace(",", ".")
    names = [f"{low} to under {high}" for low, high in pairwise(edges)]
    names = [f"under {edges[0]}", *names, f"{edges[-1]} or over"]
    bands = pd.cut(digits.astype(float), [0, *edges, np.inf], right=False, labels=names)
    return values.mask(bands.notna(), bands.astype(str))


def in_order(groups: "pd.Series[str]") -> list[str]:
    """The distinct ones, with bands from the lowest up."""
    return sorted(set(groups), key=lambda name: (not name.startswith("under "), name))
