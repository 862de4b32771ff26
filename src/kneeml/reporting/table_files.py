"""Writing a study's table as CSV or as a workbook, a row at a time."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kneeml.runtime.csv_table import csv_parts, rounded
from kneeml.runtime.table import Row

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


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
    for row in map(rounded, rows):
        sheet.append(list(map(cell, row.values())))
    book.save(path)
