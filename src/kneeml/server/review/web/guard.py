"""What stands before every route: only this machine's own page may call, within limits."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kneeml.errors import NO_ROOM, log_internal
from kneeml.runtime.case import MAX_FILE_BYTES

MAX_JSON_BYTES = 2**14
# Any port, since a tunnel may end at another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] != "http":
            return
        if not (refusal := _refusal(scope)):
            try:
                await self._app(scope, receive, with_headers)
                return
            except Exception as error:  # The server would log its message, and so any patient's.
                refusal = 500, f"kneeml failed: {log_internal(error)}. Nothing was saved."
                if getattr(error, "errno", None) in NO_ROOM:
                    refusal = 507, "The disk is full. Make room, and try again."
        await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, with_headers)


def _refusal(scope: Scope) -> tuple[int, str] | None:
    headers = Headers(scope=scope)
    if not _LOOPBACK.fullmatch(host := headers.get("host", "")):
        return 403, "Open this page at 127.0.0.1 or localhost."
    is_foreign = headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
    if headers.get("origin", f"http://{host}") != f"http://{host}" or (
        is_foreign and scope["path"] != "/"
    ):
        return 403, "Only the review page itself may call this."
    if "transfer-encoding" in headers:
        return 411, "State the request's length."
    limit = MAX_FILE_BYTES if scope["method"] == "PUT" else MAX_JSON_BYTES
    if int(headers.get("content-length", 0)) > limit:
        return 413, f"This is larger than {limit:,} bytes."
    return None
