"""Serves results as pages that update while a job runs. No route writes anything."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from zicato._util.hashing import digest
from zicato.errors import ConfigError, suggest
from zicato.jobs.eval.result import EvalResult
from zicato.report.html import templating
from zicato.report.html.entry_table import details
from zicato.report.html.epoch_page import EpochPage
from zicato.report.html.eval_page import eval_values
from zicato.report.html.limits import Limits
from zicato.report.view import EpochView
from zicato.web.history import history_values
from zicato.workspace.epoch import Epoch
from zicato.workspace.results import Results, StoredResult
from zicato.workspace.runs import Outcomes
from zicato.workspace.store import Workspace

_ASSETS = [
    f"web/static/{name}" for name in ("web.css", "idiomorph.min.js", "patching.js", "dashboard.js")
]


class _Body(NamedTuple):
    """Describes what a page shows, without the cost of rendering it."""

    name: str
    state: object
    """It changes whenever the body must be rendered again."""
    values: Callable[[], dict[str, Any]]

    @property
    def version(self) -> str:
        return digest([self.name, self.state])

    def html(self) -> str:
        values = self.values()
        return templating.fragment(values["content"], **values)


def routes(workspace: Workspace) -> list[Route]:
    """Return the routes of the dashboard."""
    server = _Server(workspace)
    return [Route("/", server.home), Route("/news", server.news), Route("/runs", server.runs)]


class _Server:
    """Answers the requests of the dashboard's page."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._results = Results(workspace.folder)
        self._outcomes: Outcomes = {}
        self._last_read: tuple[object, EvalResult] | None = None

    def home(self, request: Request) -> Response:
        body = self._body(request.query_params)
        values = {"body": Markup(body.html()), "name": body.name, "version": body.version}
        values |= self._bar(request.query_params)
        return HTMLResponse(templating.page("dashboard.html", assets=_ASSETS, **values))

    def news(self, request: Request) -> Response:
        """Answer the page's poll with the progress bar, and with the body if it has changed."""
        body = self._body(request.query_params)
        is_new = body.version != request.query_params.get("version")
        return JSONResponse(
            {
                "name": body.name,
                "version": body.version,
                "progress": templating.fragment("progress.html", **self._bar(request.query_params)),
                "body": body.html() if is_new else None,
            }
        )

    def runs(self, request: Request) -> Response:
        """Return an entry's task, and the runs of some versions on it."""
        query = request.query_params
        name, versions = query.get("entry", ""), query.getlist("version")
        if "result" in query:
            result = self._read(self._results.get(query["result"]))
            board = result.board
            runs = {version: list(result.records(version, [name])) for version in versions}
        else:
            view = EpochView.of(self._workspace, query.get("epoch", ""))
            board = view.epoch.board
            runs = {version: view.runs(name, [version]) for version in versions}
        if name not in board.by_id:
            raise ConfigError(f'there is no entry "{name}". {suggest(name, board.by_id)}')
        return JSONResponse(details(board.by_id[name], runs))

    def _bar(self, query: Mapping[str, str]) -> dict[str, Any]:
        current = self._workspace.current()
        return {
            "query": query,
            "current": current and current.id,
            "latest": current.invocations(last=1) if current else [],
        }

    def _body(self, query: Mapping[str, str]) -> _Body:
        """Return the body that the query names, or else that of the latest job."""
        if "history" in query:
            values = history_values(self._workspace, self._results)
            return _Body("history", repr(values), lambda: values)
        if "result" in query:
            return self._result_body(self._results.get(query["result"]))
        if "epoch" in query:
            return self._epoch_body(self._workspace.epoch(query["epoch"]))
        epoch, result = self._workspace.current(), self._results.latest()
        evolves = epoch.invocations(last=1) if epoch else []
        with contextlib.suppress(ConfigError):
            if result and all(e.updated_at <= result.header.started_at for e in evolves):
                return self._result_body(result)
        return (
            self._epoch_body(epoch) if epoch else _Body("", None, lambda: {"content": "empty.html"})
        )

    def _epoch_body(self, epoch: Epoch) -> _Body:
        evolves = [
            (e.started_at, e.ended, e.is_running, e.activity) for e in epoch.invocations(last=1)
        ]

        def values() -> dict[str, Any]:
            page = EpochPage(EpochView(self._workspace, epoch), Limits(), live=self._outcomes)
            return {"content": "epoch.html", "page": page}

        return _Body(
            f"epoch {epoch.id}", [epoch.config.model_dump(), evolves, epoch.round_stamp()], values
        )

    def _result_body(self, stored: StoredResult) -> _Body:
        return _Body(
            f"result {stored.id}",
            stored.stamp(),
            lambda: eval_values(self._read(stored), Limits(), live=True),
        )

    def _read(self, stored: StoredResult) -> EvalResult:
        """Return a result. It is read again only if it has changed, since that reads every run."""
        key, last = (stored.id, stored.stamp()), self._last_read
        if last is None or last[0] != key:
            last = self._last_read = key, EvalResult.read(stored)
        return last[1]
