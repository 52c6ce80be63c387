"""The CI gate's result, for the terminal, for JSON and for a pull request."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from zicato._util import markdown
from zicato._util.markdown import escape
from zicato._util.text import count, name_some, one_line
from zicato.contract.board import Entry, is_node_id
from zicato.report import pass_rates
from zicato.report.runs import headline
from zicato.report.summary import Summary
from zicato.report.terminal import text
from zicato.report.terminal.text import Line
from zicato.running.record import RunRecord
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament.regression.comparison import Comparison, Move
from zicato.tournament.verdict import ENTRIES_RULE

EXAMPLES_SHOWN = 20
ENTRIES_NAMED = 10

_WORDS = {
    "no_regression_shown": "no regression shown against {}",
    "unchanged": "unchanged since {}",
    "undecided": "no verdict against {}",
}


@dataclass(kw_only=True)
class GateSummary(Summary):
    ref: str
    commit: str
    contract_changes: list[str]
    not_compared: list[str]
    is_sample: bool
    shared_settings: list[str] = field(default_factory=list)
    """A sentence for each setting that both sides had, though a reader may expect otherwise."""
    compared_elsewhere: list[str] = field(default_factory=list)
    """The changed files of submodules, and of the project's siblings in its repository."""
    selection: str = ""
    verdict: str = "undecided"
    comparison: Comparison | None = None
    examples: list[tuple[Entry, RunRecord]] = field(default_factory=list)
    """A failing run of the head for each broken entry or, if a block has none, each that missed."""
    samples: dict[tuple[str, ...], list[RunRecord]] = field(default_factory=dict)
    """By side and entry: the first run that failed, and the first that passed."""

    @property
    def base(self) -> str:
        return self.ref if self.commit.startswith(self.ref) else f"{self.ref} ({self.commit[:8]})"

    @property
    def headline(self) -> str:
        outcome = {0: "passed", 1: "blocked"}.get(self.exit_status, "stopped")
        if self.comparison and self.verdict not in _WORDS:
            found = _difference(self.comparison, self.base)
        else:
            found = _WORDS[self.verdict].format(self.base)
        if outcome == "blocked" and self.verdict != "worse":
            found += ", and an improvement is required"
        return f"{outcome}: {found}"

    @property
    def cautions(self) -> list[str]:
        cautions = [*self.contract_changes, *self.shared_settings]
        cautions += self.comparison.cautions if self.comparison else []
        if self.selection:
            cautions.append(self.selection)
        if self.not_compared:
            why = "untracked, or outside the project and not named by it"
            cautions.append(f"Not compared ({why}): {name_some(self.not_compared)}")
        return cautions

    @property
    def conclusions(self) -> list[str]:
        """The sentences that follow the pass rate: what it shows, and what decided."""
        if (result := self.comparison) is None:
            return []
        rate, is_worse = result.pass_rate, result.verdict == "worse"
        lines = [pass_rates.conclusion(rate, "the working tree", self.ref)] if rate else []
        if result.decided_by:
            lines.append(pass_rates.channel_line(result.decided_by, decided=True))
        lines += [f"Why: {reason}" for reason in result.reasons]
        if rate and is_worse and rate.change > FLOAT_TOLERANCE and not self.is_sample:
            by_entries = any(r.name == ENTRIES_RULE and not r.passed for r in result.rules)
            advice = f" {pass_rates.SAMPLE_ADVICE}" if by_entries else ""
            lines.append(f"It is blocked although its pass rate rose.{advice}")
        if rate and not is_worse and rate.shown == "worse":
            lines.append("That does not block it, since no rule of scoring.json failed.")
        if rate and not (is_worse and rate.shown):
            lines.append(pass_rates.resolution(rate))
        return lines

    @property
    def moved_entries(self) -> list[str]:
        """A line for the entries that fell, and one for those that rose."""
        if (result := self.comparison) is None:
            return []

        def named(move: Move) -> str:
            before, after = map(pass_rates.percent, (move.before, move.after))
            return f"{move.entry} ({before} -> {after})"

        return [
            f"{count(len(entries), 'entry', 'entries')} {verb}: "
            + name_some(list(map(named, entries)), ENTRIES_NAMED)
            for verb, entries in {"fell": result.fell, "rose": result.rose}.items()
            if entries
        ]

    @property
    def example_label(self) -> str:
        return "Broken" if self.comparison and self.comparison.broken_entries else "Missed"

    @property
    def facts(self) -> list[str]:
        if (result := self.comparison) is None:
            return []
        elsewhere = f"The comparison includes changes in {name_some(self.compared_elsewhere)}"
        return [
            *([pass_rates.change_line(result.pass_rate)] if result.pass_rate else []),
            *self.conclusions,
            *self.moved_entries,
            f"Gain (fall in loss), for these entries only: {text.interval(result.gain)}",
            f"Seen: loss {result.base.scalar:.3f} -> {result.head.scalar:.3f} "
            f"over {result.evidence}",
            *([elsewhere] if self.compared_elsewhere else []),
        ]

    def as_json(self) -> dict[str, Any]:
        result = self.comparison
        return {
            "mode": "gate",
            "pass_rate": result and result.pass_rate and result.pass_rate.as_json(),
            "verdict": self.verdict,
            "base": self.commit,
            "reasons": result.reasons if result else [],
            "broken_entries": result.broken_entries if result else [],
            "entries_fell": [move.entry for move in result.fell] if result else [],
            "entries_rose": [move.entry for move in result.rose] if result else [],
            "gain": result and asdict(result.gain),
            "contract_changes": self.contract_changes,
            "not_compared": self.not_compared,
            "selection": self.selection or None,
            **super().as_json(),
        }


def _difference(result: Comparison, base: str) -> str:
    """Say `better` or `worse` no more firmly than the interval for new tasks allows."""
    failed = [rule.name for rule in result.rules if not rule.passed]
    entries = name_some(result.broken_entries, 3)
    if result.pass_rate and result.pass_rate.shown == result.verdict:
        return f"{result.verdict} than {base}"
    if result.decided_by:
        return f"{result.verdict} than {base}, because of {pass_rates.cause(result.decided_by)}"
    if result.verdict == "better":
        return f"better than {base} on these entries"
    if failed == ["floors"]:
        return f"{entries} below min_pass_rate, in a comparison with {base}"
    if failed == [ENTRIES_RULE] and entries:
        return f"worse than {base} on {entries}, which broke"
    return f"probably worse than {base}" + (f", and {entries} broke" if entries else "")


def gate_lines(summary: GateSummary) -> Iterator[Line]:
    yield Line(f"Gate {summary.headline}", "bad" if summary.exit_status else "good")
    yield from (Line(f"CHECK: {caution}", "warning") for caution in summary.cautions)
    yield from map(Line, summary.facts)
    for entry, record in summary.examples[:EXAMPLES_SHOWN]:
        yield Line(f"{summary.example_label}: {entry.id}: {headline(entry, record)}")
    yield from text.closing_lines(summary)


def gate_markdown(summary: GateSummary, board: str) -> str:
    parts = [f"### zicato gate {escape(summary.headline)}"]
    if summary.cautions:
        quoted = "\n".join(f"> - {escape(caution, 2000)}" for caution in summary.cautions)
        parts.append(
            "> **Check what was measured.** Both sides ran the head's board, "
            f"scoring and graders.\n{quoted}"
        )
    facts = [*summary.facts, *(line.text for line in text.closing_lines(summary))]
    parts.append("\n".join(f"- {escape(fact, 2000)}" for fact in facts))
    if examples := summary.examples[:EXAMPLES_SHOWN]:
        rows = [
            (e.id, one_line(" / ".join(run.user_messages), 100), headline(e, run))
            for e, run in examples
        ]
        kind = "broken entry" if summary.example_label == "Broken" else "missed entry"
        parts.append(markdown.table([kind, "input", "on the head"], rows))
        if more := len(summary.examples) - len(examples):
            parts.append(f"And {more} more.")
        first = examples[0][0].id
        test = first if is_node_id(first) else f"{board}::{first}"
        parts.append(markdown.code_block(shlex.join(["pytest", test]), "sh"))
    return "\n\n".join(parts) + "\n"
