"""Results as lines for a terminal. Our own text is ASCII, since a console may not be UTF-8."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from tabulate import tabulate

from zicato._util.text import count, figure, last_line, name_some, one_line
from zicato.report import pass_rates
from zicato.report.summary import EvolveSummary, Spending, Summary
from zicato.stats.intervals import Interval
from zicato.tournament.cost.estimate import Cost
from zicato.tournament.gain import Improvement
from zicato.workspace.health import Finding
from zicato.workspace.records import Challenger, Round

Tone = Literal["plain", "good", "warning", "bad"]

DIFF_LINES = 40
_NARROWEST_LAST_COLUMN = 40


class Line(NamedTuple):
    text: str = ""
    tone: Tone = "plain"


def interval(gain: Interval) -> str:
    return f"{gain.estimate:+.3f} (95% interval {gain.low:+.3f} to {gain.high:+.3f})"


def printable(text: str) -> str:
    """Users' text, unable to move the cursor or recolour the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in text.replace("\r\n", "\n"))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], width: int = 100) -> list[Line]:
    """The last column wraps to fit."""
    cells = [[one_line(str(cell), 400) for cell in row] for row in rows]
    if not cells:
        return []
    columns = list(zip(headers, *cells, strict=True))[:-1]
    used = sum(max(len(column[0]) + 2, *map(len, column)) + 2 for column in columns)
    room = max(width - used - 1, _NARROWEST_LAST_COLUMN)
    # Not tabulate's own wrapping, which fails on cells that look like numbers.
    cells = [[*row[:-1], textwrap.fill(row[-1], room, break_on_hyphens=False)] for row in cells]
    text = tabulate(cells, headers, disable_numparse=True)
    return [Line(line.rstrip()) for line in text.split("\n")]


def duel_rates(challenger: Challenger) -> str:
    """Return the pass rates of the champion and this challenger, as far as they are known."""
    rates = (challenger.champion_pass_rate, challenger.pass_rate)
    return " -> ".join(pass_rates.percent(rate) for rate in rates if rate is not None)


def challenger_table(rounds: Sequence[Round], width: int) -> list[Line]:
    rows: list[Sequence[object]] = []
    for record in rounds:
        for c in (*record.challengers, *([record.placebo] if record.placebo else [])):
            before = "" if c.champion_scalar is None else f"{c.champion_scalar:.3f} -> "
            loss = before + figure(c.scalar)
            loss += f" ({c.leading_channel})" if c.leading_channel else ""
            reason = ("placebo; " if c is record.placebo else "") + (c.reason or c.idea)
            rows.append((record.round_index, c.id, duel_rates(c) or "-", loss, c.decision, reason))
        skipped = (slot for slot in record.slots if slot.generation is None)
        rows += [
            (record.round_index, "-", "-", "-", "skipped", last_line(slot.refusals[-1]))
            for slot in skipped
        ]
    return table(["round", "id", "train pass rate", "loss", "decision", "reason"], rows, width)


def match_lines(record: Round) -> Iterator[str]:
    for match in record.matches:
        sides = ", ".join(
            f"{name}{'*' if name in match.winners else ''} {scalar:.3f}"
            for name, scalar in match.scalars.items()
        )
        yield f"  {match.stage} ({count(match.entries, 'entry', 'entries')}): {sides}"
    if len(record.challengers) > 1:
        yield f"  standings: {', '.join(challenger.id for challenger in record.challengers)}"


def spending_line(spending: Spending) -> Line:
    parts = [f"{spending.executed:,} executed"]
    parts[0] += f" ({spending.for_gain:,} to measure the gain)" if spending.for_gain else ""
    others = {"cached": spending.cached, "retried": spending.retried, "ungraded": spending.ungraded}
    parts += [f"{number:,} {name}" for name, number in others.items() if number]
    model = f"; {count(spending.calls, 'model call')}, {count(spending.tokens, 'token')}"
    return Line(f"Runs: {', '.join(parts)}{model if spending.calls else ''}")


def closing_lines(summary: Summary) -> Iterator[Line]:
    for warning, times in summary.spending.warnings.items():
        yield Line(f"Warning ({count(times, 'time')}): {warning}", "warning")
    yield spending_line(summary.spending)
    if summary.stopped:
        yield Line(f"Stopped: {summary.stopped}", "bad" if summary.exit_status else "warning")


def run_range(cost: Cost) -> str:
    if cost.max_runs == cost.min_runs:
        return count(cost.min_runs, "run")
    return f"{cost.min_runs:,} to {cost.max_runs:,} runs, typically about {cost.typical_runs:,}"


def cost_lines(cost: Cost, gain_runs: int, cap: int | None) -> Iterator[Line]:
    gain = f"measuring a gain, {gain_runs:,} more"
    yield Line(f"zicato: the next round costs {run_range(cost)}; {gain}")
    yield from cost_warnings(cost, cap)


def cost_warnings(cost: Cost, cap: int | None) -> Iterator[Line]:
    flag = f"--zicato-max-runs={cap}"
    if cap is not None and cap < cost.min_runs:
        needs = f"the cheapest takes {cost.min_runs:,} runs. A later invocation can resume"
        yield Line(f"{flag} cannot buy a verdict: {needs}.", "warning")
    elif cost.promotion_runs is None:
        cause = "Its gate allows too few sweeps for this board"
        if cap:
            cause = f"Either {flag} cannot buy a verdict, or the gate allows too few sweeps"
        yield Line(
            f"Even a perfect challenger could not be promoted in this round. {cause}.", "warning"
        )
    elif cap is not None and cap < cost.promotion_runs:
        needs = f"that takes at least {cost.promotion_runs:,} runs"
        yield Line(f"{flag} can reject, but cannot buy a promotion: {needs}.", "warning")


def finding_lines(findings: Iterable[Finding]) -> Iterator[Line]:
    tones: dict[str, Tone] = {"info": "plain", "warning": "warning", "critical": "bad"}
    for finding in findings:
        yield Line(f"{finding.code}: {finding.summary}", tones[finding.severity])
        yield Line(f"  {finding.remedy}")


def diff_lines(patch: str, most: int | None = None) -> list[Line]:
    tones: dict[str, Tone] = {"+": "good", "-": "bad"}
    lines = printable(patch).rstrip("\n").split("\n")
    shown = [Line(line[:400], tones.get(line[:1], "plain")) for line in lines[:most]]
    if more := len(lines) - len(shown):
        shown.append(Line(f"... {more} more lines"))
    return shown


def improvement_lines(found: Improvement) -> Iterator[Line]:
    if rate := found.pass_rate:
        tones: dict[str | None, Tone] = {"better": "good", "worse": "bad", None: "plain"}
        yield Line(pass_rates.change_line(rate), tones[rate.shown])
    yield from map(Line, pass_rates.improvement_lines(found))
    if rate:
        yield Line(pass_rates.measured_on(rate))


def _result_lines(summary: EvolveSummary) -> Iterator[Line]:
    missing = f"not measured, since {summary.no_gain_because}"
    if summary.improvement:
        yield from improvement_lines(summary.improvement)
        if summary.is_measured_earlier:
            yield Line("An earlier evolve measured this, and it was not measured again.")
    elif summary.no_gain_because:
        yield Line(f"Pass rate: {missing}", "warning")
    if summary.gain:
        label = f"Gain (fall in loss) over {summary.first_champion}, for these entries only"
        yield Line(f"{label}: {interval(summary.gain)}")
    elif summary.champion != summary.first_champion:
        yield Line(f"Gain: {missing}", "warning")


def _lost_by_entries(challenger: Challenger) -> bool:
    """Return whether single entries vetoed a challenger whose pass rate rose."""
    before, after = challenger.champion_pass_rate, challenger.pass_rate
    rose = before is not None and after is not None and after > before
    return rose and challenger.reason.startswith(("pass-rate regression", "holdout_not_confirmed"))


def evolve_lines(summary: EvolveSummary, width: int, verbose: bool) -> Iterator[Line]:
    if rows := challenger_table(summary.rounds, width):
        yield from (*rows, Line())
    fallbacks = {note for r in summary.rounds for c in r.challengers for note in c.fallbacks}
    for note in sorted(fallbacks):
        yield Line(
            f"WARNING: a scoring plugin broke, so the built-in value was used: {note}", "warning"
        )
    vetoed = [c.id for record in summary.rounds for c in record.challengers if _lost_by_entries(c)]
    if vetoed and not summary.is_sample:
        rose = f"The pass rate rose for {name_some(vetoed)}, but some entries got worse."
        yield from (Line(f"{rose} {pass_rates.SAMPLE_ADVICE}", "warning"), Line())
    if summary.findings:
        yield from (*finding_lines(summary.findings), Line())
    improved = summary.champion != summary.first_champion
    if improved:
        yield from (*diff_lines(summary.change, None if verbose else DIFF_LINES), Line())
        yield Line(
            f"Champion: {summary.champion}, was {summary.first_champion} (epoch {summary.epoch})",
            "good",
        )
    else:
        yield Line(f"Champion: still {summary.champion} (epoch {summary.epoch})")
    yield from _result_lines(summary)
    if summary.growth and any(summary.growth):
        before, after = summary.growth
        share = f" ({after / before - 1:+.0%})" if before else ""
        yield Line(
            f"Prompt growth: {before:,} -> {after:,} characters in the mutation points{share}"
        )
    slots = [slot for record in summary.rounds for slot in record.slots]
    if refused := sum(len(slot.refusals) for slot in slots):
        yield Line(
            f"Proposals: {sum(slot.proposals for slot in slots):,} made, {refused:,} refused"
        )
    yield from closing_lines(summary)
    if summary.report:
        yield Line(f"Report: {os.path.relpath(summary.report)}")
    pending = any(c.decision == "pending" for r in summary.rounds for c in r.challengers)
    can_resume = pending or summary.stopped.startswith(("interrupted", "an outage"))
    if can_resume:
        yield Line("Next: run the same command to resume. Finished runs are not paid for again.")
    if summary.champion != summary.source:
        lead = "Or:" if can_resume else "Next:"
        yield Line(f"{lead} `zicato diff` shows the change, and `zicato apply` takes it.")
    elif not (can_resume or summary.stopped):
        yield Line("Next: try more rounds with --zicato-rounds=N, or see `zicato status`.")
