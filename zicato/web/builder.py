"""Serves the builder's page, and the routes through which it runs operations and chats."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from zicato._util.strict_json import json_problem, parse_json
from zicato.builder import operations
from zicato.builder.copilot import Copilot
from zicato.builder.editor import DraftEditor
from zicato.errors import ConfigError
from zicato.report.html import templating
from zicato.web.forms import PARTS, form_values

_ASSETS = [f"web/static/{name}" for name in ("web.css", "morph.js", "fields.js", "builder.js")]


def routes(editor: DraftEditor) -> list[Route]:
    """Return the routes of the builder."""
    copilot = Copilot(editor)

    def parts(request: Request, *, preview: dict[str, Any] | None = None) -> dict[str, str]:
        """Return the HTML of each part of the page, by name."""
        values = form_values(editor, preview or editor.preview_apply(), request.query_params)
        return {
            name: templating.fragment(f"builder/{name}.html", copilot=copilot, **values)
            for name in PARTS
        }

    def home(request: Request) -> Response:
        return HTMLResponse(
            templating.page("builder/page.html", assets=_ASSETS, parts=parts(request))
        )

    def refresh(request: Request) -> Response:
        return JSONResponse({"parts": parts(request)})

    def run_operation(request: Request, arguments: object) -> Response:
        name = request.path_params["name"]
        result = operations.call(editor, name, arguments)
        shown = templating.fragment(
            "builder/result.html", name=name, result=result, arguments=arguments
        )
        # An edit returns a preview, which then need not be computed again.
        preview = result if "diff" in result and "cost" in result else None
        return JSONResponse(
            {"result": result, "shown": shown, "parts": parts(request, preview=preview)}
        )

    def chat(request: Request, arguments: object) -> Response:
        message = arguments.get("message") if isinstance(arguments, dict) else None
        copilot.ask(message if isinstance(message, str) else "")
        return refresh(request)

    return [
        Route("/", home),
        Route("/parts", refresh),
        Route("/op/{name}", _with_json_body(run_operation), methods=["POST"]),
        Route("/chat", _with_json_body(chat), methods=["POST"]),
    ]


def _with_json_body(
    handle: Callable[[Request, object], Response],
) -> Callable[[Request], Awaitable[Response]]:
    """Return an endpoint that parses the request's JSON, and calls `handle` on a worker thread."""

    async def endpoint(request: Request) -> Response:
        try:
            arguments = parse_json((await request.body()).decode(errors="replace"))
        except json.JSONDecodeError as error:
            raise ConfigError(f"the request is {json_problem(error)}") from None
        return await run_in_threadpool(handle, request, arguments)

    return endpoint
