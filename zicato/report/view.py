"""The one view of a workspace, which the terminal, the JSON, the pages and MCP all read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache, cached_property, lru_cache
from typing import Any

from zicato.errors import ConfigError, suggest
from zicato.running.billing import Costs
from zicato.running.record import RunRecord
from zicato.source.diff import unified_diff
from zicato.tournament.evaluator import RunKey
from zicato.tournament.gain import Gain, Improvement, chained
from zicato.workspace.epoch import Epoch
from zicato.workspace.finding import Finding
from zicato.workspace.health import findings
from zicato.workspace.records import BASELINE, GenerationSummary, Invocation, Round
from zicato.workspace.runs import UNSTORED_FIELDS
from zicato.workspace.store import Workspace

LATEST_ROUNDS = 10
"""How many rounds `zicato status` shows. They fit on a screen."""
NO_EPOCH: dict[str, Any] = {"epoch": None, "champion": None, "rounds": []}


class EpochView:
    """Reads each record when it is first asked for, and then keeps it."""

    def __init__(self, workspace: Workspace, epoch: Epoch) -> None:
        self.workspace = workspace
        self.epoch = epoch
        self.config = epoch.config
        self.scores = cache(epoch.scores)
        self.experiment = cache(epoch.experiment)
        self._snapshot = lru_cache(8)(epoch.snapshot)

    @classmethod
    def of(cls, workspace: Workspace, name: str | None = None) -> EpochView:
        """Return the view of the named epoch, or of the current one."""
        return cls(workspace, workspace.epoch(name) if name else workspace.require_current())

    @cached_property
    def generations(self) -> list[GenerationSummary]:
        return self.workspace.generations(self.epoch)

    @cached_property
    def champions(self) -> list[str]:
        return [BASELINE, *(known.id for known in self.generations if known.decision == "promoted")]

    @cached_property
    def latest_rounds(self) -> list[Round]:
        return self.epoch.rounds(last=LATEST_ROUNDS)

    @cached_property
    def invocations(self) -> list[Invocation]:
        return self.epoch.invocations()

    @cached_property
    def findings(self) -> list[Finding]:
        return findings(self.epoch, self.generations)

    @property
    def open_round(self) -> int | None:
        index = self.config.rounds
        return index if any(record.round_index == index for record in self.latest_rounds) else None

    @property
    def gains(self) -> list[Invocation]:
        """The invocations that measured a gain, the latest first."""
        return [invocation for invocation in reversed(self.invocations) if invocation.gain]

    @property
    def improvement(self) -> Improvement | None:
        """The latest measurement of the champion against the user's source."""
        measured = (invocation.improvement for invocation in reversed(self.invocations))
        return next((x for x in measured if x and x.champion == self.config.champion), None)

    @property
    def overall_gain(self) -> tuple[str, str, Gain] | None:
        """The first champion, the last, and the total of the unbroken chain of gains between."""
        steps = self.gains[:1]
        for earlier in self.gains[1:]:
            if earlier.champion == steps[-1].first_champion:
                steps.append(earlier)
        if not steps:
            return None
        total = chained([step.gain for step in steps if step.gain], self.epoch.scoring.pass_weight)
        return steps[-1].first_champion, steps[0].champion, total

    @property
    def spent(self) -> Counter[str]:
        """The runs, calls and tokens of all the epoch's invocations."""
        total: Counter[str] = Counter()
        for invocation in self.invocations:
            total.update(invocation.model_dump(include={"runs", "cached", "calls", "tokens"}))
        return total

    @property
    def costs(self) -> Costs:
        """What the epoch's invocations cost, apart from those that were stored without prices."""
        return Costs.total(past.costs for past in self.invocations if past.costs)

    @property
    def unpriced_invocations(self) -> int:
        """How many invocations made model calls, and were stored without prices."""
        return sum(1 for past in self.invocations if past.calls and past.costs is None)

    def diff(self, before: str, after: str) -> str:
        return unified_diff(self._snapshot(before), self._snapshot(after)).decode(errors="replace")

    def runs(self, entry: str, generations: Sequence[str] = ()) -> list[RunRecord]:
        """Return an entry's stored runs with their events, of all generations or of the named."""
        if entry not in (known := self.epoch.board.by_id):
            raise ConfigError(
                f'epoch "{self.config.id}" has no entry "{entry}". {suggest(entry, known)}'
            )
        names = [self.experiment(name).generation_id for name in generations]
        records = [
            record
            for name in names or [known.id for known in self.generations]
            for record in self.epoch.runs.of(name, entry)
        ]
        for record in records:
            record.events = self.epoch.runs.events(
                RunKey(record.generation, entry, record.replicate)
            )
        return records

    def status_json(self) -> dict[str, Any]:
        """Return the JSON of `zicato status`."""
        config = self.config
        scores = self.scores(config.champion)
        return {
            "epoch": config.id,
            "closed": config.closed_at is not None,
            "goal": config.goal,
            "contract_hash": config.contract_hash,
            "champion": config.champion,
            "champion_scalar": scores and scores.train.scalar,
            "rounds_played": config.rounds,
            "open_round": self.open_round,
            "holdout": config.holdout,
            "holdout_queries": config.holdout_queries,
            "rounds": [record.as_json() for record in self.latest_rounds],
        }

    def health_json(self) -> dict[str, Any]:
        return {"epoch": self.config.id, "findings": [asdict(found) for found in self.findings]}

    def generation_json(self, generation: str) -> dict[str, Any]:
        """Return a generation's experiment, its scores, and its diff against its parent."""
        experiment = self.experiment(generation)
        scores = self.scores(generation)
        return {
            **experiment.model_dump(mode="json"),
            "scores": scores and scores.model_dump(mode="json"),
            "diff": self.diff(experiment.parent_generation_id or generation, generation),
        }


def runs_json(entry: str, records: Sequence[RunRecord]) -> dict[str, Any]:
    """Return an entry's runs for `zicato show`, without the fields that are not public."""
    hidden = [*UNSTORED_FIELDS, "entry", "purpose", "batch", "import_ms", "lost_from_calls"]
    private: Any = dict.fromkeys(hidden, True) | {"checks": {"__all__": {"is_source"}}}
    return {"entry_id": entry, "runs": [record.model_dump(exclude=private) for record in records]}
