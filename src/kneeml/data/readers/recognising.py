"""Columns that are known by less usual names, and what to ask where two readings fit.

`data add` and `evaluate` settle these, and `data add` writes the outcome into `select`. The
pipeline only follows `select`, so that an upgrade never moves a person to another split.
"""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kneeml.data.manifest import prefixed
from kneeml.data.readers.header import DISPLACED, which_column
from kneeml.data.readers.source import SPLIT_OF, Source, named_files
from kneeml.data.readers.tables import Table, TableForm, table_advice, table_files, whole_number
from kneeml.errors import LOG, KneemlError
from kneeml.runtime.answer import EDGES
from kneeml.workspace.params.schema import AS_IT_IS, Selection

Settle = Callable[[Table], Table]
"""`as_stored` for the pipeline, and `as_new` for data that is read for the first time."""
_WHO = "person|patient|subject|participant"
_NUMBER = "id|no|nr|num|number|code|key|identifier"
HEADERS = {
    "person": rf"(\w+_)?(({_WHO}|pat|pt|subj)_?({_NUMBER})|mrn|pid)|{_WHO}|({_NUMBER})_({_WHO})"
    rf"|(medical_record|hospital|nhs)_(no|number)|({_WHO})_?name",
    "split": r"(data_?|sub)?set|partition|fold|phase|usage|group|cohort|train_\w+|\w*split\w*",
    "side": r"knee|leg|(\w+_)?(side|laterality)|lat|l_?r|r_?l|left_right",
    "sex": r"gender|patient_?(sex|gender)",
    "site": r"hospital|cent(er|re)|clinic|institution(_?name)?",
    "acl": r"acl_(tear|label)",
    "meniscus": r"menisc(us|al)_(tear|label)",
    "x1": r"x_?min",
    "y1": r"y_?min",
    "x2": r"x_?max",
    "y2": r"y_?max",
}
# `set` or `knee` can mean other things, so their cells must agree.
_WORDS = {"split": SPLIT_OF, "side": ("l", "r", "left", "right")}
_SOME_ID = rf"((study|case|record|anon|research|oai)_?)?({_NUMBER})|case|name"
_ROUNDED = r"\d([.,]\d+)?[eE]\+\d+"


def as_stored(table: Table) -> Table:
    table.notes += _not_taken_up(table)
    return table


def as_new(table: Table, earlier: Table | None = None) -> Table:
    """What went unused in `earlier`, the table that this one replaces, stays so until asked for."""
    return as_stored(_recognised(table, table.form.roles, earlier))


def refuse_unfit(source: Source, place: Path, select: Selection) -> None:
    """For data that is read for the first time."""
    if (table := source.table) is None:
        if (select.sheet or select.encoding) and not source.reading:
            raise KneemlError(f"{place} holds no table of cases. Omit --sheet and --encoding.")
        if select.images:
            raise KneemlError(f"{place} holds no table of cases. Name the table, or omit --images.")
        return
    if table.select.sheet and not table.grid.sheet:
        raise KneemlError(f"{table.path} is no workbook. Omit --sheet.")
    if not (files := named_files(source.cases)):
        raise KneemlError(f"{table.path}: no row names a file. Fill in the paths.")
    if not any(map(os.path.lexists, files)):
        headers = ", ".join(f'"{header:.40}"' for header in table.headers.values())
        remedy = "Make its paths absolute, or relative to its folder, or give --images FOLDER."
        if "path" in table.form.required:
            header = table.headers["path"]
            remedy += (
                f' They were read from "{header}". If that holds accession numbers, give --column '
                f'"accession={header}" in place of any path=.'
            )
        raise KneemlError(
            f"{table.path}: none of its files exist. {remedy} Its columns are {headers}."
        )


def cases_to_score(
    place: Path, select: Selection, form: TableForm, read: Callable[[Table], Source | None]
) -> pd.DataFrame | None:
    """Those of the table at `place`, whose reading is logged. None if no table is meant."""
    # An answer depends on the side and the box, and not on the person or the label.
    deciding = [role for role in form.roles if role in (*form.required, "side", *EDGES)]
    table = form.find(place, select)
    if table and (source := read(table := _recognised(table, deciding))):
        refuse_unfit(source, place, select)
        views = [column.removeprefix("file_") for column in prefixed(source.cases, "file_")]
        reading = table.describe(len(source.cases), [*deciding, *views], carried=False)
        LOG.warning("%s", "\n".join([*reading, *source.notes]))
        return source.cases
    if select != AS_IT_IS:
        advice = table_advice(place, select, form) or " Omit --sheet, --encoding and --column."
        raise KneemlError(f"{place} holds no table of cases.{advice}")
    if place.is_file() and table_files(place):
        columns, advice = " and ".join(form.required), table_advice(place, select, form)
        LOG.warning("%s has no `%s` column.%s", place, columns, advice)
    return None


def _recognised(table: Table, roles: list[str], earlier: Table | None = None) -> Table:
    keep_unused = list(earlier.cells.columns) if earlier else []
    keep_unmerged = earlier and earlier.grid.merged and not earlier.select.merged
    merged = bool(table.grid.merged) and not keep_unmerged
    path, cells, columns = table.path, table.cells, dict(table.select.columns)
    if table.grid.hidden and not table.select.sheet:
        raise KneemlError(
            f'{path}: only the hidden sheet "{table.grid.sheet}" has the usual columns. Choose '
            "it with --sheet, or name the columns of another with --column ROLE=HEADER."
        )
    person = "person" if "person" in cells else None
    for role, names in _candidates(table, roles, keep_unused).items():
        rivals = [name for name in names if not _agree(role, cells[names[0]], cells[name])]
        if rivals:
            headers = [table.headers[name] for name in (names[0], *rivals)]
            raise KneemlError(f"{path}: {which_column(role, headers)}")
        if role not in cells:
            columns[role] = table.headers[names[0]]
            person = names[0] if role == "person" else person
    if columns.get("accession") and (row := _rounded_row(table, "accession")):
        raise KneemlError(
            f"{path}, row {row}: a spreadsheet has rounded the number under "
            f"{table.headers['accession']}, so it could be another study's. Export that column "
            "again as text."
        )
    if "person" in roles:
        if person and (row := _rounded_row(table, person)):
            raise KneemlError(
                f"{path}, row {row}: a spreadsheet has rounded the id under "
                f"{table.headers[person]}, so people would merge. Export that column again as text."
            )
        if not person and (name := _possible_person(table)) and name not in keep_unused:
            raise KneemlError(
                f"{path}: rows share a value under {table.headers[name]}, which may or may not be "
                f'the person. Give --column "person={table.headers[name]}" if it is, and '
                "--column person= if the table names nobody."
            )
    return replace(
        table, select=table.select.model_copy(update={"columns": columns, "merged": merged})
    )


def _not_taken_up(table: Table) -> list[str]:
    """Notes on what `as_new` would change in a table that was stored without it."""
    unused = {
        role: names[0]
        for role, names in _candidates(table, table.form.roles, ()).items()
        if role in ("person", "split", "side", *EDGES) and role not in table.cells
    }
    if "person" not in unused and (name := _possible_person(table)):
        unused["person"] = name
    notes = []
    if unused:
        headers = {role: table.headers[name] for role, name in unused.items()}
        options = " ".join(f'--column "{role}={header}"' for role, header in headers.items())
        entries = ", ".join(f'{role}: "{header}"' for role, header in headers.items())
        notes.append(
            f"The table's {', '.join(headers.values())} may be its {', '.join(headers)}, and is "
            f"not used as that. To use it, repeat `kneeml data add` with `--replace {options}`, or "
            f"put `select: {{columns: {{{entries}}}}}` in the data set's entry in params.yaml. "
            "Cases may then change split."
        )
    if table.grid.merged and not table.select.merged:
        notes.append(
            "The table's merged cells count in their first row only. To count them in each, put "
            "`select: {merged: true}` in the data set's entry in params.yaml. Cases may then "
            "change split."
        )
    if "person" in set(table.form.roles) & set(table.cells) and (
        row := _rounded_row(table, "person")
    ):
        notes.append(
            f"A spreadsheet has rounded ids such as that of row {row}, so several people count as "
            "one. Export that column again as text."
        )
    return notes


def _candidates(table: Table, roles: list[str], skipped: Collection[str]) -> dict[str, list[str]]:
    """The columns that could play each role which the user left open. Its present one is first."""
    cells = table.cells
    free = [name for name in cells.columns if name not in (*roles, *skipped)]
    free = [name for name in free if not name.startswith(DISPLACED) and any(cells[name])]
    candidates = {}
    for role in roles:
        names = [name for name in free if re.fullmatch(HEADERS.get(role, ""), name)]
        if role in ("label", "side"):
            names += [name for name in free if name in table.form.aliases.get(role, ())]
        if role in _WORDS:
            names = [name for name in names if cells[name].str.lower().isin(_WORDS[role]).any()]
        # People can share a name, so a number comes first.
        names = [name for name in names if not name.endswith("name")] or names
        if role in cells:
            decides = role in ("label", "person", "split", "side")
            names = [role, *(name for name in names if decides and not name.endswith("name"))]
        if names and role not in table.select.columns:
            candidates[role] = list(dict.fromkeys(names))
    if not all(edge in candidates or edge in cells for edge in EDGES):
        return {role: names for role, names in candidates.items() if role not in EDGES}
    return candidates


def _agree(role: str, one: "pd.Series[str]", other: "pd.Series[str]") -> bool:
    """Whether it makes no difference which of two columns is taken."""
    if role == "label":
        return one.map(whole_number).equals(other.map(whole_number))
    if role == "side":
        return one.str[:1].str.lower().equals(other.str[:1].str.lower())
    if role == "split":
        return one.str.lower().replace(SPLIT_OF).equals(other.str.lower().replace(SPLIT_OF))
    return list(one.factorize()[0]) == list(other.factorize()[0])


def _possible_person(table: Table) -> str | None:
    """A column such as `ID`. If no two rows share a value, it could not change a split."""
    if "person" not in table.form.roles or "person" in [*table.cells, *table.select.columns]:
        return None
    for name in table.cells.columns:
        cells = table.cells[name]
        if re.fullmatch(_SOME_ID, name) and cells[cells != ""].duplicated().any():
            return name
    return None


def _rounded_row(table: Table, name: str) -> int | None:
    """A workbook keeps 15 digits of a number, and the CSV that is saved from it often fewer."""
    cells = table.cells[name]
    rounded = cells.str.fullmatch(_ROUNDED)
    if table.grid.sheet and (long := cells.str.fullmatch(r"\d{16,}")).any():
        rounded |= long & bool(cells[long].str.fullmatch(r"\d{15}0+").all())
    return int(cells.index[rounded][0]) if rounded.any() else None
