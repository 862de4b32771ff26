"""Whose grade a label is, and whether it may be the reference for a figure."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from kneeml.core.reading import Reading, counted, reference_grade
from kneeml.core.target import KL_GRADES
from kneeml.data.exclusions import ANOTHER_READING, leave_out
from kneeml.data.manifest import column_of, prefixed

_READER = re.compile(r"extra_(reader|rater|grader|radiologist|observer|annotator)(_?(id|name|no))?")
_CONSENSUS = re.compile("consensus|adjudicat", re.IGNORECASE)
_GRADES = {str(grade): grade for grade in range(KL_GRADES)}


def is_blind(cases: pd.DataFrame) -> "pd.Series[bool]":
    """A label counts as blind unless its table says otherwise. Others are only learnt from."""
    return column_of(cases, "extra_blind") != "no"


def combine_readings(cases: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The cases with one row in use for each knee that several readers graded, and a note."""
    column = next(filter(_READER.fullmatch, cases.columns), None)
    if column is None or not prefixed(cases, "label_"):
        return cases, []
    cases, labels = cases.copy(), prefixed(cases, "label_")
    knee = cases.reindex(columns=["digest", "side", "box"], fill_value="")
    knee["box"] = knee["box"].where(knee["side"] == "", "")  # Each reader may draw their own.
    read = cases[(cases["reason"] == "") & (cases[column] != "")]
    tally = []
    for _, rows in read.groupby([knee[name] for name in knee], sort=False):
        if len(rows) == 1 or rows[column].str.casefold().duplicated().any():
            continue
        readings = {label: _readings(rows, column, label) for label in labels}
        reader = counted(readings[labels[0]])[0].reader
        kept = rows.index[rows[column] == reader][0]
        cases.loc[kept, labels] = [
            reference_label(rows[label], readings[label]) for label in labels
        ]
        leave_out(cases, rows.index.drop(kept), ANOTHER_READING, f"of {cases['case'][kept]}")
        tally.append(readings[labels[0]])
    return cases, note_rule(tally)


def note_rule(tally: Sequence[Sequence[Reading]]) -> list[str]:
    """Which rule gave the labels. `tally` has each case's readings."""
    several = [readings for readings in tally if len(readings) > 1]
    differing = sum(len({reading.grade for reading in readings}) > 1 for readings in several)
    agreed = sum(counted(readings)[0].kind == "consensus" for readings in several)
    note = f"{len(several)} cases have readings by several readers, who differ on {differing}."
    if agreed:
        note += f" For {agreed}, the label is the consensus."
    if agreed < len(several):
        note += (
            f" For {len(several) - agreed} with no consensus, the label is the median of the blind "
            "readings, and of two middle grades the one that comes first in the table."
        )
    return [note] if several else []


def reading_of(cell: str, reader: str, blind: bool = True) -> Reading:
    """For weighing against other readings of the same knee and target."""
    reading = Reading("", "", "", _GRADES.get(cell), reader, blind)
    return replace(reading, kind="consensus") if _CONSENSUS.search(reader) else reading


def _readings(rows: pd.DataFrame, reader: str, label: str) -> list[Reading]:
    return [
        reading_of(row[label], row[reader], blind)
        for row, blind in zip(rows.to_dict("records"), is_blind(rows), strict=True)
    ]


def reference_label(cells: Iterable[str], readings: list[Reading]) -> str:
    if wrong := [cell for cell in cells if cell and cell not in _GRADES]:
        return wrong[0]  # The checks name it.
    grade = reference_grade(readings)
    return "" if grade is None else str(grade)
