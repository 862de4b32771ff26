"""Figures within each side, sex, site or band of age."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from kneeml.evaluation.intervals import Estimate
from kneeml.evaluation.metrics import every_class, measure_auc

ENOUGH = 30
"""Cases of each class, below which an AUC decides nothing."""
BANDS = {"age": (40, 50, 60, 70, 80), "bmi": (25, 30, 35)}


@dataclass(frozen=True)
class Subgroup:
    name: str
    members: pd.Index
    auc: Estimate | None
    """None where a class has fewer than two cases. Classes that no group has do not count."""
    is_small: bool


def subgroups(cases: pd.DataFrame, scores: pd.Series, columns: Sequence[str]) -> list[Subgroup]:
    found, classes = [], every_class(scores).shape[1]
    present = np.unique(cases["truth"])
    for name in columns:
        values = group_of(cases, name)
        for value in in_order(values[values != ""]):
            members, area = cases[values == value], None
            counts = np.bincount(members["truth"], minlength=classes)
            if (fewest := int(counts[present].min())) > 1:
                area = measure_auc(members["truth"], scores[members.index], members["person"])
            title = f"{name} {value:.40}"
            found.append(Subgroup(title, members.index, area, fewest < ENOUGH))
    return found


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
