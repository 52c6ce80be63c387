"""The commands that are pytest modes under a shorter name."""

from __future__ import annotations

from typing import Any

import click

from zicato.cli.common import (
    PROPOSER_HELP,
    Output,
    combined,
    json_option,
    model_options,
    set_stdout_aside,
    start_pytest,
    workspace_option,
)

PASS_THROUGH = {"ignore_unknown_options": True}

run_options = combined(
    click.option("--concurrency", metavar="N", help="Runs in flight."),
    click.option("--max-runs", metavar="N", help="Stop before passing this many runs."),
    click.option("--max-tokens", metavar="N", help="Stop before passing this many tokens."),
    click.option("--max-seconds", metavar="N", help="Stop after this long."),
    click.option("--seed", metavar="N", help="The seed of runs and proposals."),
    model_options,
    workspace_option,
    json_option,
    click.argument("pytest_args", nargs=-1, type=click.UNPROCESSED),
)
"""What every command that makes runs takes. The rest of its arguments go to pytest."""


def start_job(output: Output, pytest_args: tuple[str, ...], **flags: Any) -> None:
    if output.as_json:
        flags["json_descriptor"] = set_stdout_aside()
    start_pytest(pytest_args, **flags)


@click.command(context_settings=PASS_THROUGH)
@click.option("--rounds", metavar="N", help="Rounds to play (1; with a cap, until the cap).")
@click.option("--mode", metavar="fast|full", help="Reuse stored runs (the default), or not.")
@click.option("--proposer", metavar="SPEC", help=PROPOSER_HELP)
@click.option(
    "--candidate",
    metavar="worktree|REF",
    multiple=True,
    help="Enter your own change as a challenger.",
)
@click.option("--rebase", is_flag=True, help="Start a new epoch from the working tree.")
@click.option("--epoch", metavar="ID", help="Go on in this epoch, under its frozen contract.")
@click.option("--epoch-name", metavar="NAME", help="What to call an epoch, if one is opened.")
@click.option("--no-auto-epoch", is_flag=True, help="Stop if the contract has changed.")
@click.option("--tournament-structure", metavar="NAME", help="Write it into scoring.json.")
@click.option("--tournament-param", metavar="KEY=VALUE", multiple=True, help="Likewise.")
@run_options
def evolve(**options: Any) -> None:
    """Propose, duel and promote: `pytest --zicato-evolve`. Other arguments go to pytest."""
    start_job(evolve=True, **options)


@click.command(context_settings=PASS_THROUGH)
@click.argument("ref")
@click.option("--require", metavar="no-regression|improvement", help="What passes (the first).")
@click.option("--markdown", metavar="PATH", help="Write a summary for a pull request.")
@click.option("--report", metavar="PATH", help="Write a report, as one HTML file.")
@click.option("--base-python", metavar="PATH", help="Run the base with this interpreter.")
@run_options
def gate(ref: str, **options: Any) -> None:
    """Compare the working tree with a git ref: `pytest --zicato-gate=REF`."""
    start_job(gate=ref, **options)
