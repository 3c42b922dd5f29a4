"""Who may see the dashboard, and from where an action may come."""

import base64
import hmac
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse

from flowmend.service.engine import Engine
from flowmend.service.settings import is_loopback

MOST_BYTES = 10_000  # of a request's body
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Gate:
    """Middleware. `login` is "name:password", if one is needed."""

    def __init__(self, app: Any, engine: Engine, login: str | None) -> None:
        self._app, self._engine = app, engine
        self._expected = login and b"Basic " + base64.b64encode(login.encode())

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        async def sending(message: Any) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app
        if refusal := self._refusal(scope["method"], scope["path"], Headers(scope=scope)):
            asks = {"WWW-Authenticate": 'Basic realm="flowmend", charset="UTF-8"'}
            status, reason = refusal
            app = JSONResponse({"detail": reason}, status, asks if status == 401 else None)
        await app(scope, receive, sending)

    def _refusal(self, method: str, path: str, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "")
        if self._expected:
            given = headers.get("authorization", "").encode("latin-1")
            if not hmac.compare_digest(given, self._expected):
                if given:
                    self._engine.refuse("client", "HTTP with a wrong password")
                return 401, "Give the name and the password."
        elif not is_loopback(_name(host)):  # a stranger's name can be made to point here
            return 403, "Open this as localhost, or give [web] a username and a password."
        reads = method in ("GET", "HEAD")
        origin, site = headers.get("origin"), headers.get("sec-fetch-site")
        is_foreign = (
            site not in ("same-origin", "none")
            if site
            else origin and origin.partition("://")[2] != host
        )
        if is_foreign and not (reads and path == "/"):  # a link to the dashboard may be followed
            return 403, "Another site's page cannot use this one."
        if reads:
            return None
        size = headers.get("content-length", "0")
        if "transfer-encoding" in headers or int(size) > MOST_BYTES:
            return 413, f"Give a body of a stated length, of at most {MOST_BYTES:,} bytes."
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            return 415, "Send JSON, with Content-Type: application/json."
        return None


def _name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
