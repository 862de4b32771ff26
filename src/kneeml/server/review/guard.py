"""What stands before every route: only the page itself may call, and only with a reader's token."""

from collections.abc import Mapping
from pathlib import Path
from secrets import compare_digest

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from starlette.middleware.base import RequestResponseEndpoint
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from kneeml.errors import NO_ROOM, log_internal

PAGE = Path(__file__).with_name("page")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def guard(app: FastAPI, readers: Mapping[str, str]) -> None:
    """`readers` are by token, since every account on a machine can reach 127.0.0.1."""

    async def admit(request: Request, route: RequestResponseEndpoint) -> Response:
        is_page, origin = request.url.path == "/", f"http://{request.headers['host']}"
        is_foreign = request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        if request.headers.get("origin", origin) != origin or (is_foreign and not is_page):
            return _refusal(403, "Only the review page itself may call this.")
        # Browsers share cookies between ports, so two pages would log each other out.
        cookie = f"kneeml-review-{request.url.port or 80}"
        if is_page and _reader_with(token := request.query_params.get("token", ""), readers):
            response = RedirectResponse("/", 303)
            # A strict cookie would be withheld after a click in a terminal that is a web page.
            response.set_cookie(cookie, token, httponly=True, samesite="lax")
            return response
        if reader := _reader_with(request.cookies.get(cookie, ""), readers):
            request.state.reader = reader
            return await route(request)
        if is_page:
            return HTMLResponse((PAGE / "locked.html").read_bytes(), 403)
        return _refusal(403, "Open the link that kneeml review printed. Each start has a new one.")

    # The last comes first. Any port will do, since a tunnel may end at another.
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=2**14)
    app.middleware("http")(admit)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost", "[::1]"])
    app.middleware("http")(_respond_safely)


async def _respond_safely(request: Request, route: RequestResponseEndpoint) -> Response:
    try:
        response = await route(request)
    except Exception as error:  # The server would log its message, and so any patient's.
        response = _refusal(500, f"kneeml failed: {log_internal(error)}. Nothing was saved.")
        if getattr(error, "errno", None) in NO_ROOM:
            response = _refusal(507, "The disk is full. Make room, and try again.")
    response.headers.update(_HEADERS)
    return response


def _reader_with(given: str, readers: Mapping[str, str]) -> str | None:
    matches = (token for token in readers if compare_digest(token.encode(), given.encode()))
    return readers.get(next(matches, ""))


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"detail": message}, status)
