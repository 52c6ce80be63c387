"""Puts the result of `zicato judge check` into words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from zicato._util.text import count, one_line
from zicato.report.terminal.text import Line
from zicato.stats.agreement import Agreement
from zicato.stats.intervals import Interval

_DISAGREEMENTS_SHOWN = 10
_GOOD_KAPPA = 0.6
"""Landis and Koch (1977) call agreement above this "substantial"."""


def disagreement_lines(file: str, rows: Sequence[Mapping[str, Any]], width: int) -> Iterator[Line]:
    """Yield the first replies on which the grader and the labels differ."""
    for row in rows[:_DISAGREEMENTS_SHOWN]:
        yours, theirs = ("passed", "failed") if row["label"] else ("failed", "passed")
        yield Line(f"{file}:{row['line']}: you {yours} this reply, and the grader {theirs} it")
        for key in ("input", "output", "reason"):
            yield Line(f"  {key + ':':<8}{one_line(row[key], max(2 * width - 12, 40))}")
    if (more := len(rows) - _DISAGREEMENTS_SHOWN) > 0:
        yield Line(f"... and {count(more, 'more disagreement')}, which --json lists.")
    if rows:
        yield Line()


def agreement_lines(found: Agreement, labels: Sequence[bool]) -> Iterator[Line]:
    """Yield the measures, and what they say about the grader."""
    good, bad = sum(labels), len(labels) - sum(labels)
    yield Line(f"The grader agrees with {_share(found.agreement, len(labels), 'labels')}.")
    if found.false_pass:
        yield Line(f"It passes {_share(found.false_pass, bad, 'replies that you failed')}.")
    if found.false_fail:
        yield Line(f"It fails {_share(found.false_fail, good, 'replies that you passed')}.")
    if not (kappa := found.kappa):
        kind = "bad" if good else "good"
        yield Line(f"No verdict: all your labels are the same. Add some {kind} replies.", "warning")
        return
    yield Line(
        f"Cohen's kappa is {kappa.estimate:.2f} ({kappa.low:.2f} to {kappa.high:.2f}), where 0 is "
        "chance and 1 is perfect. The ranges are 95% intervals."
    )
    if kappa.low >= _GOOD_KAPPA:
        yield Line(f"The grader follows your labels well: kappa is above {_GOOD_KAPPA}.", "good")
    elif kappa.high < _GOOD_KAPPA:
        yield Line(
            f"The grader does not follow your labels well: kappa is below {_GOOD_KAPPA}. Read its "
            "reasons, and reword the rule or use a stronger model.",
            "bad",
        )
    else:
        yield Line(
            f"No verdict: kappa may be above or below {_GOOD_KAPPA}, which counts as good. Label "
            "more replies.",
            "warning",
        )


def _share(rate: Interval, total: int, things: str) -> str:
    part = f"{round(rate.estimate * total):,} of the {total:,} {things}"
    return f"{part}: {rate.estimate:.0%} ({rate.low:.0%} to {rate.high:.0%})"
