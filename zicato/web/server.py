"""Runs a web server on the loopback interface, behind a secret token in its address."""

from __future__ import annotations

import contextlib
import re
import secrets
import socket
from collections.abc import Callable, Sequence

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from zicato.errors import MAX_PROBLEMS_SHOWN, ConfigError

HOST = "127.0.0.1"
MAX_BODY_BYTES = 8 * 2**20
"""Leaves room to paste a large board, and bounds the memory that one request can take."""

_HEADERS = [
    ("Cache-Control", "no-store"),
    ("Content-Security-Policy", "frame-ancestors 'none'"),
    ("Referrer-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
]


class Guard:
    """Refuses a request that lacks the token, names another host, or comes from another origin.

    The token is in the path, because a cookie would also be sent to other servers on this host.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope)
        respond = PlainTextResponse(refusal, 403) if refusal else self._app
        await respond(scope, receive, send)

    def _refusal(self, scope: Scope) -> str:
        """Return why a request is refused, or an empty string if it is allowed."""
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # Any port is accepted, so that the server works through an SSH tunnel.
        if not re.fullmatch(r"(127\.0\.0\.1|localhost)(:\d+)?", host):
            return "This server accepts only requests for 127.0.0.1 or localhost."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return "Pages of other origins may not use this server."
        given = scope["path"].lstrip("/").partition("/")[0].encode(errors="replace")
        if not secrets.compare_digest(given, self._token):
            return "Open the full address that the command printed. It changes at every start."
        return ""


def _error_response(request: Request, error: Exception) -> Response:
    """Return a `ConfigError` as text for a page, or as JSON with the field of each problem."""
    assert isinstance(error, ConfigError)
    if "text/html" in request.headers.get("accept", ""):
        return PlainTextResponse(str(error), 422)
    places = getattr(error, "places", [()] * len(error.problems))
    errors = [
        {"field": place, "message": message.encode(errors="replace").decode()}
        for place, message in zip(places[:MAX_PROBLEMS_SHOWN], error.problems, strict=False)
    ]
    return JSONResponse({"errors": errors, "version": getattr(error, "version", None)}, 422)


def serve(routes: Sequence[Route], port: int, announce: Callable[[str], None]) -> None:
    """Serve the routes until Ctrl-C. `announce` is called with the address, token included."""
    token = secrets.token_urlsafe(24)
    app = Starlette(
        routes=[Mount(f"/{token}", routes=routes)],
        exception_handlers={ConfigError: _error_response},
        max_body_size=MAX_BODY_BYTES,
    )
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise ConfigError(
            f"cannot listen on port {port}: {error.strerror}. "
            "Choose another --port, or leave it out to use a free one."
        ) from None
    config = uvicorn.Config(
        Guard(app, token),
        log_level="warning",
        headers=_HEADERS,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    with listener, contextlib.suppress(KeyboardInterrupt):
        announce(f"http://{HOST}:{listener.getsockname()[1]}/{token}/")
        uvicorn.Server(config).run([listener])
