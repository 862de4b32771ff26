"""REDCap's exports, which spread a record over a row for each event and each repeat of a form."""

from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from kneeml.core.target import MRI_TARGETS
from kneeml.data.readers.header import plain
from kneeml.errors import KneemlError

# As the raw export and the one with labels call them.
_EVENT = ("redcap_event_name", "event_name")
_FORM = ("redcap_repeat_instrument", "repeat_instrument")
_INSTANCE = ("redcap_repeat_instance", "repeat_instance")
_LASTING = ("person", "sex", "site", "split")
"""The roles that stay the same from one event to the next."""


def join_records(
    path: Path,
    cells: pd.DataFrame,
    headers: Mapping[str, str],
    required: Collection[str],
    roles: Collection[str],
) -> tuple[pd.DataFrame, list[str]]:
    """A row for each case, with the values of its record, and notes. Other tables stay as they are.

    A row holds a case if it has a label, or a value in a required column, such as a path.
    """
    if cells.empty or not {_EVENT[0], *_INSTANCE} & set(cells.columns):
        return cells, []
    record = next((n for n in headers if plain(headers[n]) == "record_id"), str(cells.columns[0]))
    event, form, instance = (_column(cells, names) for names in (_EVENT, _FORM, _INSTANCE))
    visits = pd.Series(list(zip(cells[record], event, strict=True)), cells.index)
    is_record_row = (form == "") & (instance == "")
    if (is_twice := visits[is_record_row].duplicated()).any():
        raise KneemlError(
            f"{path}, row {is_twice.idxmax()}: this REDCap export has an earlier row with "
            f"the same {headers[record]}. Put the records' ids in the first column, and keep "
            "REDCap's columns for events and repeats."
        )

    case_roles = [role for role in roles if role in (*required, "label", *MRI_TARGETS)]
    marks = [role for role in case_roles if role in cells and role != record] or [record]
    is_case = (cells[marks] != "").any(axis="columns")
    is_case &= ~(is_record_row & visits.isin(set(visits[is_case & ~is_record_row])))
    if not is_case.any():
        raise KneemlError(f"{path}: no row has a {' or '.join(marks)}. Export that form too.")
    # A field belongs to one form, so only the record's row fills what a repeat leaves blank.
    values = cells.mask(cells == "")
    from_record = values.where(is_record_row).groupby([cells[record], event]).transform("first")
    joined = values.fillna(from_record)[is_case]
    for name in joined.columns:
        if name in _LASTING or (name not in roles and joined[name].isna().all()):
            by_record = values[name].where((form == "") | (name in _LASTING)).groupby(cells[record])
            only = by_record.transform("first").where(by_record.transform("nunique") == 1)
            joined[name] = joined[name].fillna(only)
    joined = joined.fillna("").astype(str)

    notes = []
    if count := (~is_case).sum():
        notes.append(
            f"The table is a REDCap export. {count} of its rows are no cases: they hold a record's "
            "own values, or another form."
        )
    if filled := [headers[n] for n in cells.columns if any(joined[n] != cells[n][is_case])]:
        notes.append(f"Each case takes its REDCap record's {', '.join(filled)}.")
    return joined, notes


def _column(cells: pd.DataFrame, names: tuple[str, ...]) -> "pd.Series[str]":
    return next((cells[name] for name in names if name in cells), pd.Series("", cells.index))
