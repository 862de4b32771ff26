"""Dates as people and spreadsheets write them. A day and a month are never guessed apart."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date, timedelta

from kneeml.data.readers.header import plain
from kneeml.data.readers.tables import Table
from kneeml.errors import KneemlError

ORDERS = {"dmy": "d+_?m+_?y+", "mdy": "m+_?d+_?y+", "ymd": "y+_?m+_?d+"}
"""As a header such as `Date (DD/MM/YYYY)` states them."""
# How the months begin in English, German, French, Spanish, Italian and Dutch.
_MONTHS = (
    *("j[aä]n|ene|gen", "f[eé][bv]", "m[aä]*r", "a[bpv]r", "ma[giy]|mei", "jui?n|giu"),
    *("jui?l|lug", "aug|ago|ao[uû]", "se[pt]", "o[ckt]t", "nov", "d[eéi][cz]"),
)
_TIME = re.compile(r"[T ,:]+\d\d?:\d\d.*")
_EXCEL_EPOCH = date(1899, 12, 30)


def read_dates(table: Table, column: str, rows: Collection[int]) -> dict[int, str]:
    """Those rows' dates as YYYY-MM-DD, or blank. Any row can show the column's order."""
    header, cells = table.headers[column], table.cells[column]
    orders = {order for order, stated in ORDERS.items() if re.search(stated, plain(header))}
    readings = {cell: _readings(cell, "ymd" in orders) for cell in set(cells)}
    orders |= {order for by_order in readings.values() if len(by_order) == 1 for order in by_order}
    orders -= {"", "ymd"}
    dates = {}
    for row in rows:
        days = set((by_order := readings[cells[row]]).values())
        if len(days) > 1 and len(orders) != 1:
            raise KneemlError(
                f"{table.path}, row {row}: under {header}, either of the first two numbers could "
                f"be the month, and the other rows {'differ' if orders else 'do not tell'}. Write "
                'the dates as 2024-12-31 or, if all are alike, head the column "Date DD/MM/YYYY" '
                'or "Date MM/DD/YYYY".'
            )
        dates[row] = by_order[min(orders)] if len(days) > 1 else min(days, default="")
    return dates


def _readings(cell: str, year_first: bool) -> dict[str, str]:
    """By the order of the parts, which is blank if it says nothing of other cells."""
    text = _TIME.sub("", cell).lstrip("'").lower()
    if serial := re.fullmatch(r"([2-5]\d{4})([.,]\d+)?", text):
        return {"": f"{_EXCEL_EPOCH + timedelta(int(serial[1])):%Y-%m-%d}"}
    compact = re.fullmatch(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:[ t]?\d{6})?(?:[.,]0+)?", text)
    parts = list(compact.groups()) if compact else re.findall(r"\d+|[^\W\d_]{3,}", text)
    if len(parts) == 4 and parts[0].isalpha():
        del parts[0]  # A day of the week.
    if len(parts) != 3:
        return {}
    readings = {}
    for order in ["ymd"] if year_first or re.fullmatch(r"\d{4}", parts[0]) else ["dmy", "mdy"]:
        year, month, day = (parts[order.index(part)] for part in "ymd")
        named = next((n + 1 for n, start in enumerate(_MONTHS) if re.match(start, month)), None)
        with suppress(ValueError, OverflowError):
            century = 0 if len(year) > 2 else 1900 if int(year) > 68 else 2000
            read = date(century + int(year), named or int(month), int(day))
            readings["" if named else order] = f"{read:%Y-%m-%d}"
    return readings
