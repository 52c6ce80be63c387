"""Defines the commands that advise without making a run: `zicato cost` and `zicato health`."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from zicato.cli.board import read_board
from zicato.cli.common import (
    NO_EPOCH_YET,
    Output,
    json_option,
    open_project,
    open_workspace,
    workspace_option,
)
from zicato.cli.handover import InPytest, continue_in_pytest
from zicato.contract.scoring import parse_scoring
from zicato.contract.settings import Project
from zicato.flags import FLAGS
from zicato.report.money import dollars
from zicato.report.terminal import text
from zicato.report.terminal.common import finding_lines
from zicato.report.terminal.cost import cost_warnings
from zicato.report.terminal.text import Line
from zicato.report.view import EpochView
from zicato.tournament.holdout import choose_holdout, split_board
from zicato.workspace.board_health import board_findings
from zicato.workspace.store import Workspace

if TYPE_CHECKING:
    from zicato.tournament.cost.estimate import Cost


@click.command()
@workspace_option
@json_option
def health(workspace: str | None, output: Output) -> None:
    """List signs that evolve is not measuring what you think.

    Each comes with a remedy. Before the first evolve, only the board is checked.
    """
    opened = open_workspace(workspace)
    if workspace is None and opened.current() is None:
        _board_health(open_project(None), output)
        return
    view = EpochView.of(opened)
    none = Line(f"No findings in {view.config.id}.", "good")
    output.show(view.health_json(), list(finding_lines(view.findings)) or [none])


def _board_health(project: Project, output: Output) -> None:
    """Print the findings about the board file, with the holdout that a first epoch would have."""
    _, board = read_board(project)
    name = project.settings.scoring
    scoring, _ = parse_scoring(project.read_optional(name), name)
    found = list(board_findings(board, choose_holdout(board, scoring.overfitting, "e0")))
    output.show(
        {"epoch": None, "findings": [asdict(finding) for finding in found]},
        [
            *finding_lines(found),
            f"{'Only' if found else 'No findings, but only'} the board was checked. {NO_EPOCH_YET}",
        ],
    )


def _choices_of(name: str) -> click.Choice[str]:
    return click.Choice(FLAGS[name].choices or ())


@click.command()
@click.option("--gate", is_flag=True, help="Estimate a gate's verdict instead of a round.")
@click.option("--require", type=_choices_of("require"), help="As for `zicato gate`.")
@click.option("--mode", type=_choices_of("mode"), default="fast", help="As for `zicato evolve`.")
@click.option(
    "--max-runs", type=click.IntRange(1), help="The limit that the climb structure would plan for."
)
@click.option(
    "--seed", type=int, default=0, help="As for `zicato evolve`. It decides which runs are reused."
)
@workspace_option
@json_option
def cost(
    *, gate: bool, require: str | None, workspace: str | None, output: Output, **options: Any
) -> None:
    """Estimate the runs, dollars and time that the next round, or a gate, will take.

    This makes no runs. Dollars and time are estimated from the last stored runs.
    """
    if gate:
        continue_in_pytest(_gate_cost, workspace, output, require=require)
    continue_in_pytest(_round_cost, workspace, output, **options)


def _gate_cost(given: InPytest, *, require: str | None) -> None:
    """Print the cost of a gate's verdict on the whole board."""
    from zicato.contract.loading import load_contract, read_texts
    from zicato.engine.job import make_scorer
    from zicato.tournament.cost.gate import comparison_cost

    contract = load_contract(given.project, read_texts(given.project), None)
    split = split_board(contract.board, contract.board.by_id, holdout=())
    estimate = comparison_cost(make_scorer(contract), split, settle_gain=require == "improvement")
    notes = ["Least: the answer is clear at once. An unchanged project costs nothing."]
    more = {"gain_runs": 0, "proposer_calls": (0, 0), "proposer_usd": 0.0}
    _show_cost(given, estimate, "a verdict", notes, more)


def _round_cost(given: InPytest, *, mode: str, max_runs: int | None, seed: int) -> None:
    """Print the cost of the round that evolve would play next."""
    from zicato.engine.options import Caps
    from zicato.jobs.evolve.options import EvolveOptions
    from zicato.jobs.evolve.plan import Plan
    from zicato.report.estimate import proposer_usd_per_round

    options = EvolveOptions(fast=mode == "fast", seed=seed, caps=Caps(runs=max_runs))
    plan = Plan(given.project, options, given.structures)
    epoch = plan.find_epoch()
    estimate = plan.cost(epoch)
    gain_runs = plan.gain_runs(epoch)
    calls = plan.proposer_calls(estimate.slots)
    notes = [
        f"After a promotion, measuring the gain takes up to {gain_runs:,} more runs, once.",
        *(line.text for line in cost_warnings(estimate, max_runs)),
        "Least: every challenger is worse than the champion.",
    ]
    if calls and any(calls):
        notes.insert(0, "The proposer makes {:,} to {:,} model calls.".format(*calls))
    if proposer_usd := proposer_usd_per_round(plan.workspace):
        notes.insert(0, f"In the last evolve, the proposer cost {dollars(proposer_usd)} per round.")
    more = {"gain_runs": gain_runs, "proposer_calls": calls, "proposer_usd": proposer_usd}
    _show_cost(given, estimate, "the next round", notes, more)


def _show_cost(
    given: InPytest, estimate: Cost, subject: str, notes: list[str], more: dict[str, Any]
) -> None:
    """Print the runs that `subject` takes, and their dollars and time. `more` is for the JSON."""
    from zicato.report.estimate import estimate_json, estimate_sentences, find_basis

    project = given.project
    basis = find_basis(Workspace(project.workspace), project.settings.concurrency or 1)
    lines = _cost_lines(estimate, subject, notes, given.output.width)
    given.output.show(
        {**asdict(estimate), **more, **estimate_json(estimate, basis)},
        [*lines, "", *estimate_sentences(estimate, basis)],
    )


def _cost_lines(estimate: Cost, subject: str, notes: list[str], width: int) -> list[Line | str]:
    """Return the typical cost of `subject`, a table of its least and most runs, and the notes."""
    lines: list[Line | str] = []
    if estimate.min_runs != estimate.max_runs:
        lines += [
            f"{subject.capitalize()} typically takes about {estimate.typical_runs:,} runs.",
            "That is for a noisy agent. One that always gives the same replies takes fewer.",
            "",
        ]
    rows = [
        (term.description, f"{term.min_runs:,}", f"{term.max_runs:,}")
        for term in estimate.breakdown
    ]
    rows.append((subject, f"{estimate.min_runs:,}", f"{estimate.max_runs:,}"))
    lines += text.table(["step", "least", "most"], rows, width)
    return [*lines, "", *notes, "Most: every statistical test uses all the runs that it may."]
