"""Defines the commands that run a job. Each one only starts pytest with the job's flags.

To add one, declare its flags in `zicato/flags.py`, write a function here, and list it in
`__init__.py`. The job itself is created in `pytest_zicato/job/modes.py`.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable
from typing import Any, NoReturn

import click

from zicato.cli.common import Output, combined, flag_option, json_option
from zicato.cli.handover import encode_command, reserve_stdout, start_pytest
from zicato.flags import AUDIT_COMMAND, COMPARE, EVAL, EVOLVE, FLAGS, GATE, JOBS

_PASS_THROUGH = {"ignore_unknown_options": True}
_FOR_PYTEST = re.compile(r"^-|::|(\.py|\.jsonl?|/)$")
"""Matches an option, a node id or a path, any of which ends the list of variants."""


def _job_options(*modes: str, metavar: str | None = None) -> Callable[[Any], Any]:
    """Return a decorator that adds the flags which all these modes take, and pytest's arguments."""
    names = [
        flag.name
        for flag in FLAGS.values()
        # The command's own `--json` prints the result, and takes no path.
        if set(modes) <= set(flag.modes) and not (flag.starts_job or flag.is_private)
        if flag.name != "json"
    ]
    pytest_args = click.argument("pytest_args", nargs=-1, type=click.UNPROCESSED, metavar=metavar)
    return combined(*map(flag_option, names), json_option, pytest_args)


def _start_job(output: Output, pytest_args: tuple[str, ...], **flags: Any) -> NoReturn:
    start_pytest(pytest_args, **flags, json_descriptor=reserve_stdout() if output.as_json else None)


@click.command("eval", context_settings=_PASS_THROUGH)
@_job_options(EVAL)
def evaluate(**options: Any) -> None:
    """Score the agent: its pass rate, its failing entries, its cost and its latency.

    This runs `pytest --zicato-eval`. Other arguments go to pytest.
    """
    _start_job(eval=True, **options)


@click.command(context_settings=_PASS_THROUGH)
@click.argument("baseline")
@_job_options(COMPARE, metavar="VARIANT... [PYTEST_ARGS]...")
def compare(baseline: str, pytest_args: tuple[str, ...], **options: Any) -> None:
    """Score several variants on the same entries, and compare each with the first.

    A variant is `worktree`, a git ref, a generation, or a table under [tool.zicato.variants]. This
    runs `pytest --zicato-compare`. Arguments after the variants go to pytest.
    """
    given = (baseline, *pytest_args)
    variants = list(itertools.takewhile(lambda word: not _FOR_PYTEST.search(word), given))
    if not variants:
        raise click.UsageError("Name the variants first, as in: zicato compare worktree main -n 2")
    _start_job(compare=",".join(variants), pytest_args=given[len(variants) :], **options)


@click.command(context_settings=_PASS_THROUGH)
@_job_options(EVOLVE)
def evolve(**options: Any) -> None:
    """Propose changes, test them, and promote the better ones.

    This runs `pytest --zicato-evolve`. Other arguments go to pytest.
    """
    _start_job(evolve=True, **options)


@click.command(context_settings=_PASS_THROUGH)
@click.argument("ref")
@_job_options(GATE)
def gate(ref: str, **options: Any) -> None:
    """Fail if the working tree is really worse than a git ref.

    This runs `pytest --zicato-gate=REF`. Other arguments go to pytest.
    """
    _start_job(gate=ref, **options)


_runs_option = click.option(
    "--runs",
    type=click.IntRange(2, 1000),
    default=5,
    show_default=True,
    help="How many times to run the champion on each entry.",
)


@click.command(context_settings=_PASS_THROUGH)
@_runs_option
@_job_options(*JOBS)
def audit(runs: int, **options: Any) -> None:
    """Measure the champion's noise, and recommend a margin. This makes runs."""
    _start_job(command=encode_command(AUDIT_COMMAND, runs=runs), **options)


@click.command(context_settings=_PASS_THROUGH)
@_runs_option
@click.option(
    "--points",
    type=click.IntRange(1),
    default=3,
    show_default=True,
    help="How many mutation points to degrade.",
)
@_job_options(*JOBS)
def preflight(runs: int, points: int, **options: Any) -> None:
    """Check that the board notices a worse harness.

    This makes runs: an audit, and then some with mutation points degraded on purpose.
    """
    _start_job(command=encode_command(AUDIT_COMMAND, runs=runs, points=points), **options)
