"""Defines `zicato results`, which lists and shows the stored results of eval and compare."""

from __future__ import annotations

import click

from zicato.cli.common import Output, json_option, open_workspace, workspace_option
from zicato.errors import ConfigError
from zicato.report.terminal.text import Line
from zicato.workspace.files import FORMAT_VERSION
from zicato.workspace.results import Results

_LISTED = {"id", "started_at", "variants", "entries", "replicates", "regraded_from", "usd"}


@click.command()
@click.argument("result_id", metavar="[ID]", required=False)
@click.option("-v", "--verbose", is_flag=True, help="List every entry and tag of the result.")
@workspace_option
@json_option
def results(result_id: str | None, verbose: bool, workspace: str | None, output: Output) -> None:
    """List the stored results of eval and compare, or show one."""
    from zicato.jobs.eval.result import EvalResult
    from zicato.report.terminal.eval import eval_lines, result_list

    stored = Results(open_workspace(workspace).folder)
    if result_id is None:
        headers = []
        for each in stored.all():
            try:
                headers.append(each.header)
            except ConfigError as error:
                output.say(Line(f"warning: {error}", "warning"))
        data = [
            header.model_dump(include=_LISTED)
            | {"finished": header.is_finished, "pass_rates": header.pass_rates}
            for header in headers
        ]
        lines = result_list(headers, output.width)
        output.show(data, lines or ["No result yet. Run `zicato eval`."])
        return
    found = stored.get(result_id)
    result = EvalResult.read(found)
    report = found.report if found.report.exists() else None
    output.show(
        {"format_version": FORMAT_VERSION, **result.as_json()},
        eval_lines(result, width=output.width, verbose=verbose, report=report),
    )
