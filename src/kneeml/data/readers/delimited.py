"""Text with separators, as rows of cells."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from kneeml.errors import KneemlError

LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
FILE_NAME = re.compile(r"\w\.[A-Za-z]\w{1,3}$")


class OpenQuote(KneemlError):
    """Under the wrong separator, a sound table can raise it too."""


def split_rows(path: Path, text: str, separator: str) -> Iterator[list[str]]:
    lines: list[str] = []
    """Those of the row that is being read."""
    is_at_end = False

    def feed() -> Iterator[str]:
        nonlocal is_at_end
        for match in LINE.finditer(text):  # StringIO takes four times the memory.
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
