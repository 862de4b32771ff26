"""A user's own table of cases: the part that is the same for every task."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from kneeml.core.target import MRI_TARGETS
from kneeml.data.readers.delimited import FILE_NAME
from kneeml.data.readers.grids import SUFFIXES
from kneeml.data.readers.header import Aliases, plain
from kneeml.data.readers.locating import Locator
from kneeml.data.readers.redcap import join_records
from kneeml.data.readers.source import SPLIT_OF, is_system_file
from kneeml.data.readers.tables import Table, open_table, whole_number
from kneeml.errors import KneemlError
from kneeml.workspace.params.schema import AS_IT_IS, Selection

SHARED_ROLES = ("person", "split", "sex", "site", "blind")
BLIND_ALIASES = ("blinded", "is_blind", "blind_reading")
_YES_OR_NO = dict.fromkeys(("yes", "y", "true", "1"), "yes") | {"": ""}
_YES_OR_NO |= dict.fromkeys(("no", "n", "false", "0"), "no")
_PERSON = [
    f"{who}{suffix}"
    for who in ("person", "patient", "subject", "participant")
    for suffix in ("", "id", "_id")
]
_SUMS = r"(?i)\W*((grand |sub-?)?totals?|sum|mean|average|median|count|gesamt|summe)\b.{0,20}"


@dataclass(frozen=True)
class TableForm:
    required: Sequence[str]
    aliases: Aliases
    """Adding to these would change how stored data is read. Add to recognising.py instead."""
    optional: Sequence[str] = ()

    def read(self, path: Path, select: Selection) -> Table | None:
        aliases = {**dict.fromkeys(self.optional, ()), "person": _PERSON, **self.aliases}
        table = open_table(path, self.required, aliases, select)
        if table is None:
            return None
        roles = list(dict.fromkeys([*self.required, *self.optional]))
        for role, header in select.columns.items():
            # A table of boxes is told from one of cases by `label=`.
            if role not in roles and (header or role != "label"):
                raise KneemlError(
                    f"{path}: --column knows no role {role}. Choose from {', '.join(roles)}."
                )
            if header and role not in table.cells:
                raise KneemlError(
                    f"{path} has no column {header} left for the {role}. Give --column "
                    f"{role}=HEADER with one of: {', '.join(table.headers.values())}."
                )
        labels = [role for role in roles if role in ("label", *MRI_TARGETS)]
        return join_records(table, list(dict.fromkeys([*self.required, *labels])), roles)

    def find(self, place: Path, select: Selection = AS_IT_IS) -> Table | None:
        """The table at `place`, or the one table of this form directly inside that folder."""
        found = [table for path in table_files(place) if (table := self.read(path, select))]
        if len(found) > 1:
            names = ", ".join(table.path.name for table in found)
            raise KneemlError(f"{place} holds several tables of cases ({names}). Name one.")
        if found and found[0].cells.empty:
            raise KneemlError(f"{found[0].path} has a header and no rows. Add the cases.")
        return found[0] if found else None


def table_files(place: Path) -> list[Path]:
    return [
        path
        for path in (sorted(place.iterdir()) if place.is_dir() else [place])
        if path.suffix.lower() in SUFFIXES and not is_system_file(Path(path.name))
    ]


def case_rows(
    table: Table, files: Sequence[str], odd: "pd.Series[bool]"
) -> tuple[pd.DataFrame, list[str]]:
    """The cells without rows of units or totals, and a note on those.

    `files` are the columns that name files, and `odd` marks rows with values that no case has.
    """
    cells, locate = table.cells, Locator(table.path)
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


def stored_form(table: Table, cells: pd.DataFrame) -> pd.DataFrame:
    """The cells, under headers that `select.columns` finds again when they are saved."""
    chosen = {role: plain(header) for role, header in table.select.columns.items() if header}
    # A header that was chosen for one role may be the name of another, which then keeps its own.
    taken = {name: plain(table.headers[name]) for name in chosen.values() if name in table.cells}
    return cells.rename(columns=taken | chosen)


def shared_columns(table: Table, cells: pd.DataFrame, taken: Sequence[str]) -> pd.DataFrame:
    """Person and split, and every column that the task did not take as `extra_*`."""
    rest = cells.drop(columns=list(taken), errors="ignore")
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
