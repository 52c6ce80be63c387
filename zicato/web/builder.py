"""Serves the builder's page, and the routes through which it runs operations and chats."""

from __future__ import annotations

import atexit
import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from zicato._util.hashing import digest
from zicato._util.strict_json import json_problem, parse_json
from zicato.builder import operations
from zicato.builder.assessment import Assessment
from zicato.builder.background_preflight import BackgroundPreflight
from zicato.builder.copilot import Copilot
from zicato.builder.draft import Rejected
from zicato.builder.editor import DraftEditor
from zicato.errors import ConfigError
from zicato.report.html import templating
from zicato.web.forms import PARTS, form_values, with_edits_from_elsewhere

_ASSETS = [
    f"web/static/{name}"
    for name in ("web.css", "idiomorph.min.js", "patching.js", "fields.js", "builder.js")
]
_NO_PREVIEW: dict[str, Any] = asdict(Assessment()) | {
    "changes": None,
    "diff": "",
    "conflicts": [],
    "can_undo_apply": False,
    "preflight": None,
}
"""A preview of a large board takes seconds, so the page opens without one and then asks for it."""


def routes(editor: DraftEditor) -> list[Route]:
    """Return the routes of the builder."""
    server = _Server(editor)
    atexit.register(server.preflight.cancel)  # It must not spend on after the server has stopped.
    posts = {
        "/op/{name}": server.run_operation,
        "/chat": server.chat,
        "/chat/stop": server.stop_chat,
        "/preflight": server.start_preflight,
        "/preflight/cancel": server.cancel_preflight,
    }
    return [
        Route("/", server.home),
        Route("/parts", server.refresh),
        Route("/entries", server.entries),
        Route("/activity", server.activity),
        *(Route(path, _with_json_body(handle), methods=["POST"]) for path, handle in posts.items()),
    ]


class _Server:
    """Answers the page's requests. Each names its own draft, so that tabs do not disturb others."""

    def __init__(self, editor: DraftEditor) -> None:
        self._editor = editor
        self._copilot = Copilot()
        self.preflight = BackgroundPreflight()

    def home(self, request: Request) -> Response:
        parts = self._drawn(request, self._viewer(request), _NO_PREVIEW)["parts"]
        return HTMLResponse(templating.page("builder/page.html", assets=_ASSETS, parts=parts))

    def refresh(self, request: Request) -> Response:
        return JSONResponse(self._drawn(request, self._viewer(request)))

    def entries(self, request: Request) -> Response:
        """Return the list of entries alone, for a search or an opened entry."""
        return JSONResponse(self._drawn(request, self._viewer(request), _NO_PREVIEW, ["entries"]))

    def activity(self, request: Request) -> Response:
        """Return the preflight's runs, and a stamp that changes when the page must be redrawn."""
        turns = [(len(turn.actions), turn.answer) for turn in self._copilot.turns]
        progress = self.preflight.progress
        stamp = digest([turns, self.preflight.is_running, progress.planned, id(progress)])
        return JSONResponse({"done": progress.done, "stamp": stamp})

    def run_operation(self, request: Request, arguments: object) -> Response:
        name = request.path_params["name"]
        editor = self._viewer(request) if name == "switch" else self._editor_for(request)
        if was := request.query_params.get("was"):
            arguments = with_edits_from_elsewhere(editor, name, arguments, json.loads(was))
        result = operations.call(editor, name, arguments)
        shown = templating.fragment(
            "builder/result.html", name=name, result=result, arguments=arguments
        )
        # An edit returns a preview, which then need not be computed again.
        preview = result if "diff" in result and "cost" in result else None
        return JSONResponse(
            {"result": result, "shown": shown, **self._drawn(request, editor, preview)}
        )

    def chat(self, request: Request, arguments: object) -> Response:
        message = arguments.get("message") if isinstance(arguments, dict) else None
        self._copilot.ask(self._editor_for(request), message if isinstance(message, str) else "")
        return self.refresh(request)

    def stop_chat(self, request: Request, arguments: object) -> Response:
        self._copilot.stop()
        return self.refresh(request)

    def start_preflight(self, request: Request, arguments: object) -> Response:
        max_runs = arguments.get("max_runs") if isinstance(arguments, dict) else None
        if not isinstance(max_runs, int):
            raise Rejected.at("max_runs", "give the most runs as a whole number.")
        self.preflight.start(self._editor_for(request), max_runs)
        return self.refresh(request)

    def cancel_preflight(self, request: Request, arguments: object) -> Response:
        self.preflight.cancel()
        return self.refresh(request)

    def _editor_for(self, request: Request) -> DraftEditor:
        """Return an editor for the draft and the budget in a request's address."""
        typed = re.sub(r"[\s,_]", "", request.query_params.get("budget", ""))
        budget = int(typed) if re.fullmatch(r"[1-9][0-9]{0,8}", typed) else None
        return self._editor.on(request.query_params.get("draft"), max_runs=budget)

    def _viewer(self, request: Request) -> DraftEditor:
        """Return what `_editor_for` does, or another draft if the request's is gone."""
        editor = self._editor_for(request)
        names = [draft["name"] for draft in editor.list_drafts()["drafts"]]
        return editor if editor.name in names else editor.on(None, max_runs=editor.max_runs)

    def _drawn(
        self,
        request: Request,
        editor: DraftEditor,
        preview: dict[str, Any] | None = None,
        names: Sequence[str] = PARTS,
    ) -> dict[str, Any]:
        """Return the name of the draft, and the HTML of each part of the page."""
        values = form_values(editor, preview or editor.preview_apply(), request.query_params)
        values |= {"copilot": self._copilot, "preflight": self.preflight}
        parts = {name: templating.fragment(f"builder/{name}.html", **values) for name in names}
        return {"draft": editor.name, "parts": parts}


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
