"""`/invocations` in MLflow's server, with limits on a request and errors that do not repeat it.

The rows that are checked here go straight to the model. MLflow would parse them again, and spend
longer on its frames than it takes to screen a knee.
"""

import asyncio
import csv
import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..runtime.errors import log_internal

MAX_ROWS, MAX_BYTES = 1000, 768 * 2**20
MAX_SEPARATORS = 100 * MAX_ROWS
"""Base64 has none, so they count a request's cells and nesting before it is parsed."""
TOO_LARGE = f"Send at most {MAX_ROWS} rows and {MAX_BYTES >> 20} MiB in one request."
TOO_SLOW = "The request took too long. Send fewer rows, or raise {}."
TIMEOUT = "MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT"
MALFORMED = (
    'Send application/json such as {"dataframe_records": [{"image": "..."}]}, or text/csv. '
    "Every cell is text, and a file is its bytes in base64."
)
Row = dict[str, Any]
Answer = Callable[[list[Row]], list[Row]]


class BadRequest(Exception):
    """Its message repeats no part of the request."""

    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


def guard_server(columns: Sequence[str], answer: Answer) -> None:
    """MLflow has no hook for middleware. Its server loads the model and then builds its app."""
    if "mlflow.pyfunc.scoring_server.app" in sys.modules:
        from fastapi import FastAPI

        build = FastAPI.build_middleware_stack
        FastAPI.build_middleware_stack = lambda app: Guard(build(app), columns, answer)  # type: ignore[assignment]


class Guard:
    """ASGI middleware."""

    def __init__(self, app: Any, columns: Sequence[str], answer: Answer) -> None:
        self.app, self.columns, self.answer = app, columns, answer
        self.timeout = int(os.environ.get(TIMEOUT, 60))

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope.get("method") != "POST" or not scope["path"].endswith("/invocations"):
            await self.app(scope, receive, send)
            return
        try:
            is_csv, body = _is_csv(dict(scope["headers"])), await _read(receive)
            async with asyncio.timeout(self.timeout):
                status, reply = 200, await asyncio.to_thread(self._predict, body, is_csv)
        except BadRequest as fault:
            status, reply = fault.status, _error("BAD_REQUEST", fault.message)
        except TimeoutError:
            status, reply = 504, _error("DEADLINE_EXCEEDED", TOO_SLOW.format(TIMEOUT))
        except Exception as error:  # The server's own log of it could quote the request.
            cause = f"{log_internal(error)}. See the server's log."
            status, reply = 500, _error("INTERNAL_ERROR", cause)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    def _predict(self, body: bytes, is_csv: bool) -> bytes:
        rows = self.answer(checked_rows(body, is_csv, self.columns))
        return json.dumps({"predictions": rows}).encode()


def _is_csv(headers: dict[bytes, bytes]) -> bool:
    """Or else JSON. Parquet, which MLflow takes too, can unpack to any size."""
    kind, *options = (part.strip() for part in headers.get(b"content-type", b"").split(b";"))
    if kind not in (b"application/json", b"text/csv"):
        raise BadRequest(415, MALFORMED)
    if any(option.lower() != b"charset=utf-8" for option in options):
        raise BadRequest(400, MALFORMED)
    if int(headers.get(b"content-length", 0)) > MAX_BYTES:
        raise BadRequest(413, TOO_LARGE)
    return kind == b"text/csv"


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


def _error(code: str, message: str) -> bytes:
    return json.dumps({"error_code": code, "message": message}).encode()


def checked_rows(body: bytes, is_csv: bool, columns: Sequence[str]) -> list[Row]:
    """The model reads `columns`, so one that is misspelt would be dropped in silence."""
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
    for row in rows:
        if not isinstance(row.get("source"), str | None):
            row["source"] = json.dumps(row["source"])
    return rows


def _csv_rows(body: bytes) -> list[Row]:
    csv.field_size_limit(MAX_BYTES)
    names, *lines = filter(None, csv.reader(io.StringIO(body.decode("utf-8-sig"), newline="")))
    return _rows(names, (cells + [""] * (len(names) - len(cells)) for cells in lines))


def _json_rows(body: bytes) -> list[Row]:
    """Each of the forms that MLflow takes, as a list of rows."""
    request = json.loads(body)
    (form,) = request.keys() & {"dataframe_split", "dataframe_records", "instances", "inputs"}
    data = request[form]
    if form == "dataframe_split":
        return _rows(data["columns"], data["data"])
    if isinstance(data, list):
        return [{**row} for row in data]
    cells = (column if isinstance(column, list) else [column] for column in data.values())
    return _rows(list(data), zip(*cells, strict=True))


def _rows(names: Sequence[str], lines: Iterable[Sequence[Any]]) -> list[Row]:
    if len(named := [name for name in names if name]) > len(set(named)):
        raise BadRequest(400, "Send each column once.")
    return [dict(zip(names, cells, strict=True)) for cells in lines]
