"""Tables as people save them: any separator, letter case or encoding, with titles and gaps."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from charset_normalizer import from_path

from kneeml.errors import KneemlError

SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx"}
MAX_BYTES, MAX_CELLS = 2**28, 20_000_000
HEADER_WITHIN = 30
# Under the wrong separator a cell can be as long as the file, and csv would stop at 128 KiB.
csv.field_size_limit(MAX_BYTES)
Rows = Iterator[list[str]]


def read_table(
    path: Path, required: Sequence[str], aliases: Mapping[str, Sequence[str]] | None = None
) -> pd.DataFrame | None:
    """Trimmed text cells, indexed by row number, or None if no row names the required columns.

    Column names come in lower case, with underscores. An alias stands in for an absent name.
    """
    for rows in readings(path):
        for number, row in enumerate(islice(rows, HEADER_WITHIN), start=1):
            header = _header(row, aliases or {})
            if set(required) <= set(header):
                _refuse_doubles(path, header)
                return _body(path, rows, number, row, header)
    return None


def readings(path: Path) -> Iterator[Rows]:
    """The file's rows under each separator, or those of each sheet."""
    if path.stat().st_size > MAX_BYTES:
        raise _too_large(path)
    if path.suffix.lower() == ".xlsx":
        yield from _sheets(path)
        return
    text = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None:
        raise KneemlError(f"{path} is not text. Save it as CSV (UTF-8).")
    for separator in ",;\t|":
        if str(text).count(separator) > MAX_CELLS:
            raise _too_large(path)
        lines = io.StringIO(str(text), newline="")
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        yield ([cell.strip() for cell in row] for row in rows)


def whole_number(cell: str) -> str:
    """`2` for `2.0`, `2,0` or `02`. Other text stays, for the checks to name."""
    match = re.fullmatch(r"\+?\d{1,15}([.,]0*)?([eE]\+?0+)?", cell)
    return str(int(float(cell.replace(",", ".")))) if match else cell


def _sheets(path: Path) -> list[Rows]:
    from openpyxl import load_workbook  # It is slow to load, and seldom needed.

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise _too_large(path)
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            return [iter(_cells(sheet, path)) for sheet in book.worksheets]
    except KneemlError:
        raise
    except Exception:  # openpyxl raises many kinds of error on damaged files.
        raise KneemlError(f"{path} is not a readable workbook. Save it again as xlsx.") from None


def _cells(sheet: Any, path: Path) -> list[list[str]]:
    sheet.reset_dimensions()  # Those that a file states can be wrong.
    rows, count = [], 0
    for row in sheet.iter_rows():
        if (count := count + len(row) + 1) > MAX_CELLS:
            raise _too_large(path)
        rows.append([_as_shown(cell) for cell in row])
    return rows


def _as_shown(cell: Any) -> str:
    """A number with the format 0000 is an id that shows its leading zeros."""
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value).strip()


def _too_large(path: Path) -> KneemlError:
    return KneemlError(
        f"{path} is over {MAX_BYTES >> 20} MiB or {MAX_CELLS:,} cells. Keep only what is in use."
    )


def _header(row: list[str], aliases: Mapping[str, Sequence[str]]) -> list[str]:
    header = [re.sub(r"\W+", "_", cell.lower()).strip("_") for cell in row]
    for name, others in aliases.items():
        if name not in header:
            header = [name if column in others else column for column in header]
    return header


def _refuse_doubles(path: Path, header: list[str]) -> None:
    for name, count in Counter(header).items():
        if name and count > 1:
            raise KneemlError(f"{path}: {count} columns could be `{name}`. Keep or rename one.")


def _body(
    path: Path, rows: Rows, header_number: int, written: list[str], header: list[str]
) -> pd.DataFrame:
    body = {}
    for number, row in enumerate(rows, start=header_number + 1):
        if any(row[len(header) :]):
            raise KneemlError(
                f"{path}, row {number}: it has more cells than the header has names. "
                "Put quotes around cells that hold the separator."
            )
        if any("\n" in cell and cell.count(",") + cell.count(";") > len(header) for cell in row):
            raise KneemlError(f"{path}, row {number}: a quote swallows later rows. Close it.")
        if number * len(header) > MAX_CELLS:
            raise _too_large(path)
        if any(row) and row != written:
            body[number] = (row + [""] * len(header))[: len(header)]
    table = pd.DataFrame(list(body.values()), list(body), header, dtype=str)
    return table[[name for name in header if name]]
