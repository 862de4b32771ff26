"""A token, as Jupyter has, since every account on a machine can reach 127.0.0.1."""

from secrets import compare_digest

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

NO_TOKEN = (
    "Open the whole link that kneeml review printed in its terminal, with the part after ?token=. "
    "Each start prints a new one."
)
_PAGE = f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>kneeml review</title><link rel="icon" href="data:,">
<h1>This page needs its link</h1>
<p>It shows patients' images, so it opens only for whoever started it.</p>
<p>{NO_TOKEN}</p>
<p>If the link is lost, stop the command and start it again. Your decisions are saved.</p></html>"""


class RequireToken:
    """The printed link carries the token once, and a cookie does from then on."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._intercept(Request(scope)) or self._app)(scope, receive, send)

    def _intercept(self, request: Request) -> Response | None:
        # Browsers share cookies between ports, so two pages would log each other out.
        cookie, is_page = f"kneeml-review-{request.url.port or 80}", request.url.path == "/"
        if is_page and self._is_token(request.query_params.get("token", "")):
            response = RedirectResponse("/", 303)
            # A strict cookie would be withheld after a click in a terminal that is a web page.
            response.set_cookie(cookie, self._token, httponly=True, samesite="lax")
            return response
        if self._is_token(request.cookies.get(cookie, "")):
            return None
        return HTMLResponse(_PAGE, 403) if is_page else JSONResponse({"detail": NO_TOKEN}, 403)

    def _is_token(self, given: str) -> bool:
        return compare_digest(given.encode(), self._token.encode())
