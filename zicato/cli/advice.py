"""The commands that advise: `cost`, `health`, and the board's `audit` and `preflight`."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from zicato.cli.common import (
    Output,
    command_flag,
    hand_over,
    inside_pytest,
    json_option,
    open_workspace,
    workspace_option,
)
from zicato.cli.jobs import PASS_THROUGH, run_options, start_job
from zicato.contract.settings import Project
from zicato.report.terminal import text
from zicato.report.terminal.common import finding_lines
from zicato.report.terminal.cost import cost_warnings
from zicato.report.terminal.text import Line
from zicato.report.view import EpochView

if TYPE_CHECKING:
    from zicato.jobs.evolve.plan import Structures

_runs_option = click.option(
    "--runs",
    type=click.IntRange(2, 1000),
    default=5,
    show_default=True,
    help="Sweeps of the champion.",
)


@click.command(context_settings=PASS_THROUGH)
@_runs_option
@run_options
def audit(runs: int, **options: Any) -> None:
    """Measure the champion against itself, and recommend a margin. Spends runs."""
    start_job(command=command_flag("calibrate", runs=runs), **options)


@click.command(context_settings=PASS_THROUGH)
@_runs_option
@click.option(
    "--points", type=click.IntRange(1), default=3, show_default=True, help="How many to degrade."
)
@run_options
def preflight(runs: int, points: int, **options: Any) -> None:
    """Audit, then degrade mutation points to see whether the board notices. Spends runs."""
    start_job(command=command_flag("calibrate", runs=runs, points=points), **options)


@click.command()
@workspace_option
@json_option
def health(workspace: str | None, output: Output) -> None:
    """Signs that the loop is not measuring what you think, each with a remedy."""
    view = EpochView.of(open_workspace(workspace))
    none = Line(f"No findings in {view.config.id}.", "good")
    output.show(view.health_json(), list(finding_lines(view.findings)) or [none])


@click.command()
@click.option("--gate", is_flag=True, help="Of a gate's verdict, not of a round.")
@click.option("--require", type=click.Choice(["no-regression", "improvement"]), help="As for gate.")
@click.option("--mode", type=click.Choice(["fast", "full"]), default="fast", help="As for evolve.")
@click.option("--max-runs", type=click.IntRange(1), help="The cap that climb would plan for.")
@click.option("--seed", type=int, default=0, help="As for evolve. Stored runs are of one seed.")
@workspace_option
@json_option
def cost(workspace: str | None, output: Output, **arguments: Any) -> None:
    """What the next round, or a gate, will cost in runs. Makes none."""
    hand_over("cost", workspace, output, **arguments)


@inside_pytest("cost")
def _cost(
    project: Project,
    structures: Structures,
    output: Output,
    gate: bool,
    require: str | None,
    mode: str,
    max_runs: int | None,
    seed: int,
) -> None:
    from zicato.contract.loading import load_contract, read_texts
    from zicato.engine.job import make_scorer
    from zicato.engine.options import Caps
    from zicato.jobs.evolve.options import EvolveOptions
    from zicato.jobs.evolve.plan import Plan
    from zicato.tournament.cost.gate import comparison_cost
    from zicato.tournament.holdout import split_board

    calls: tuple[int, int] | None = (0, 0)
    if gate:
        contract = load_contract(project, read_texts(project), None)
        split, gain_runs = split_board(contract.board, contract.board.by_id, holdout=()), 0
        estimate = comparison_cost(
            make_scorer(contract), split, settle_gain=require == "improvement"
        )
        notes = ["Least: the answer is plain at once. An unchanged project costs nothing."]
    else:
        options = EvolveOptions(fast=mode == "fast", seed=seed, caps=Caps(runs=max_runs))
        plan = Plan(project, options, structures)
        epoch = plan.find_epoch()
        estimate, gain_runs = plan.cost(epoch), plan.gain_runs(epoch)
        notes = [
            f"After a promotion, measuring the gain takes up to {gain_runs:,} more runs, once.",
            *(line.text for line in cost_warnings(estimate, max_runs)),
            "Least: no challenger is any good.",
        ]
        calls = plan.proposer_calls(estimate.slots)
        if calls and any(calls):
            notes.insert(0, "The proposer makes {:,} to {:,} model calls.".format(*calls))
    rows = [
        (term.description, f"{term.min_runs:,}", f"{term.max_runs:,}")
        for term in estimate.breakdown
    ]
    whole = "a verdict" if gate else "the next round"
    rows.append((whole, f"{estimate.min_runs:,}", f"{estimate.max_runs:,}"))
    typical = [
        f"{whole.capitalize()} typically takes about {estimate.typical_runs:,} runs.",
        "That is for a noisy agent. One that always gives the same replies takes fewer.",
        "",
    ]
    if estimate.min_runs == estimate.max_runs:
        typical = []
    table = text.table(["runs for", "least", "most"], rows, output.width)
    output.show(
        {**asdict(estimate), "gain_runs": gain_runs, "proposer_calls": calls},
        [*typical, *table, "", *notes, "Most: every test goes on as long as it can."],
    )
