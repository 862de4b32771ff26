"""Tables as people save them: any separator or letter case, with titles and gaps."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import pandas as pd

from kneeml.data.manifest import unescape_bytes
from kneeml.data.readers.delimited import OpenQuote
from kneeml.data.readers.grids import (
    MAX_CELLS,
    Grid,
    chosen_grids,
    read_grids,
    too_large,
    which_sheet,
    wrong_encoding,
)
from kneeml.data.readers.header import Aliases, by_letter, name_columns, plain, which_column
from kneeml.errors import KneemlError
from kneeml.workspace.params.schema import AS_IT_IS, Selection

HEADER_WITHIN = 200
"""Rows. A folder's other tables, which can be large, are searched too."""
_BLANK = re.compile(r"(?:```|-{3,})?")  # Also a rule, or the fence of pasted text.


@dataclass(frozen=True)
class Table:
    path: Path
    cells: pd.DataFrame
    """Trimmed text, indexed by row number, under roles and plain names."""
    headers: dict[str, str]
    """What the file calls each of those columns."""
    unnamed: list[str]
    """Columns that hold something, and are not read because they have no header."""
    grid: Grid
    other_sheets: list[str]
    select: Selection
    notes: list[str] = field(default_factory=list)
    """On rows that were joined or passed over."""


def open_table(
    path: Path,
    required: Sequence[str],
    aliases: Aliases | None = None,
    select: Selection = AS_IT_IS,
    *,
    only_required: bool = False,
    check_encoding: bool = True,
) -> Table | None:
    """The table, or None if no row names the required columns.

    `check_encoding` can be off where only ASCII codes are used, which no encoding changes.
    """
    grids, found = read_grids(path, select, room=4 if only_required else 1), []
    for grid in chosen_grids(grids, select):
        with suppress(OpenQuote):
            for number, row in enumerate(islice(grid.rows, HEADER_WITHIN), start=1):
                names = name_columns(row, aliases or {}, select.columns)
                if set(required) <= set(names):
                    found.append((grid, number, row, names))
                    break
        if found and not grid.sheet:
            break
    if not found:
        return None
    # A sheet with a header and nothing below it is a blank form.
    filled = [entry for entry in found if entry[0].last_row > entry[1]]
    if len(filled) > 1:
        raise which_sheet(path, [entry[0] for entry in filled])
    grid, number, row, names = filled[0] if filled else found[0]
    if check_encoding and grid.undecodable_line:
        raise wrong_encoding(path, grid)

    kept = [i for i, name in enumerate(names) if name in required or not only_required]
    body = _body(path, grid, number, row, kept)
    grid = replace(grid, merged=[span for span in grid.merged if span[1] > number])
    if select.merged:
        for column, first, last in grid.merged:
            if first in body.index and column - 1 in kept:
                cells, inside = body[column - 1], (body.index >= first) & (body.index <= last)
                body[column - 1] = cells.mask(inside, cells[first])
    _refuse_rivals(path, body, row, names, [*required, *(aliases or {})], select)
    named = [i for i in kept if names[i]]
    return Table(
        path,
        cells=body[named].set_axis([names[i] for i in named], axis="columns"),
        headers={names[i]: row[i] or by_letter(i) for i in named},
        unnamed=[by_letter(i) for i in kept if not names[i] and (body[i] != "").any()],
        grid=grid,
        other_sheets=[other.title for other in grids if other.sheet != grid.sheet],
        select=select,
    )


def whole_number(cell: str) -> str:
    """`2` for `2.0`, `2,0` or `02`. Other text stays, for the checks to name."""
    match = re.fullmatch(r"\+?\d{1,15}([.,]0*)?([eE]\+?0+)?", cell)
    return str(int(float(cell.replace(",", ".")))) if match else cell


def _body(path: Path, grid: Grid, start: int, header: list[str], kept: list[int]) -> pd.DataFrame:
    """The rows below the header, with each kept column under its position."""
    body, width = {}, len(header)
    for number, row in enumerate(grid.rows, start=start + 1):
        if any(row[width:]):
            raise KneemlError(
                f"{path}, row {number}: it has more cells than the header has names. "
                "Name each column, and put quotes around cells that hold the separator."
            )
        if number * len(kept) > MAX_CELLS:
            raise too_large(path)
        if not _BLANK.fullmatch("".join(row)) and row != header:
            row += [""] * (width - len(row))
            body[number] = [unescape_bytes(row[position]) for position in kept]
    return pd.DataFrame(list(body.values()), list(body), kept, dtype=str)


def _refuse_rivals(
    path: Path,
    body: pd.DataFrame,
    row: list[str],
    names: list[str],
    roles: list[str],
    select: Selection,
) -> None:
    """Two columns of one name, or a header that was merged over two columns."""
    kept = list(map(int, body.columns))
    counts, written = Counter(names[i] for i in kept), Counter(map(plain, row))
    for i in kept:
        name = names[i]
        if name and counts[name] > 1:
            if name not in roles:
                raise KneemlError(f"{path}: {counts[name]} columns are `{name}`. Rename one.")
            rivals = [j for j in kept if names[j] == name]
            headers = [row[j] if written[plain(row[j])] == 1 else by_letter(j) for j in rivals]
            raise KneemlError(f"{path}: {which_column(name, headers)}")
        if name in roles and name not in select.columns and i + 1 in body and not names[i + 1]:
            beside = body[i + 1][body[i + 1] != ""]
            if beside.isin(body[i]).sum() > len(beside) / 2:
                question = which_column(name, [by_letter(i), by_letter(i + 1)])
                raise KneemlError(f"{path}: the header {row[i]} may be merged, so {question}")
