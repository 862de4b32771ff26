"""From a user's own table to cases: the part that is the same for every task."""

import os
from collections.abc import Mapping, Sequence

import pandas as pd

from kneeml.data.readers.grids import FILE_NAME
from kneeml.data.readers.header import plain
from kneeml.data.readers.locating import Locator
from kneeml.data.readers.source import SPLIT_OF, Source
from kneeml.data.readers.tables import Table, whole_number
from kneeml.errors import KneemlError

SHARED_ROLES = ("person", "split", "sex", "site", "blind")
SHARED_ALIASES = {
    "person": [
        f"{who}{suffix}"
        for who in ("person", "patient", "subject", "participant")
        for suffix in ("", "id", "_id")
    ],
    "blind": ["blinded", "is_blind", "blind_reading"],
}
_YES_OR_NO = dict.fromkeys(("yes", "y", "true", "1"), "yes") | {"": ""}
_YES_OR_NO |= dict.fromkeys(("no", "n", "false", "0"), "no")
_SUMS = r"(?i)\W*((grand |sub-?)?totals?|sum|mean|average|median|count|gesamt|summe)\b.{0,20}"


def table_source(
    table: Table,
    columns: Mapping[str, "pd.Series[str]"],
    files: pd.DataFrame,
    taken: Sequence[str],
    notes: Sequence[str],
    of_readers: Sequence[str] = (),
) -> Source:
    """`columns` are the manifest's, which the task made from the table's `taken` ones.

    `files` has a row for each case, with the cell that names each of its inputs. The columns
    `of_readers` are read later, and carried along too.
    """
    cells, locate = table.cells.loc[files.index], Locator(table.path, table.folder)
    cases = _shared_columns(table, cells.drop(columns=list(taken), errors="ignore"))
    cases["case"] = [f"row {n}: {name}" for n, name in cells[table.form.required[0]].items()]
    cases = cases.assign(**columns, **{f"file_{n}": locate.column(files[n]) for n in files.columns})
    reading = table.describe(len(cases), [*taken, *SHARED_ROLES, *of_readers])
    notes = [*notes, *locate.notes()]
    return Source("table", cases, notes, [table.path], table=table, reading=reading)


def case_rows(
    table: Table, files: Sequence[str], odd: "pd.Series[bool]"
) -> tuple[pd.DataFrame, list[str]]:
    """The cells without rows of units or totals, and a note on those.

    `files` are the columns that name files, and `odd` marks rows with values that no case has.
    """
    cells, locate = table.cells, Locator(table.path, table.folder)
    first_cells = [next(filter(None, row), "") for row in cells.to_numpy()]
    sums = pd.Series(first_cells, cells.index).str.fullmatch(_SUMS)
    units = odd & (cells.index == cells.index[0])

    def names_a_file(cell: str) -> bool:
        return bool(FILE_NAME.search(cell)) or os.path.lexists(locate(cell))

    doubtful = cells.loc[sums | units, list(files)]
    passed = [n for n, row in doubtful.iterrows() if not any(map(names_a_file, row))]
    if not passed or len(passed) == len(cells):
        return cells, table.notes
    numbers = ", ".join(map(str, passed[:10])) + (" and more" if passed[10:] else "")
    note = f"Passed over row {numbers} of the table: no file, as in a row of units or totals."
    return cells.drop(index=passed), [*table.notes, note]


def row_numbers(cases: pd.DataFrame) -> "pd.Series[int]":
    """In the table, where one row can hold both knees."""
    if "case" not in cases:  # Boxes have a row each.
        return cases.index.to_series()
    return cases["case"].str.extract(r"^row (\d+):")[0].astype(int)


def file_role(table: Table, column: str) -> str:
    """What the table calls a manifest's `file_*` column."""
    return table.form.required[0] if column == "file_image" else column.removeprefix("file_")


def stored_form(table: Table, cells: pd.DataFrame) -> pd.DataFrame:
    """The cells, under headers that `select.columns` finds again when they are saved."""
    chosen = {role: plain(header) for role, header in table.select.columns.items() if header}
    # A header that was chosen for one role may be the name of another, which then keeps its own.
    taken = {name: plain(table.headers[name]) for name in chosen.values() if name in table.cells}
    return cells.rename(columns=taken | chosen)


def _shared_columns(table: Table, rest: pd.DataFrame) -> pd.DataFrame:
    """Person and split, and every column that the task did not take as `extra_*`."""
    if "split" in rest:
        rest["split"] = rest["split"].map(lambda word: SPLIT_OF.get(word.lower(), word))
    if "blind" in rest:
        rest["blind"] = rest["blind"].map(lambda word: _YES_OR_NO.get(whole_number(word).lower()))
        if len(wrong := rest.index[rest["blind"].isna()]):
            raise KneemlError(
                f"{table.path}, row {wrong[0]}: write yes, no or nothing under "
                f"{table.headers['blind']}, for whether the label was given without seeing a "
                "model's answer. If the column means something else, give --column blind=, or put "
                '`select: {columns: {blind: ""}}` in the data set\'s entry in params.yaml.'
            )
    return rest.rename(columns=lambda c: c if c in ("person", "split") else f"extra_{c}")
