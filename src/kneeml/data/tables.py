"""Tables as people save them: any separator, letter case or encoding, with titles and gaps."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd
from charset_normalizer import from_path

from kneeml.errors import KneemlError

SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx"}
MAX_BYTES = 2**28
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
        raise KneemlError(f"{path} is over {MAX_BYTES >> 20} MiB. Keep only the columns in use.")
    if path.suffix.lower() == ".xlsx":
        yield from _sheets(path)
        return
    text = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None:
        raise KneemlError(f"{path} is not text. Save it as CSV (UTF-8).")
    for separator in ",;\t|":
        lines = io.StringIO(str(text), newline="")
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        yield ([cell.strip() for cell in row] for row in rows)


def whole_number(cell: str) -> str:
    """`2` for `2.0`, `2,0` or `02`. Other text stays, for the checks to name."""
    match = re.fullmatch(r"\+?\d{1,15}([.,]0*)?([eE]\+?0+)?", cell)
    return str(int(float(cell.replace(",", ".")))) if match else cell


def _sheets(path: Path) -> list[Rows]:
    try:
        sheets = pd.read_excel(path, None, header=None, dtype=str, keep_default_na=False)
    except Exception:  # openpyxl raises many kinds of error on damaged files.
        raise KneemlError(f"{path} is not a readable workbook. Save it again as xlsx.") from None
    return [iter(sheet.map(str.strip).to_numpy().tolist()) for sheet in sheets.values()]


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
        if any(row) and row != written:
            body[number] = (row + [""] * len(header))[: len(header)]
    table = pd.DataFrame(list(body.values()), list(body), header, dtype=str)
    return table[[name for name in header if name]]
