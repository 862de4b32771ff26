"""A study's table as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

from .table import Row

DECIMALS, DECIMALS_OF_MM = 4, 2
FORMULA = re.compile(r"^([=+\-@\t\r\n'])")
"""Text that begins so gets an apostrophe before it, or a spreadsheet would run it."""


def csv_parts(columns: list[str], rows: Iterable[Row]) -> Iterator[str]:
    yield _line(columns)
    for row in map(rounded, rows):
        yield _line(_cell(row.get(name)) for name in columns)


def rounded(row: Row) -> Row:
    # Adding 0 takes the sign from -0.0.
    return row | {
        name: round(value, DECIMALS_OF_MM if "mm" in name.split("_") else DECIMALS) + 0
        for name, value in row.items()
        if isinstance(value, float)
    }


def _cell(value: object) -> object:
    if isinstance(value, str):
        return FORMULA.sub(r"'\1", value)
    return value if value == value else None  # NaN is blank.


def _line(cells: Iterable[object]) -> str:
    # csv quotes a carriage return only if it is a part of the rows' ending.
    csv.writer(text := io.StringIO(), lineterminator="\r\n").writerow(cells)
    # A file's name need not be valid Unicode.
    return text.getvalue()[:-2].encode(errors="backslashreplace").decode() + "\n"
