"""Checking a request before MLflow reads it, since MLflow drops what it does not know."""

import csv
import io
import json
from collections.abc import Sequence
from typing import Any

MAX_ROWS, MAX_BYTES = 1000, 768 * 2**20
TOO_LARGE = f"Send at most {MAX_ROWS} rows and {MAX_BYTES >> 20} MiB in one request."
MALFORMED = (
    'Send application/json such as {"dataframe_records": [{"image": "..."}]}, or text/csv. '
    "Every cell is text, and a file is its bytes in base64."
)
Row = dict[str, Any]


class BadRequest(Exception):
    """Its message repeats no part of the request."""

    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


def checked_body(body: bytes, is_csv: bool, columns: Sequence[str]) -> bytes:
    """The body to pass on. `columns` are those that the model reads."""
    try:
        rows = _csv_rows(body) if is_csv else _json_rows(body)
        sent = {str(name) for row in rows for name in row}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, csv.Error):
        raise BadRequest(400, MALFORMED) from None
    if len(rows) > MAX_ROWS:
        raise BadRequest(413, TOO_LARGE)
    if misspelt := {name.strip().lower() for name in sent - {*columns}} & {*columns}:
        raise BadRequest(400, f"Send the column `{min(misspelt)}` in lower case, with no spaces.")
    if rows and sent.isdisjoint(columns):
        raise BadRequest(400, f"Send a column that this model reads: {', '.join(columns)}.")
    numbered = [row for row in rows if not isinstance(row.get("source"), str | None)]
    for row in numbered:
        # As a number, a long id would be rounded on its way through pandas.
        row["source"] = json.dumps(row["source"])
    return json.dumps({"dataframe_records": rows}).encode() if numbered else body


def _csv_rows(body: bytes) -> list[Row]:
    csv.field_size_limit(MAX_BYTES)
    return list(csv.DictReader(io.StringIO(body.decode("utf-8-sig"), newline="")))


def _json_rows(body: bytes) -> list[Row]:
    """Each of the forms that MLflow takes, as a list of rows."""
    request = json.loads(body)
    if split := request.get("dataframe_split"):
        return [dict(zip(split["columns"], cells, strict=True)) for cells in split["data"]]
    (data,) = (request[k] for k in ("dataframe_records", "instances", "inputs") if k in request)
    if isinstance(data, list):
        return [{**row} for row in data]
    cells = (column if isinstance(column, list) else [column] for column in data.values())
    return [dict(zip(data, row, strict=True)) for row in zip(*cells, strict=True)]
