"""What MLflow's server lacks: checks and limits on a request, and errors that do not repeat it."""

import asyncio
import csv
import io
import json
import sys
from collections.abc import Sequence
from typing import Any

from ..runtime.errors import log_internal

MAX_ROWS, MAX_BYTES = 1000, 768 * 2**20
MAX_SEPARATORS = 100 * MAX_ROWS
"""Base64 has none, so they count a request's cells and nesting before it is parsed."""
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


def guard_server(columns: Sequence[str]) -> None:
    """MLflow has no hook for middleware. Its server loads the model and then builds its app."""
    if "mlflow.pyfunc.scoring_server.app" in sys.modules:
        from fastapi import FastAPI

        build = FastAPI.build_middleware_stack
        FastAPI.build_middleware_stack = lambda app: Guard(build(app), columns)  # type: ignore[assignment]


class Guard:
    """ASGI middleware."""

    def __init__(self, app: Any, columns: Sequence[str]) -> None:
        self.app, self.columns = app, columns

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            await self.app(scope, receive, send)
            return
        try:
            answer = await self._ask(scope, await self._body(scope, receive), receive)
        except BadRequest as fault:
            answer = _error(fault.status, "BAD_REQUEST", fault.message)
        except Exception as error:  # The server's own log of it could quote the request.
            answer = _error(500, "INTERNAL_ERROR", f"{log_internal(error)}. See the server's log.")
        for message in answer:
            await send(message)

    async def _body(self, scope: Any, receive: Any) -> bytes:
        headers = dict(scope["headers"])
        kind = headers.get(b"content-type", b"").split(b";")[0]
        # Parquet, which MLflow takes too, can unpack to any size.
        if kind not in (b"application/json", b"text/csv"):
            raise BadRequest(415, MALFORMED)
        if int(headers.get(b"content-length", 0)) > MAX_BYTES:
            raise BadRequest(413, TOO_LARGE)
        body = await _read(receive)
        return await asyncio.to_thread(checked_body, body, kind == b"text/csv", self.columns)

    async def _ask(self, scope: Any, body: bytes, receive: Any) -> list[Any]:
        waiting, answer = [{"type": "http.request", "body": body}], []

        async def replay() -> Any:
            return waiting.pop() if waiting else await receive()

        async def keep(message: Any) -> None:
            answer.append(message)

        await self.app(scope, replay, keep)
        if answer[0]["status"] not in (200, 404, 405, 504):
            raise BadRequest(400, MALFORMED)
        return answer


async def _read(receive: Any) -> bytes:
    """The request's body. It is refused as soon as it passes a limit."""
    chunks, size, separators, more = [], 0, 0, True
    while more:
        message = await receive()
        chunk, more = message.get("body", b""), message.get("more_body", False)
        chunks.append(chunk)
        size += len(chunk)
        separators += len(chunk) - len(chunk.translate(None, b",[{\n\r"))
        if size > MAX_BYTES or separators > MAX_SEPARATORS:
            raise BadRequest(413, TOO_LARGE)
    return b"".join(chunks)


def _error(status: int, code: str, message: str) -> list[Any]:
    body = json.dumps({"error_code": code, "message": message}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    return [
        {"type": "http.response.start", "status": status, "headers": headers},
        {"type": "http.response.body", "body": body},
    ]


def checked_body(body: bytes, is_csv: bool, columns: Sequence[str]) -> bytes:
    """The body to pass on. The model reads `columns`, and MLflow would drop others in silence."""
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
