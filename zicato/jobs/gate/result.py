"""What the CI gate found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal

from zicato._util.text import name_some
from zicato.contract.board import Entry
from zicato.engine.results import ExitStatus, Result
from zicato.jobs.gate.examples import Outcomes
from zicato.running.record import RunRecord
from zicato.tournament.regression.comparison import Comparison

GateVerdict = Literal["better", "worse", "no_regression_shown", "unchanged", "undecided"]


@dataclass(frozen=True, kw_only=True)
class GateResult(Result):
    """The verdict on the working tree, and all that its reader should know about it."""

    ref: str
    commit: str
    is_sample: bool
    require_improvement: bool
    selected_entries: int
    board_entries: int
    contract_changes: Sequence[str]
    """How the change altered the board, the scoring or the graders, a sentence for each."""
    not_compared: Sequence[str]
    """Files that differ, but that both sides saw in the same state or not at all."""
    shared_settings: Sequence[str] = ()
    """A sentence for each setting that both sides had, though a reader may expect otherwise."""
    compared_elsewhere: Sequence[str] = ()
    """The changed files of submodules, and of the project's siblings in its repository."""
    ignored: Sequence[str] = ()
    """Files that differ, but that `ignore` lists on both sides."""
    reused_from: datetime | None = None
    """When the verdict was reached, if it comes from the cache of verdicts."""
    verdict: GateVerdict = "undecided"
    comparison: Comparison | None = None
    examples: Sequence[tuple[Entry, RunRecord]] = ()
    """A failing run of the head for each broken entry or, if a block has none, each that missed."""
    samples: Mapping[tuple[str, str], Sequence[RunRecord]] = field(default_factory=dict)
    """By side and entry: the first run that failed, and the first that passed."""
    outcomes: Outcomes = field(default_factory=dict)
    changed_files: Sequence[str] = ()
    diff: str = ""
    """The change to those of the files that are source, without any key."""

    @property
    def exit_status(self) -> ExitStatus:
        if self.stop:
            return super().exit_status
        is_harmless = self.verdict in ("unchanged", "no_regression_shown")
        passes = self.verdict == "better" or (is_harmless and not self.require_improvement)
        return ExitStatus.OK if passes else ExitStatus.BLOCKED

    @property
    def base(self) -> str:
        """The ref as it was given, with its commit if it is not one itself."""
        return self.ref if self.commit.startswith(self.ref) else f"{self.ref} ({self.commit[:8]})"

    @property
    def selection(self) -> str | None:
        """A sentence that says so, if only a part of the board was run."""
        if self.selected_entries == self.board_entries:
            return None
        share = f"{self.selected_entries} of the board's {self.board_entries} entries"
        return f"The selection has only {share}"

    @property
    def cautions(self) -> list[str]:
        """What a reviewer should check before trusting the verdict."""
        cautions = [*self.contract_changes, *self.shared_settings]
        if self.comparison:
            cautions += self.comparison.cautions
        if self.selection:
            cautions.append(self.selection)
        if self.not_compared:
            why = "untracked, or outside the project and not named by it"
            cautions.append(f"Not compared ({why}): {name_some(list(self.not_compared))}")
        return cautions

    def as_json(self) -> dict[str, Any]:
        found = self.comparison
        return {
            "mode": "gate",
            "pass_rate": found and found.pass_rate and found.pass_rate.as_json(),
            "verdict": self.verdict,
            "reused": self.reused_from is not None,
            "reused_from": self.reused_from and self.reused_from.isoformat(),
            "base": self.commit,
            "reasons": found.reasons if found else [],
            "broken_entries": found.broken_entries if found else [],
            "entries_fell": [move.entry for move in found.fell] if found else [],
            "entries_rose": [move.entry for move in found.rose] if found else [],
            "gain": found and asdict(found.gain),
            "contract_changes": list(self.contract_changes),
            "not_compared": list(self.not_compared),
            "selection": self.selection,
            **super().as_json(),
        }
