"""Whose grade a label is, and whether it may be the reference for a figure."""

import re

import pandas as pd

from kneeml.data.manifest import prefixed

NOT_BLIND = "graded with the model's answer in view"
TWO_KNEES = "two knees and one label: give the side"
_READER = re.compile(r"extra_(reader|rater|grader|radiologist|observer|annotator)(_?(id|name|no))?")
_CONSENSUS = r"(?i).*(consensus|adjudicat).*"


def is_blind(cases: pd.DataFrame) -> "pd.Series[bool]":
    """A label counts as blind unless its table says otherwise. Others are only learnt from."""
    return cases.get("extra_blind", pd.Series("", cases.index)) != "no"


def combine_readings(cases: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The cases with one row in use for each knee that several readers graded, and a note."""
    column = next(filter(_READER.fullmatch, cases.columns), None)
    if column is None:
        return cases, []
    cases, labels = cases.copy(), prefixed(cases, "label_")
    knee = cases.reindex(columns=["digest", "side", "box"], fill_value="")
    knee["box"] = knee["box"].where(knee["side"] == "", "")  # Each reader may draw their own.
    read = cases[(cases["reason"] == "") & (cases[column] != "")]
    knees = differing = 0
    for _, rows in read.groupby([knee[name] for name in knee], sort=False):
        if len(rows) == 1 or rows[column].str.casefold().duplicated().any():
            continue
        counted = rows[is_blind(rows)] if is_blind(rows).any() else rows
        if (is_consensus := counted[column].str.fullmatch(_CONSENSUS)).any():
            counted = counted[is_consensus]
        kept = counted.index[0]
        cases.loc[kept, labels] = [_median(list(counted[label])) for label in labels]
        cases.loc[rows.index.drop(kept), "reason"] = f"another reading: of {cases['case'][kept]}"
        knees, differing = knees + 1, differing + (len(rows[labels].drop_duplicates()) > 1)
    note = (
        f"{knees} cases have readings by several readers, who differ on {differing}. Each counts "
        "once. Its label is that of a reader named consensus, or else the median of the blind "
        "readings, and of two middle ones the first in the table."
    )
    return cases, [note] if knees else []


def _median(labels: list[str]) -> str:
    given = [label for label in labels if label]
    if wrong := [label for label in given if not re.fullmatch("[0-4]", label)]:
        return wrong[0]  # The checks name it.
    middle = sorted(given)[(len(given) - 1) // 2 : len(given) // 2 + 1]
    return next((label for label in given if label in middle), "")
