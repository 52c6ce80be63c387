"""What an eval or a comparison found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from zicato._util.text import count, last_line
from zicato.contract.board import Board
from zicato.engine.budget import Budget
from zicato.engine.options import Options
from zicato.engine.results import ExitStatus, Result
from zicato.engine.stops import Stop, StopCode
from zicato.jobs.eval.scores import Runs, VariantScore, count_runs, score_variants
from zicato.jobs.eval.store import ResultStore
from zicato.running.record import RunRecord
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament.evaluator import RunKey
from zicato.workspace.results import ResultHeader, StoredResult


@dataclass(frozen=True, kw_only=True)
class EvalResult(Result):
    """The scores of the variants. They are computed from the stored runs when first used."""

    store: ResultStore
    board: Board
    fail_under: float | None = None
    never_resumes: bool = False
    """Whether the command was told to start a new result, as it would again if it were repeated."""

    @classmethod
    def read(cls, stored: StoredResult) -> EvalResult:
        """Return a stored result. Its spending is that of the runs that it holds."""
        budget = Budget(Options())
        store = ResultStore(stored)
        for key in store.runs:
            budget.charge(store.record(key))
        stop = Stop(StopCode.UNFINISHED, "the command ended before every run was made and graded")
        return cls(
            spending=replace(budget.spending(), price_source=stored.header.price_source),
            stop=None if stored.header.is_finished else stop,
            store=store,
            board=stored.board(),
        )

    @property
    def header(self) -> ResultHeader:
        return self.store.stored.header

    @property
    def entries(self) -> list[str]:
        return self.store.stored.plan.entries

    @property
    def planned_runs(self) -> int:
        return len(self.entries) * len(self.header.variants) * self.header.replicates

    @property
    def is_complete(self) -> bool:
        """Whether every run has a score. If one has none, there is no pass rate."""
        return sum(run.is_scored for run in self.store.runs.values()) == self.planned_runs

    @cached_property
    def variants(self) -> Sequence[VariantScore]:
        if not self.is_complete:
            return [count_runs(name, runs) for name, runs in self._runs.items()]
        entries = [self.board.by_id[name] for name in self.entries]
        return score_variants(self._runs, entries, self.header.tolerance)

    @cached_property
    def disagreements(self) -> list[str]:
        """The entries on which the variants' scores differ, the largest difference first."""
        spreads = {}
        for entry in self.variants[0].entry_scores:
            scores = [variant.entry_scores[entry] for variant in self.variants]
            spreads[entry] = max(scores) - min(scores)
        differing = (entry for entry, spread in spreads.items() if spread > FLOAT_TOLERANCE)
        return sorted(differing, key=lambda entry: -spreads[entry])

    @cached_property
    def cautions(self) -> list[str]:
        """What a reader should know before trusting the figures, a sentence for each."""
        cautions = list(self.header.cautions)
        if self.is_complete:
            cautions += self._same_replies()
        for variant in self.variants:
            for status, runs in variant.not_completed.items():
                record = next(r for r in self.records(variant.name) if r.status == status)
                verb = "timed out" if status == "timeout" else "crashed"
                cautions.append(
                    f"{runs:,} of the {count(variant.runs, 'run')} of {variant.name} {verb}, which "
                    f"counts as failing. On {record.entry}: {last_line(record.error)}"
                )
        return cautions

    @property
    def below_minimum(self) -> list[str]:
        """The variants whose pass rate is below `fail_under`."""
        minimum = (self.fail_under or 0) - FLOAT_TOLERANCE
        return [v.name for v in self.variants if v.pass_rate and v.pass_rate.estimate < minimum]

    @property
    def exit_status(self) -> ExitStatus:
        if self.stop:
            return super().exit_status
        return ExitStatus.BLOCKED if self.below_minimum else ExitStatus.OK

    def keys(self, variant: str, entry: str) -> list[RunKey]:
        """Return the keys of the stored runs of one variant on one entry."""
        keys = (RunKey(variant, entry, number) for number in range(self.header.replicates))
        return [key for key in keys if key in self.store.runs]

    def records(self, variant: str, entries: Sequence[str] | None = None) -> Iterator[RunRecord]:
        """Yield a variant's runs on these entries, or on all, in the order of the board."""
        for entry in self.entries if entries is None else entries:
            yield from map(self.store.record, self.keys(variant, entry))

    def as_json(self) -> dict[str, Any]:
        header = self.header
        return {
            "mode": "eval",
            "id": header.id,
            "started_at": header.started_at,
            "regraded_from": header.regraded_from,
            "replicates": header.replicates,
            "variants": [variant.as_json() for variant in self.variants],
            "disagreements": self.disagreements,
            **super().as_json(),
        }

    @cached_property
    def _runs(self) -> dict[str, Runs]:
        """The summaries of the runs, by variant and entry."""
        return {
            variant: {
                entry: [self.store.runs[key] for key in self.keys(variant, entry)]
                for entry in self.entries
            }
            for variant in self.header.variants
        }

    def _same_replies(self) -> Iterator[str]:
        """Yield a caution for each variant that behaved exactly as an earlier one did."""
        first_with: dict[tuple[object, ...], str] = {}
        for name, runs in self._runs.items():
            every_run = (run for of_entry in runs.values() for run in of_entry)
            behaviour = tuple((r.replies_hash, r.usage.tokens, r.usage.usd) for r in every_run)
            first = first_with.setdefault(behaviour, name)
            if first != name and name not in self.header.identical:
                yield (
                    f"{name} and {first} were identical in every run: the same replies, at the "
                    "same cost. Check that the harness uses what differs between them"
                )
