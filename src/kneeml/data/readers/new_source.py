"""What `data add` and `evaluate` do with data that is read for the first time."""

import os
from pathlib import Path

from kneeml.data.readers.grids import read_grids
from kneeml.data.readers.own_table import table_files
from kneeml.data.readers.recognising import settle
from kneeml.data.readers.source import (
    Reader,
    Source,
    named_files,
)
from kneeml.data.readers.tables import Table
from kneeml.errors import KneemlError
from kneeml.params.schema import Selection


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
    if select.sheet and not table.grid.sheet:
        raise KneemlError(f"{table.path} is no workbook. Omit --sheet.")
    if not any(map(os.path.lexists, named_files(source.cases))):
        raise KneemlError(
            f"{table.path}: none of its files exist. Make its paths absolute, or relative to its "
            "folder."
        )
    if (found := settle(table, reader.TABLE, earlier)) == select:
        return source, select
    again = reader.read_source(place, found)
    assert again
    return again, found


def table_advice(place: Path, select: Selection) -> str:
    """Why a table that lies there may not have been recognised. It is blank if there is none."""
    for path in table_files(place):
        grids = read_grids(path, select)
        sheets = [grid.sheet.lower() for grid in grids]
        if select.sheet and any(sheets) and select.sheet.lower() not in sheets:
            titles = ", ".join(grid.title for grid in grids)
            return f" {path.name} has no sheet {select.sheet}. Give --sheet one of {titles}."
        if grids and "\0" in "".join(next(grids[0].rows, [])):
            return f" {path.name} may be UTF-16 with no mark. Give --encoding utf-16-le."
    if select.columns:
        given = " and ".join(filter(None, select.columns.values()))
        return f" Check --column: no table there has {given or 'its header'} beside the others."
    if table_files(place):
        return " If a table's columns have other names, give --column ROLE=HEADER for each."
    return ""
