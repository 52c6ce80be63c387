"""Serves the report as a page that updates while evolve runs. No route writes anything."""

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
    """Return the routes of the dashboard."""

    def template_values(request: Request) -> dict[str, Any]:
        """Return the templates' variables, for the epoch in the query or else the current one.

        `version` changes whenever the body of the page must be rendered again.
        """
        chosen = request.query_params.get("epoch")
        current = workspace.current()
        epoch = workspace.epoch(chosen) if chosen else current
        last_evolve = epoch.invocations(last=1) if epoch else []
        progress = [(evolve.ended, evolve.started_at) for evolve in last_evolve]
        state = epoch and [epoch.config.model_dump(), progress, epoch.round_stamp()]
        return {
            "chosen": chosen,
            "epochs": workspace.lineage().epochs,
            "current": current and current.id,
            "latest": current.invocations(last=1) if current else [],
            "version": digest(state),
            "view": epoch and EpochView(workspace, epoch),
        }

    def body(values: dict[str, Any]) -> str:
        page = values["view"] and EpochPage(values["view"], Limits(), live=True)
        return templating.fragment("epoch.html" if page else "no_epoch.html", page=page)

    def home(request: Request) -> Response:
        values = template_values(request)
        assets = ["web/static/web.css", "web/static/dashboard.js"]
        return HTMLResponse(
            templating.page("dashboard.html", assets=assets, body=Markup(body(values)), **values)
        )

    def news(request: Request) -> Response:
        """Answer the page's poll with the progress bar, and with the body if it has changed."""
        values = template_values(request)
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
        """Return the transcripts for one cell of the heat map."""
        query = request.query_params
        entry = query.get("entry", "")
        view = EpochView.of(workspace, query.get("epoch", ""))
        records = view.runs(entry, [query.get("generation", "")])
        return JSONResponse(transcript(view.epoch.board.by_id[entry], records))

    return [Route("/", home), Route("/news", news), Route("/runs", runs)]
