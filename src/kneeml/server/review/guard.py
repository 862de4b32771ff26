"""What stands before every route: only the page itself may call, and only with a reader's token."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from secrets import compare_digest

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from starlette.middleware.base import RequestResponseEndpoint
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from kneeml.errors import NO_ROOM, log_internal

PAGE, COOKIE = Path(__file__).with_name("page"), "kneeml-review"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def folder_of(token: str) -> str:
    """Each link has a path of its own, so that one browser keeps several links' cookies apart."""
    return hashlib.sha256(token.encode()).hexdigest()[:12]


def link_of(token: str) -> str:
    return f"/{folder_of(token)}/?token={token}"


def guard(app: FastAPI, seats: Mapping[str, object]) -> None:
    """`seats` are by token, since every account on a machine can reach 127.0.0.1."""
    tokens = {folder_of(token): token for token in seats}

    async def admit(request: Request, route: RequestResponseEndpoint) -> Response:
        folder, _, inner = request.scope["path"][1:].partition("/")
        token, origin = tokens.get(folder, ""), f"http://{request.headers['host']}"
        is_foreign = request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        if request.headers.get("origin", origin) != origin or (is_foreign and inner):
            return _refusal(403, "Only the review page itself may call this.")
        if not inner and _is_token(request.query_params.get("token", ""), token):
            response = RedirectResponse(f"/{folder}/", 303)
            # A strict cookie would be withheld after a click in a terminal that is a web page.
            response.set_cookie(COOKIE, token, path=f"/{folder}/", httponly=True, samesite="lax")
            return response
        if _is_token(request.cookies.get(COOKIE, ""), token):
            request.state.seat = seats[token]
            return await route(request)
        if not inner:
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
        response = _refusal(500, f"kneeml failed: {log_internal(error)}. Load the page again.")
        if getattr(error, "errno", None) in NO_ROOM:
            response = _refusal(507, "The disk is full. Make room, and try again.")
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _is_token(given: str, token: str) -> bool:
    return bool(token) and compare_digest(token.encode(), given.encode())


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"detail": message}, status)
