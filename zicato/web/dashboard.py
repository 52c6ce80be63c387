"""The report's views, kept up to date while evolve runs. No route writes."""

from __future__ import annotations

from typing import Any

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from zicato._util.hashing import digest
from zicato.report.html import templating
from zicato.report.html.grid import transcript
from zicato.report.html.pages import EpochPage, Limits
from zicato.report.view import EpochView
from zicato.workspace.store import Workspace


def routes(workspace: Workspace) -> list[Route]:
    def look(request: Request) -> dict[str, Any]:
        """With no epoch named, the page follows the current one, also when that rolls."""
        chosen, current = request.query_params.get("epoch"), workspace.current()
        epoch = workspace.epoch(chosen) if chosen else current
        lines = workspace.lineage().epochs
        ends = [(x.ended, x.started_at) for x in epoch.invocations(1)] if epoch else []
        state = epoch and [epoch.config.model_dump(), ends, epoch.round_stamp()]
        return {
            "chosen": chosen,
            "epochs": lines,
            "current": current and current.id,
            "latest": current.invocations(1) if current else [],
            "version": digest(state),
            "view": epoch and EpochView(workspace, epoch),
        }

    def body(values: dict[str, Any]) -> str:
        page = values["view"] and EpochPage(values["view"], Limits(), live=True)
        return templating.fragment("epoch.html" if page else "no_epoch.html", page=page)

    def home(request: Request) -> Response:
        values = look(request)
        scripts = ["web/static/web.css", "web/static/dashboard.js"]
        return HTMLResponse(
            templating.page("dashboard.html", scripts, body=Markup(body(values)), **values)
        )

    def news(request: Request) -> Response:
        values = look(request)
        is_new = values["version"] != request.query_params.get("version")
        progress = templating.fragment("progress.html", **values)
        return JSONResponse(
            {
                "version": values["version"],
                "progress": progress,
                "body": body(values) if is_new else None,
            }
        )

    def runs(request: Request) -> Response:
        epoch, generation, entry = (
            request.query_params.get(k, "") for k in ("epoch", "generation", "entry")
        )
        view = EpochView.of(workspace, epoch)
        records = view.runs(entry, [generation])
        return JSONResponse(transcript(view.epoch.board.by_id[entry], records))

    return [Route("/", home), Route("/news", news), Route("/runs", runs)]
