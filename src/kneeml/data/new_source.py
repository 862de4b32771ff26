"""What `data add` and `evaluate` do with data that is read for the first time."""

import os
from collections import Counter
from pathlib import Path
from types import ModuleType

from kneeml.data.grids import read_grids
from kneeml.data.own_table import table_files
from kneeml.data.recognising import settle
from kneeml.data.source import PHANTOM_MARK, Source, is_system_file, list_files
from kneeml.data.tables import Table
from kneeml.errors import KneemlError
from kneeml.manifest import prefixed
from kneeml.params.schema import Selection


def settled(
    source: Source,
    reader: ModuleType,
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
    if not any(map(os.path.lexists, _named_files(source))):
        raise KneemlError(
            f"{table.path}: none of its files exist. Make its paths absolute, or relative to its "
            "folder."
        )
    if (found := settle(table, reader.TABLE, earlier)) == select:
        return source, select
    return reader.read_source(place, found), found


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


def other_files(place: Path, source: Source) -> list[str]:
    """A counted note on the files of a folder that are neither a case's nor a table in use."""
    known = {*_named_files(source), *source.tables, place / PHANTOM_MARK}
    kinds = Counter(
        "system" if is_system_file(path.relative_to(place)) else _kind(path)
        for path in (list_files(place) if place.is_dir() else [])
        if path not in known and known.isdisjoint(path.parents)
    )
    if not kinds:
        return []
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(8))
    return [f"{kinds.total()} files are not part of a case, and are not used ({counts})."]


def _kind(path: Path) -> str:
    """The end of a DICOM file's name is often a part of its UID."""
    return path.suffix.lower() if path.suffix[1:2].isalpha() else "with no extension"


def _named_files(source: Source) -> set[Path]:
    named = source.cases[prefixed(source.cases, "file_")].fillna("").to_numpy().flat
    return {Path(path) for path in named if path}
