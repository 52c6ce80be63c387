"""The result of an evolve, for a terminal."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from zicato._util.text import name_some
from zicato.jobs.evolve.result import EvolveResult
from zicato.report import pass_rates
from zicato.report.terminal.common import closing_lines, finding_lines
from zicato.report.terminal.rounds import challenger_table, improvement_lines
from zicato.report.terminal.text import Line, diff_lines
from zicato.tournament.reasons import ReasonCode
from zicato.workspace.records import Challenger

DIFF_LINES = 40
"""About a screenful. `-v` and `zicato diff` show the rest."""


def evolve_lines(
    result: EvolveResult, *, width: int, verbose: bool, report: Path | None
) -> Iterator[Line]:
    """Yield the table of challengers, the warnings, the champion, its gain, and what to do next."""
    if rows := challenger_table(result.rounds, width):
        yield from (*rows, Line())
    yield from warning_lines(result)
    if result.champion != result.first_champion:
        yield from (*diff_lines(result.change, None if verbose else DIFF_LINES), Line())
        yield Line(
            f"Champion: {result.champion}, was {result.first_champion} (epoch {result.epoch})",
            "good",
        )
    else:
        yield Line(f"Champion: still {result.champion} (epoch {result.epoch})")
    yield from measured_lines(result)
    slots = [slot for record in result.rounds for slot in record.slots]
    if refused := sum(len(slot.refusals) for slot in slots):
        yield Line(
            f"Proposals: {sum(slot.proposals for slot in slots):,} made, {refused:,} refused"
        )
    yield from closing_lines(result)
    if report:
        yield Line(f"Report: {os.path.relpath(report)}")
    yield from _next_steps(result)


def warning_lines(result: EvolveResult) -> Iterator[Line]:
    """Yield the warnings about scoring plugins, the kind of board, and the epoch's health."""
    challengers = [challenger for record in result.rounds for challenger in record.challengers]
    for note in sorted({note for challenger in challengers for note in challenger.fallbacks}):
        yield Line(
            f"WARNING: a scoring plugin broke, so the built-in value was used: {note}", "warning"
        )
    vetoed = [challenger.id for challenger in challengers if _lost_by_entries(challenger)]
    if vetoed and not result.is_sample:
        rose = f"The pass rate rose for {name_some(vetoed)}, but some entries got worse."
        yield from (Line(f"{rose} {pass_rates.SAMPLE_ADVICE}", "warning"), Line())
    if result.findings:
        yield from (*finding_lines(result.findings), Line())


def _lost_by_entries(challenger: Challenger) -> bool:
    """Return whether single entries vetoed a challenger whose pass rate rose."""
    before = challenger.champion_pass_rate
    after = challenger.pass_rate
    rose = before is not None and after is not None and after > before
    return rose and challenger.code in (ReasonCode.PASS_RATE_FELL, ReasonCode.HOLDOUT_FAILED)


def measured_lines(result: EvolveResult) -> Iterator[Line]:
    """Yield the pass rate and the gain, or why they were not measured, and the prompts' growth."""
    measured = result.measurement
    missing = f"not measured, since {measured.missing_because}"
    if measured.improvement:
        yield from improvement_lines(measured.improvement)
        if measured.is_earlier:
            yield Line("An earlier evolve measured this, and it was not measured again.")
    elif measured.missing_because:
        yield Line(f"Pass rate: {missing}", "warning")
    is_about_saving = measured.improvement and measured.improvement.saving
    if measured.gain and not is_about_saving:
        label = f"Gain (fall in loss) over {result.first_champion}, for these entries only"
        yield Line(f"{label}: {pass_rates.gain_with_interval(measured.gain)}")
    elif result.champion != result.first_champion and not is_about_saving:
        yield Line(f"Gain: {missing}", "warning")
    if result.growth and any(result.growth):
        before, after = result.growth
        # A point that starts almost empty would show a growth of many thousand percent.
        share = f" ({after / before - 1:+.0%})" if after < 10 * before else ""
        yield Line(
            f"Prompt growth: {before:,} -> {after:,} characters in the mutation points{share}"
        )


def _next_steps(result: EvolveResult) -> Iterator[Line]:
    """Yield advice on what to run next."""
    if result.can_resume:
        yield Line("Next: run the same command to resume. Finished runs are not paid for again.")
    if result.champion != result.source:
        lead = "Or:" if result.can_resume else "Next:"
        yield Line(
            f"{lead} `zicato diff` shows the change, and `zicato apply` writes it to your source."
        )
    elif not (result.can_resume or result.stop):
        yield Line("Next: try more rounds with --zicato-rounds=N, or see `zicato status`.")
