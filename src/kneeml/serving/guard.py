"""What MLflow's server lacks: limits on a request, and errors that do not repeat it."""

import json
import sys
from collections import deque
from typing import Any

MAX_ROWS, MAX_BYTES = 1000, 768 * 2**20
MAX_SEPARATORS = 100 * MAX_ROWS
"""Base64 has none, so they count a request's cells and nesting before it is parsed."""
TOO_LARGE = f"Send at most {MAX_ROWS} rows and {MAX_BYTES >> 20} MiB in one request."
MALFORMED = (
    'Send application/json such as {"dataframe_records": [{"image": "..."}]}, or text/csv. '
    "Every cell is text, and a file is its bytes in base64."
)


def guard_server() -> None:
    """MLflow has no hook for middleware. Its server loads the model and then builds its app."""
    if "mlflow.pyfunc.scoring_server.app" in sys.modules:
        from fastapi import FastAPI

        build = FastAPI.build_middleware_stack
        FastAPI.build_middleware_stack = lambda app: Guard(build(app))  # type: ignore[assignment]


class Guard:
    """ASGI middleware."""

    def __init__(self, app: Any) -> None:
        self.app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self.app(scope, receive, send)  # type: ignore[no-any-return]
        headers = dict(scope["headers"])
        # Parquet, which MLflow takes too, can unpack to any size.
        if headers.get(b"content-type", b"").split(b";")[0] not in (
            b"application/json",
            b"text/csv",
        ):
            return await _refuse(send, 415, MALFORMED)
        if int(headers.get(b"content-length", 0)) > MAX_BYTES:
            return await _refuse(send, 413, TOO_LARGE)
        if (body := await _read(receive)) is None:
            return await _refuse(send, 413, TOO_LARGE)
        answer = await self._ask(scope, body, receive)
        if not answer or answer[0]["status"] not in (200, 404, 405, 504):
            return await _refuse(send, 400, MALFORMED)
        for message in answer:
            await send(message)
        return None

    async def _ask(self, scope: Any, body: deque[Any], receive: Any) -> list[Any]:
        answer: list[Any] = []

        async def replay() -> Any:
            return body.popleft() if body else await receive()

        async def keep(message: Any) -> None:
            answer.append(message)

        try:
            await self.app(scope, replay, keep)
        except Exception:  # The server would log it, and it can quote the request.
            return []
        return answer


async def _read(receive: Any) -> deque[Any] | None:
    """The request's messages, or None as soon as they pass a limit."""
    messages, size, separators = deque[Any](), 0, 0
    while not messages or messages[-1].get("more_body"):
        messages.append(await receive())
        chunk = messages[-1].get("body", b"")
        size += len(chunk)
        separators += len(chunk) - len(chunk.translate(None, b",[{\n\r"))
        if size > MAX_BYTES or separators > MAX_SEPARATORS:
            return None
    return messages


async def _refuse(send: Any, status: int, message: str) -> None:
    body = json.dumps({"error_code": "BAD_REQUEST", "message": message}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
