"""A table's file as rows of text: those of each sheet, or those under each separator."""

import codecs
import csv
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kneeml.errors import KneemlError
from kneeml.workspace.params.schema import Selection

FILE_NAME = re.compile(r"\w\.[A-Za-z]\w{1,3}$")
SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx"}
MAX_BYTES, MAX_CELLS = 2**28, 20_000_000
# Under the wrong separator a cell can be as long as the file, and csv would stop at 128 KiB.
csv.field_size_limit(4 * MAX_BYTES)
# UTF-32's mark begins with UTF-16's.
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF32_LE: "utf-32-le"}
_MARKS |= {codecs.BOM_UTF32_BE: "utf-32-be", codecs.BOM_UTF16_LE: "utf-16-le"}
_MARKS |= {codecs.BOM_UTF16_BE: "utf-16-be"}
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell ref=.([A-Z]+\d+:[A-Z]+\d+)")
_HIDDEN_ROW = re.compile(rb"<(?:\w+:)?row [^>]*hidden=.(?:1|true)")


class OpenQuote(KneemlError):
    """Under the wrong separator, a sound table can raise it too."""


@dataclass(frozen=True)
class Grid:
    path: Path
    rows: Iterator[list[str]]
    encoding: str = ""
    undecodable_line: int = 0
    """The first that does not fit the encoding. It is no fault in a file that is not the table."""
    separators: int = 0
    """How often its separator occurs."""
    sheet: str = ""
    hidden: bool = False
    hidden_rows: int = 0
    last_row: int = 0
    """The last row of a sheet that holds something."""
    merged: list[tuple[int, int, int]] = field(default_factory=list)
    """The column, first row and last row of cells that are merged downwards, counted from 1."""

    @property
    def title(self) -> str:
        return f'"{self.sheet}" (hidden)' if self.hidden else f'"{self.sheet}"'

    def describe(self) -> str:
        how = f", sheet {self.title}" if self.sheet else f" as {self.encoding}"
        return f"Read {self.path.name}{how}"


def read_grids(path: Path, select: Selection, room: int = 1) -> list[Grid]:
    """`room` multiplies the limits on text, for a caller that keeps few of its columns."""
    if path.suffix.lower() == ".xlsx":
        return _sheets(path)
    if path.stat().st_size > room * MAX_BYTES:
        raise too_large(path)
    text, encoding, line = _decode(path.read_bytes(), select.encoding or "utf-8")
    counts = {separator: text.count(separator) for separator in ",;\t|"}
    if max(counts.values()) > room * MAX_CELLS:
        raise too_large(path)
    return [Grid(path, _split_rows(path, text, s), encoding, line, n) for s, n in counts.items()]


def chosen_grids(grids: list[Grid], select: Selection) -> list[Grid]:
    if not select.sheet:
        return grids
    return [grid for grid in grids if grid.sheet.lower() in ("", select.sheet.lower())]


def which_sheet(fitting: list[Grid]) -> KneemlError:
    path, first = fitting[0].path, fitting[0].sheet
    return KneemlError(
        f"{path}: the sheets {' and '.join(grid.title for grid in fitting)} could each be the "
        "table. Keep one, or choose with --sheet NAME. If the data is already in "
        f'params.yaml, put `select: {{sheet: "{first}"}}` in its entry to keep the sheet that was '
        "read so far."
    )


def too_large(path: Path) -> KneemlError:
    return KneemlError(
        f"{path} is over {MAX_BYTES >> 20} MiB or {MAX_CELLS:,} cells. Keep only what is in use."
    )


def wrong_encoding(grid: Grid) -> KneemlError:
    return KneemlError(
        f"{grid.path}, line {grid.undecodable_line}: it is not text in {grid.encoding}. Save the "
        "table as CSV UTF-8, or give --encoding: Windows writes cp1252 in western Europe and the "
        "Americas, and cp1250 in central Europe. If the data is already in params.yaml, put "
        "`select: {encoding: NAME}` in its entry."
    )


def _decode(data: bytes, encoding: str) -> tuple[str, str, int]:
    """The text, its encoding, and any line that does not fit. A byte order mark decides."""
    mark = next(filter(data.startswith, _MARKS), b"")
    data, encoding = data.removeprefix(mark), _MARKS.get(mark, encoding)
    try:
        return data.decode(encoding), encoding, 0
    except UnicodeDecodeError as error:
        line = len(_LINE.findall(data[: error.start].decode(encoding, "replace") + "?"))
        return data.decode(encoding, "replace"), encoding, line


def _split_rows(path: Path, text: str, separator: str) -> Iterator[list[str]]:
    lines: list[str] = []
    """Those of the row that is being read."""
    is_at_end = False

    def feed() -> Iterator[str]:
        nonlocal is_at_end
        for match in _LINE.finditer(text):  # StringIO takes four times the memory.
            lines.append(match[0])
            yield match[0]
        is_at_end = True

    reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True)
    for row in reader:
        # csv asks for a further line only inside quotes.
        if is_at_end or (len(lines) > 1 and _swallows_rows(lines, row, separator)):
            raise OpenQuote(
                f"{path}, line {reader.line_num - len(lines) + 1}: a quote is left open, and "
                "swallows what follows. Close it, or delete it. If a cell is meant to span "
                "lines, save the table as xlsx."
            )
        lines.clear()
        yield list(map(str.strip, row))


def _swallows_rows(lines: list[str], row: list[str], separator: str) -> bool:
    unpadded = (re.sub('" +', '"', line) for line in lines)
    try:
        # It fails where the quote that opens a later cell has closed this one.
        list(csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    return any(_holds_rows(cell, len(row), separator) for cell in row)


def _holds_rows(cell: str, width: int, separator: str) -> bool:
    """Two stray quotes, such as ditto marks, make valid CSV. Prose seldom shows two signs."""
    lines = re.split(r"\r\n?|\n", cell)
    if len(lines) == 1 or separator not in cell:
        return False
    pieces = [piece for line in lines for piece in line.split(separator)]
    signs = (
        cell.count(separator) == (width - 1) * (len(lines) - 1),
        any(map(str.isdecimal, pieces)),
        any(map(FILE_NAME.search, pieces)),
    )
    return sum(signs) >= 2


def _sheets(path: Path) -> list[Grid]:
    from openpyxl import load_workbook  # It is slow to load, and seldom needed.

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise too_large(path)
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            return [_sheet(sheet, path) for sheet in book.worksheets]
    except KneemlError:
        raise
    except Exception:  # openpyxl raises many kinds of error on damaged files.
        raise KneemlError(f"{path} is not a readable workbook. Save it again as xlsx.") from None


def _sheet(sheet: Any, path: Path) -> Grid:
    from openpyxl.utils import range_boundaries

    sheet.reset_dimensions()  # Those that a file states can be wrong.
    rows, count = [], 0
    for row in sheet.iter_rows():
        if (count := count + len(row) + 1) > MAX_CELLS:
            raise too_large(path)
        rows.append([_as_shown(cell) for cell in row])
    # openpyxl tells of these only when it loads a whole workbook, with no bound on memory.
    with sheet._get_source() as file:
        xml = file.read()
    spans = [range_boundaries(span.decode()) for span in _MERGED.findall(xml)]
    # A merged header leaves its row shorter than those below.
    width = max((right for _, _, right, _ in spans), default=0)
    width = min(width, max(map(len, rows), default=0))
    return Grid(
        path,
        (row + [""] * (width - len(row)) for row in rows),
        sheet=sheet.title,
        hidden=sheet.sheet_state != "visible",
        hidden_rows=len(_HIDDEN_ROW.findall(xml)),
        last_row=max((n for n, row in enumerate(rows, start=1) if any(row)), default=0),
        merged=[(left, top, bottom) for left, top, _, bottom in spans if bottom > top],
    )


def _as_shown(cell: Any) -> str:
    """A number with the format 0000 is an id that shows its leading zeros."""
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value).strip()
