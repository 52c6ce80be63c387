"""The CI gate's result, for the terminal, for JSON and for a pull request."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from zicato.contract.board import Entry, is_node_id
from zicato.report import markdown, text
from zicato.report.markdown import escape
from zicato.report.runs import headline
from zicato.report.summary import Summary
from zicato.report.text import Line
from zicato.running.record import RunRecord
from zicato.text import name_some, one_line
from zicato.tournament.comparison import Comparison

EXAMPLES_SHOWN = 20

_WORDS = {
    "better": "better than {}",
    "worse": "worse than {}",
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
    selection: str = ""
    verdict: str = "undecided"
    comparison: Comparison | None = None
    examples: list[tuple[Entry, RunRecord]] = field(default_factory=list)
    """A failing run of the head for each broken entry."""
    samples: dict[tuple[str, ...], list[RunRecord]] = field(default_factory=dict)
    """By side and entry: the first run that failed, and the first that passed."""

    @property
    def base(self) -> str:
        return self.ref if self.commit.startswith(self.ref) else f"{self.ref} ({self.commit[:8]})"

    @property
    def headline(self) -> str:
        outcome = {0: "passed", 1: "blocked"}.get(self.exit_status, "stopped")
        found = _WORDS[self.verdict].format(self.base)
        if outcome == "blocked" and self.verdict != "worse":
            found += ", and an improvement is required"
        return f"{outcome}: {found}"

    @property
    def cautions(self) -> list[str]:
        cautions = list(self.contract_changes)
        if self.selection:
            cautions.append(self.selection)
        if self.not_compared:
            why = "outside the project, untracked or a submodule"
            cautions.append(f"Not compared ({why}): {name_some(self.not_compared)}")
        return cautions

    @property
    def facts(self) -> list[str]:
        if (result := self.comparison) is None:
            return []
        reasons = [f"Why: {reason}" for reason in result.reasons]
        return [
            *reasons,
            f"Gain (fall in loss): {text.interval(result.gain)}",
            f"Seen: {result.evidence}",
        ]

    def as_json(self) -> dict[str, Any]:
        result = self.comparison
        return {
            "mode": "gate",
            "verdict": self.verdict,
            "base": self.commit,
            "reasons": result.reasons if result else [],
            "broken_entries": result.broken_entries if result else [],
            "gain": result and asdict(result.gain),
            "contract_changes": self.contract_changes,
            "not_compared": self.not_compared,
            "selection": self.selection or None,
            **super().as_json(),
        }


def gate_lines(summary: GateSummary) -> Iterator[Line]:
    yield Line(f"Gate {summary.headline}", "bad" if summary.exit_status else "good")
    yield from (Line(f"CHECK: {caution}", "warning") for caution in summary.cautions)
    yield from map(Line, summary.facts)
    for entry, record in summary.examples[:EXAMPLES_SHOWN]:
        yield Line(f"Broken: {entry.id}: {headline(entry, record)}")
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
    parts.append("\n".join(f"- {escape(fact)}" for fact in facts))
    if examples := summary.examples[:EXAMPLES_SHOWN]:
        rows = [
            (e.id, one_line(" / ".join(run.user_messages), 100), headline(e, run))
            for e, run in examples
        ]
        parts.append(markdown.table(["broken entry", "input", "on the head"], rows))
        if more := len(summary.examples) - len(examples):
            parts.append(f"And {more} more.")
        first = examples[0][0].id
        test = first if is_node_id(first) else f"{board}::{first}"
        parts.append(markdown.code_block(shlex.join(["pytest", test]), "sh"))
    return "\n\n".join(parts) + "\n"
