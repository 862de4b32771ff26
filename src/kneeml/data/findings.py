"""Further findings: the labels that an MRI model learns besides its own."""

import pandas as pd

from kneeml.data.manifest import column_of


def truth_of(cases: pd.DataFrame, label: str) -> "pd.Series[int]":
    """1 or 0, and -1 where the label is not given."""
    return column_of(cases, f"label_{label}").map({"0": 0, "1": 1}).fillna(-1).astype(int)


def labelled(cases: pd.DataFrame, label: str) -> pd.DataFrame:
    """The cases that have the label, with it as their `truth`."""
    truth = truth_of(cases, label)
    return cases.assign(truth=truth)[truth >= 0]
