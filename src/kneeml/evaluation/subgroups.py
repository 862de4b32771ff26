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
SYNONYMS = {
    "age": ("age_years", "age_y", "age_yrs", "age_in_years", "patient_age", "patientage"),
    "sex": ("gender", "patient_sex", "patientsex"),
}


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


def values_of(cases: pd.DataFrame, name: str) -> "pd.Series[str]":
    """Each case's, in capitals or blank: from the user's table, or else from DICOM headers."""
    names = [name.lower(), *SYNONYMS.get(name.lower(), ())]
    for column in [*(f"extra_{one}" for one in names), name, f"header_{names[0]}"]:
        if column in cases and any(values := cases[column].fillna("").str.upper()):
            return values
    return pd.Series("", cases.index)


def numbers_in(values: "pd.Series[str]") -> "pd.Series[float]":
    """Such as 59,5 or 059Y. NaN for anything else."""
    digits = values.str.extract(r"^(\d+(?:[.,]\d+)?) ?(?:Y|YEARS)?$")[0].str.replace(",", ".")
    return digits.astype(float)


def group_of(cases: pd.DataFrame, name: str) -> "pd.Series[str]":
    """Its values, with ages and BMIs in bands."""
    values = values_of(cases, name)
    if not (edges := BANDS.get(name.lower().partition("_")[0])):
        return values
    names = [f"{low} to under {high}" for low, high in pairwise(edges)]
    names = [f"under {edges[0]}", *names, f"{edges[-1]} or over"]
    bands = pd.cut(numbers_in(values), [0, *edges, np.inf], right=False, labels=names)
    return values.mask(bands.notna(), bands.astype(str))


def in_order(groups: "pd.Series[str]") -> list[str]:
    """The distinct ones, with bands from the lowest up."""
    return sorted(set(groups), key=lambda name: (not name.startswith("under "), name))
