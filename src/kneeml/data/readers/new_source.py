"""What `data add`, `evaluate` and `predict` do with data that is read for the first time."""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kneeml.data.manifest import prefixed
from kneeml.data.readers.delimited import OpenQuote
from kneeml.data.readers.grids import read_grids, wrong_encoding
from kneeml.data.readers.own_table import TableForm, table_files
from kneeml.data.readers.protocol import Reader
from kneeml.data.readers.reading import describe_table
from kneeml.data.readers.recognising import settle
from kneeml.data.readers.source import Source, named_files
from kneeml.data.readers.tables import HEADER_WITHIN, Table
from kneeml.errors import LOG, KneemlError
from kneeml.runtime.answer import EDGES
from kneeml.workspace.params.schema import AS_IT_IS, Selection


def settled(
    source: Source,
    reader: Reader,
    place: Path,
    select: Selection,
    earlier: Table | None = None,
) -> tuple[Source, Selection]:
    """The source with the columns that were recognised, and the `select` that reads it so."""
    if (table := source.table) is None:
        if (select.sheet or select.encoding) and not source.reading:
            raise KneemlError(f"{place} holds no table of cases. Omit --sheet and --encoding.")
        return source, select
    _refuse_unfit(table, source.cases)
    if (found := settle(table, reader.TABLE, earlier)) == select:
        return source, select
    again = reader.read_source(place, found)
    assert again
    return again, found


def cases_to_score(
    place: Path, select: Selection, form: TableForm, read: Callable[[Table], Source | None]
) -> pd.DataFrame | None:
    """Those of the table at `place`, whose reading is logged. None if no table is meant."""
    # An answer depends on the side and the box, and not on the person or the label.
    deciding = replace(form, optional=[role for role in form.optional if role in ("side", *EDGES)])
    if (table := form.find(place, select)) and (recognised := settle(table, deciding)) != select:
        table = form.find(place, recognised)
    if table and (source := read(table)):
        _refuse_unfit(table, source.cases)
        views = [column.removeprefix("file_") for column in prefixed(source.cases, "file_")]
        roles = [*deciding.required, *deciding.optional, *views]
        reading = describe_table(table, source.cases, roles, carried=False)
        LOG.warning("%s", "\n".join([*reading, *source.notes]))
        return source.cases
    if select != AS_IT_IS:
        advice = table_advice(place, select) or " Omit --sheet, --encoding and --column."
        raise KneemlError(f"{place} holds no table of cases.{advice}")
    if place.is_file() and table_files(place):
        columns = " and ".join(form.required)
        LOG.warning("%s has no `%s` column.%s", place, columns, table_advice(place, select))
    return None


def _refuse_unfit(table: Table, cases: pd.DataFrame) -> None:
    if table.select.sheet and not table.grid.sheet:
        raise KneemlError(f"{table.path} is no workbook. Omit --sheet.")
    if not (files := named_files(cases)):
        raise KneemlError(f"{table.path}: no row names a file. Fill in the paths.")
    if not any(map(os.path.lexists, files)):
        raise KneemlError(
            f"{table.path}: none of its files exist. Make its paths absolute, or relative to its "
            "folder."
        )


def table_advice(place: Path, select: Selection) -> str:
    """Why a table that lies there may not have been recognised. It is blank if there is none."""
    if not (paths := table_files(place)):
        return ""
    for path in paths:
        if fault := _fault(path, select):
            return f" {fault}"
    if select.columns:
        given = " and ".join(filter(None, select.columns.values()))
        return f" Check --column: no table there has {given or 'its header'} beside the others."
    return (
        f" No header that kneeml knows is in the first {HEADER_WITHIN} rows of {paths[0].name}. If "
        "its columns have other names, give --column ROLE=HEADER for each."
    )


def _fault(path: Path, select: Selection) -> str:
    """What would hide the header of this file."""
    if not path.stat().st_size or not (grids := read_grids(path, select)):
        return f"{path.name} is empty."
    sheets = [grid.sheet.lower() for grid in grids]
    if select.sheet and any(sheets) and select.sheet.lower() not in sheets:
        titles = ", ".join(grid.title for grid in grids)
        return f"{path.name} has no sheet {select.sheet}. Give --sheet one of {titles}."
    grid = max(grids, key=lambda grid: grid.separators)
    try:
        if "\0" in "".join(next(grid.rows, [])):
            return f"{path.name} may be UTF-16 with no mark. Give --encoding utf-16-le."
        deque(grid.rows, maxlen=0)
    except OpenQuote as error:
        return str(error)
    return str(wrong_encoding(path, grid)) if grid.undecodable_line else ""
