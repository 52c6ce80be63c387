"""The lines that the results of all jobs share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from zicato._util.text import count
from zicato.engine.results import Result, Spending
from zicato.report.money import cost_sentences
from zicato.report.terminal.text import Line, Tone
from zicato.workspace.finding import Finding


def closing_lines(result: Result) -> Iterator[Line]:
    """Yield a job's warnings, what it spent, and why it stopped early if it did."""
    for warning, times in result.spending.warnings.items():
        yield Line(f"Warning ({count(times, 'time')}): {warning}", "warning")
    yield _spending_line(result.spending)
    costs = result.spending.costs
    if result.stop:  # its message may already say what lacks a price
        costs.unpriced = [reason for reason in costs.unpriced if reason not in result.stop.message]
    yield from map(Line, cost_sentences(costs))
    if result.stop:
        yield Line(f"Stopped: {result.stop.message}", "bad" if result.exit_status else "warning")


def finding_lines(findings: Iterable[Finding]) -> Iterator[Line]:
    """Yield two lines for each finding: what was found, and its remedy."""
    tones: dict[str, Tone] = {"info": "plain", "warning": "warning", "critical": "bad"}
    for finding in findings:
        yield Line(f"{finding.code}: {finding.summary}", tones[finding.severity])
        yield Line(f"  {finding.remedy}")


def _spending_line(spending: Spending) -> Line:
    """Return the line that counts runs, model calls and tokens."""
    parts = [f"{spending.executed:,} executed"]
    parts[0] += f" ({spending.for_gain:,} to measure the gain)" if spending.for_gain else ""
    others = {"cached": spending.cached, "retried": spending.retried, "ungraded": spending.ungraded}
    parts += [f"{number:,} {name}" for name, number in others.items() if number]
    model = f"; {count(spending.calls, 'model call')}, {count(spending.tokens, 'token')}"
    return Line(f"Runs: {', '.join(parts)}{model if spending.calls else ''}")
