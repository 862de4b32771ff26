"""Writing a study's table as CSV or as a workbook, a few rows at a time."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from kneeml.data.manifest import to_csv
from kneeml.runtime.table import Row

DECIMALS, DECIMALS_OF_MM = 4, 2
CHUNK = 1000
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def csv_parts(columns: list[str], rows: Iterable[Row]) -> Iterator[str]:
    yield (header := to_csv(pd.DataFrame(columns=columns)))
    rounded = map(_rounded, rows)
    while chunk := list(islice(rounded, CHUNK)):
        yield to_csv(pd.DataFrame(chunk, columns=columns, dtype=object)).removeprefix(header)


def write_table(path: Path, columns: list[str], rows: Iterable[Row]) -> None:
    if path.suffix.lower() == ".xlsx":
        _write_workbook(path, columns, rows)
    else:
        with path.open("wb") as file:
            file.writelines(part.encode() for part in csv_parts(columns, rows))


def _write_workbook(path: Path, columns: list[str], rows: Iterable[Row]) -> None:
    from openpyxl import Workbook  # It is slow to load.
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    sheet = (book := Workbook(write_only=True)).create_sheet("Answers")
    sheet.freeze_panes = "B2"
    for number, name in enumerate(columns, 1):
        sheet.column_dimensions[get_column_letter(number)].width = max(len(name), 10) + 2

    def cell(value: Any) -> Any:
        if not isinstance(value, str) or not value:
            return None if value == "" else value
        text = WriteOnlyCell(sheet, _NOT_IN_XML.sub(lambda odd: ascii(odd[0])[1:-1], value))
        # Else =1 would be a formula, and an edit would turn 007 into 7.
        text.data_type, text.number_format = "s", "@"
        return text

    sheet.append(list(map(cell, columns)))
    for row in map(_rounded, rows):
        sheet.append(list(map(cell, row.values())))
    book.save(path)


def _rounded(row: Row) -> Row:
    # Adding 0 takes the sign from -0.0.
    return row | {
        name: round(value, DECIMALS_OF_MM if "mm" in name.split("_") else DECIMALS) + 0
        for name, value in row.items()
        if isinstance(value, float)
    }
