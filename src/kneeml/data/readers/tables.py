"""Tables as people save them: any separator or letter case, with titles and gaps."""

import os
import re
from collections import Counter, deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import pandas as pd

from kneeml.core.counts import count_of
from kneeml.data.manifest import unescape_bytes
from kneeml.data.readers import grids
from kneeml.data.readers.grids import Grid, OpenQuote, read_grids
from kneeml.data.readers.header import Aliases, by_letter, name_columns, plain, which_column
from kneeml.data.readers.redcap import join_records
from kneeml.errors import KneemlError
from kneeml.workspace.params.schema import AS_IT_IS, Selection

HEADER_WITHIN = 200
"""Rows. A folder's other tables, which can be large, are searched too."""
_BLANK = re.compile(r"(?:```|-{3,})?")  # Also a rule, or the fence of pasted text.
_VALUE = re.compile(r"^[\d.,]+$|\d{5}|\d[-/.]\d+[-/.]\d")


@dataclass(frozen=True)
class TableForm:
    """The roles that a kind of table has columns for."""

    required: Sequence[str]
    aliases: Aliases = field(default_factory=dict)
    """Adding to these would change how stored data is read. Add to recognising.py instead."""
    optional: Sequence[str] = ()
    only_required: bool = False
    """For a large table, whose other columns are not kept."""
    check_encoding: bool = True
    """It can be off where only ASCII codes are used, which no encoding changes."""

    @property
    def roles(self) -> list[str]:
        return list(dict.fromkeys([*self.required, *self.optional]))

    def fit(self, row: list[str], select: Selection) -> "tuple[TableForm, Selection] | None":
        """How a table with this header is read. None if the row is no header of this form."""
        names = name_columns(row, self.aliases, select.columns)
        return (self, select) if set(self.required) <= set(names) else None

    def lacks(self, row: list[str], select: Selection) -> str:
        """Why the row is no header of this form, and the remedy."""
        names = name_columns(row, self.aliases, select.columns)
        missing = [role for role in self.required if role not in names]
        options = " ".join(f"--column {role}=HEADER" for role in missing)
        return f"None is known as the {' or '.join(missing)}: give {options}." if missing else ""

    def find(self, place: Path, select: Selection = AS_IT_IS) -> "Table | None":
        """The table at `place`, or the one table of this form directly inside that folder."""
        tables = [table for path in table_files(place) if (table := self.read(path, select))]
        if len(tables) > 1:
            names = ", ".join(table.path.name for table in tables)
            raise KneemlError(f"{place} holds several tables of cases ({names}). Name one.")
        if tables and tables[0].cells.empty:
            raise KneemlError(f"{tables[0].path} has a header and no rows. Add the cases.")
        return tables[0] if tables else None

    def read(self, path: Path, select: Selection = AS_IT_IS) -> "Table | None":
        """None if no row names the required columns."""
        each, headed = read_grids(path, select, room=4 if self.only_required else 1), []
        for grid in grids.chosen_grids(each, select):
            with suppress(OpenQuote):
                for number, row in enumerate(islice(grid.rows, HEADER_WITHIN), start=1):
                    if reading := self.fit(row, select):
                        headed.append((grid, number, row, reading))
                        break
            if headed and not grid.sheet:
                break
        if not headed:
            return None
        # A sheet with a header and nothing below it is a blank form.
        filled = [entry for entry in headed if entry[0].last_row > entry[1]]
        if len(filled) > 1:
            raise grids.which_sheet([entry[0] for entry in filled])
        grid, number, row, (form, select) = (filled or headed)[0]
        names = name_columns(row, form.aliases, select.columns)
        if self.check_encoding and grid.undecodable_line:
            raise grids.wrong_encoding(grid)
        kept = [
            i for i, name in enumerate(names) if name in self.required or not self.only_required
        ]
        others = [other.title for other in each if other.sheet != grid.sheet]
        grid = replace(grid, merged=[span for span in grid.merged if span[1] > number])
        return Table(form, select, grid, row, _body(grid, number, row, kept), others)


@dataclass
class Table:
    """With another `select`, `dataclasses.replace` names its columns anew and reads no file."""

    form: TableForm
    select: Selection
    grid: Grid
    header: list[str]
    body: pd.DataFrame
    """The rows below the header, by their numbers, with each column under its position."""
    other_sheets: list[str]

    def __post_init__(self) -> None:
        self.path, body = self.grid.path, self.body.copy()
        self.folder = Path(os.path.normpath(self.path.parent / (self.select.images or "")))
        """Where its files are looked for."""
        for column, first, last in self.grid.merged if self.select.merged else ():
            if first in body.index and column - 1 in body:
                cells, inside = body[column - 1], (body.index >= first) & (body.index <= last)
                body[column - 1] = cells.mask(inside, cells[first])
        every_name = name_columns(self.header, self.form.aliases, self.select.columns)
        names = {i: name for i, name in enumerate(every_name) if i in body}
        self._refuse_rivals(body, names)
        named = {i: name for i, name in names.items() if name}
        self.headers = {name: self.header[i] or by_letter(i) for i, name in named.items()}
        """What the file calls each column of `cells`."""
        self.unnamed = [by_letter(i) for i in names if i not in named and any(body[i])]
        """Columns that hold something, and are not read because they have no header."""
        self._refuse_wrong_choices()
        rows, form = body[list(named)].rename(columns=named), self.form
        self.cells, self.notes = join_records(
            self.path, rows, self.headers, form.required, form.roles
        )
        """Trimmed text under roles and plain names, and notes on how it was read."""

    def describe(self, count: int, roles: Collection[str], carried: bool = True) -> list[str]:
        """`carried` says whether the columns with none of these roles go into the manifest."""
        lines = [f"{self.grid.describe()}, {count_of(count, 'rows')}:"]
        lines += [f"  {n:<9} from {header}" for n, header in self.headers.items() if n in roles]
        rest = {name: header for name, header in self.headers.items() if name not in roles}
        extras = [f"{header} (extra_{name})" for name, header in rest.items()] if carried else []
        unused = [] if carried else list(rest.values())
        unused += [f"{column} (no header)" for column in self.unnamed]
        if extras:
            lines.append(f"  Copied to the results: {', '.join(extras)}")
        if unused:
            lines.append(f"  Not used: {', '.join(unused)}")
        if extras or unused:
            lines.append("  To give a column a role, use --column ROLE=HEADER.")
        if self.other_sheets:
            lines.append(f"  Sheets not used: {', '.join(self.other_sheets)}. --sheet chooses.")
        if self.select.merged:
            lines.append("  A merged cell counts in each of its rows.")
        if hidden := self.grid.hidden_rows:
            lines.append(f"  {count_of(hidden, 'rows', 'are')} hidden, and read like the others.")
        return lines

    def _refuse_rivals(self, body: pd.DataFrame, names: dict[int, str]) -> None:
        """Two columns of one name, or a header that was merged over two columns."""
        path, row, roles = self.path, self.header, self.form.roles
        counts, written = Counter(names.values()), Counter(map(plain, row))
        for i, name in names.items():
            if name and counts[name] > 1:
                if name not in roles:
                    raise KneemlError(f"{path}: {counts[name]} columns are `{name}`. Rename one.")
                rivals = [j for j in names if names[j] == name]
                headers = [row[j] if written[plain(row[j])] == 1 else by_letter(j) for j in rivals]
                raise KneemlError(f"{path}: {which_column(name, headers)}")
            if name in roles and name not in self.select.columns and names.get(i + 1) == "":
                beside = body[i + 1][body[i + 1] != ""]
                if beside.isin(body[i]).sum() > len(beside) / 2:
                    question = which_column(name, [by_letter(i), by_letter(i + 1)])
                    raise KneemlError(f"{path}: the header {row[i]} may be merged, so {question}")

    def _refuse_wrong_choices(self) -> None:
        path, roles = self.path, self.form.roles
        for role, header in self.select.columns.items():
            # A table of boxes is told from one of cases by `label=`.
            if role not in roles and (header or role != "label"):
                raise KneemlError(
                    f"{path}: --column knows no role {role}. Choose from {', '.join(roles)}."
                )
            if header and role not in self.headers:
                raise KneemlError(
                    f"{path} has no column {header} left for the {role}. Give --column "
                    f"{role}=HEADER with one of: {', '.join(self.headers.values())}."
                )


def table_files(place: Path) -> list[Path]:
    paths = sorted(place.iterdir()) if place.is_dir() else [place]
    visible = (path for path in paths if not path.name.startswith((".", "~$")))
    return [path for path in visible if path.suffix.lower() in grids.SUFFIXES]


def whole_number(cell: str) -> str:
    """`2` for `2.0`, `2,0` or `02`. Other text stays, for the checks to name."""
    match = re.fullmatch(r"\+?\d{1,15}([.,]0*)?([eE]\+?0+)?", cell)
    return str(int(float(cell.replace(",", ".")))) if match else cell


def _body(grid: Grid, start: int, header: list[str], kept: list[int]) -> pd.DataFrame:
    body, width = {}, len(header)
    for number, row in enumerate(grid.rows, start=start + 1):
        if any(row[width:]):
            raise KneemlError(
                f"{grid.path}, row {number}: it has more cells than the header has names. "
                "Name each column, and put quotes around cells that hold the separator."
            )
        if number * len(kept) > grids.MAX_CELLS:
            raise grids.too_large(grid.path)
        if not _BLANK.fullmatch("".join(row)) and row != header:
            row += [""] * (width - len(row))
            body[number] = [unescape_bytes(row[position]) for position in kept]
    return pd.DataFrame(list(body.values()), list(body), kept, dtype=str)


def table_advice(place: Path, select: Selection, form: TableForm) -> str:
    """Why a table that lies there may not have been recognised. It is blank if there is none."""
    if not (paths := table_files(place)):
        return ""
    for path in paths:
        if fault := _fault(path, select):
            return f" {fault}"
    headers = {path: _likely_header(path, select) for path in paths}
    path = max(paths, key=lambda path: len(headers[path]))
    if not (row := headers[path]):
        return f" No header is in the first {HEADER_WITHIN} rows of {path.name}. Add one."
    listed = ", ".join(f'"{header:.40}"' for header in row[:40])
    chosen = filter(None, select.columns.values())
    absent = " or ".join(header for header in chosen if plain(header) not in map(plain, row))
    fault = f"It has no {absent}: check --column." if absent else form.lacks(row, select)
    return f" {path.name} has the columns {listed}. {fault}".rstrip()


def _likely_header(path: Path, select: Selection) -> list[str]:
    """The widest row of words. One with a number, a date or a file could be a patient's."""
    rows: list[list[str]] = [[]]
    for grid in grids.chosen_grids(read_grids(path, select), select):
        with suppress(OpenQuote):
            for row in islice(grid.rows, HEADER_WITHIN):
                cells = list(filter(None, row))
                if not any(_VALUE.search(cell) or grids.FILE_NAME.search(cell) for cell in cells):
                    rows.append(cells)
    return max(rows, key=len)


def _fault(path: Path, select: Selection) -> str:
    """What would hide the header of this file."""
    if not path.stat().st_size or not (each := read_grids(path, select)):
        return f"{path.name} is empty."
    sheets = [grid.sheet.lower() for grid in each]
    if select.sheet and any(sheets) and select.sheet.lower() not in sheets:
        titles = ", ".join(grid.title for grid in each)
        return f"{path.name} has no sheet {select.sheet}. Give --sheet one of {titles}."
    grid = max(each, key=lambda grid: grid.separators)
    try:
        if "\0" in "".join(next(grid.rows, [])):
            return f"{path.name} may be UTF-16 with no mark. Give --encoding utf-16-le."
        deque(grid.rows, maxlen=0)
    except OpenQuote as error:
        return str(error)
    return str(grids.wrong_encoding(grid)) if grid.undecodable_line else ""
