"""Fills slots with stored generations, or replays an open round's."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import Any

from zicato._util.text import count, last_line, one_line
from zicato.engine.evaluator import CachingEvaluator
from zicato.engine.events import Listener
from zicato.jobs.evolve.challengers import screen
from zicato.jobs.evolve.challengers.best_of_n import BestOfN, Call, ProposerSetup
from zicato.jobs.evolve.challengers.candidates import UserCandidate
from zicato.jobs.evolve.challengers.memory import losing_children
from zicato.jobs.evolve.challengers.requests import RequestBuilder
from zicato.jobs.evolve.challengers.validation import VETOED, require_new
from zicato.jobs.evolve.checks.admission import Admission
from zicato.mutation.proposal import Hypothesis, Patch, Refused
from zicato.proposing.recombine import unions
from zicato.proposing.request import Exhausted
from zicato.report.terminal.text import Line
from zicato.scoring.scalar import Scorer
from zicato.source.diff import changed_lines
from zicato.source.snapshot import Snapshot
from zicato.tournament.verdict import Rule
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import (
    ORIGIN,
    Challenger,
    Experiment,
    GenerationSummary,
    Round,
    ScreenResult,
    Slot,
    SlotSamples,
)


def _unargued(idea: str) -> Hypothesis:
    return Hypothesis(core_idea=idea, modulating=[], why="", expected_pass_rate_delta="")


_PLACEBO = _unargued("placebo: the champion, unchanged")


class Snapshots:
    """By name: the epoch's origin and generations, and the candidates that are being screened."""

    def __init__(self, epoch: Epoch) -> None:
        def read(name: str) -> Snapshot:
            return epoch.origin() if name == ORIGIN else epoch.snapshot(name)

        self._stored: Callable[[str], Snapshot] = functools.lru_cache(256)(read)
        self.screened: dict[str, Snapshot] = {}

    def __call__(self, name: str) -> Snapshot:
        return self.screened.get(name) or self._stored(name)


class ChallengerFactory:
    def __init__(
        self,
        epoch: Epoch,
        known: Sequence[GenerationSummary],
        snapshots: Snapshots,
        staff: ProposerSetup,
        briefer: RequestBuilder,
        admission: Admission,
        scorer: Scorer,
        listener: Listener,
    ) -> None:
        self._epoch, self._snapshot, self._staff, self._briefer = epoch, snapshots, staff, briefer
        self._admission, self._scorer, self._listener = admission, scorer, listener
        self._tried = dict.fromkeys(epoch.config.vetoed, VETOED)
        self._tried |= {k.snapshot: k.id for k in reversed(known[: epoch.config.generations])}
        self.exhausted = ""
        self.entrants: Sequence[UserCandidate] = ()

    @property
    def has_entrants(self) -> bool:
        """Whether a challenger of the user's is still waiting for its duel."""
        return any(entrant.snapshot.digest not in self._tried for entrant in self.entrants)

    def begin(self, record: Round, bench: CachingEvaluator) -> None:
        self._round, self._bench, self._next_slot, self._fork = record, bench, 0, -1
        self.admissions: dict[str, list[Rule]] = {}
        """The rules that each challenger met, or failed, before any run."""
        self._complexities = {record.champion_before: 0}

    def fork(self, parent: str, count: int) -> list[str]:
        born, slots, self._fork = [], self._round.slots, self._fork + 1
        with contextlib.closing(self._new_slots(parent, self._next_slot + count)) as new_slots:
            self._earlier = dict(self._tried), list(self.admissions)
            for _ in range(count):
                if self._next_slot == len(slots) and next(new_slots, None) is None:
                    break
                slot = slots[self._next_slot]
                if slot.fork > self._fork:  # the proposer ran dry here, before an interruption
                    break
                self._next_slot += 1
                self._tried |= dict.fromkeys(slot.vetoed, VETOED)
                if slot.generation and self._admit(slot.generation):
                    born.append(slot.generation)
        return born

    def screen_runs(self) -> int:
        return sum(slot.screen_runs for slot in self._round.slots[: self._next_slot])

    def placebo(self) -> str:
        record = self._round
        if record.placebo is None:
            champion = record.champion_before
            name = self._store(champion, self._snapshot(champion), _PLACEBO, placebo=True)
            record.placebo = Challenger(id=name, decision="pending", idea=_PLACEBO.core_idea)
            self._epoch.save_round(record)
        return record.placebo.id

    def complexity(self, generation: str) -> int:
        if generation not in self._complexities:
            champion, patches, name = self._round.champion_before, 0, generation
            while name != champion:
                experiment = self._epoch.experiment(name)
                patches += len(experiment.patches)
                name = experiment.parent_generation_id or champion
            lines = changed_lines(self._snapshot(champion), self._snapshot(generation))
            self._complexities[generation] = lines + patches
        return self._complexities[generation]

    def _admit(self, generation: str) -> bool:
        experiment = self._epoch.experiment(generation)
        self._tried.setdefault(experiment.snapshot, generation)
        assert experiment.hypothesis is not None
        idea = one_line(experiment.hypothesis.core_idea, 120)
        self._listener(Line(f"{generation} from {experiment.parent_generation_id}: {idea}"))
        rules = self.admissions[generation] = self._admission.rules(generation, self.complexity)
        return all(rule.passed for rule in rules)

    def _new_slots(self, parent: str, end: int) -> Generator[Slot, None, None]:
        """Each is stored before it is yielded. They end early if the proposer runs dry."""
        slots = self._round.slots
        while name := self._entrant(parent) or self._union(parent):
            yield self._close(Slot(parent=parent, fork=self._fork, generation=name))
        wanted = range(len(slots), end)
        casting = BestOfN(self._staff, self._epoch, self._call(parent))
        if self._staff.spec.kind not in ("search", "function"):
            who = one_line(self._staff.spec.name, 60)
            self._listener(Line(f"asking {who} for {count(len(wanted), 'proposal')}"))
        with casting.proposing(wanted):
            for index in wanted:
                try:
                    slate, chosen = casting.pick(index, self._tried)
                except Exhausted as dry:
                    self.exhausted = str(dry)
                    return
                slot = Slot.of(slate, parent, self._fork)
                if chosen:
                    hypothesis, patches = chosen.proposal.hypothesis, chosen.proposal.patches
                    slot.generation = self._store(
                        parent, chosen.snapshot, hypothesis, patches, slate
                    )
                else:
                    self._epoch.save_slate(self._round.round_index, index, slate)
                self._report(index, slot, slate)
                yield self._close(slot)

    def _close(self, slot: Slot) -> Slot:
        self._round.slots.append(slot)
        self._epoch.save_round(self._round)
        if slot.generation:  # whose folder has the slate now
            self._epoch.drop_slate(self._round.round_index, len(self._round.slots) - 1)
        return slot

    def _report(self, index: int, slot: Slot, slate: SlotSamples) -> None:
        if slot.vetoed:
            note = f"the screen vetoed {count(len(slot.vetoed), 'candidate')}"
            self._listener(Line(f"slot {index}: {note}", "warning"))
        if slate.critic_problem:
            note = f"the critic failed, so the first was taken: {last_line(slate.critic_problem)}"
            self._listener(Line(f"slot {index}: {note}", "warning"))
        if slot.generation is None:
            self._listener(Line(f"slot {index} is skipped: {slot.refusals[-1]}", "warning"))

    def _entrant(self, parent: str) -> str | None:
        for entrant in self.entrants:
            if entrant.snapshot.digest not in self._tried:
                return self._store(parent, entrant.snapshot, _unargued(entrant.idea), entered=True)
        return None

    def _union(self, parent: str) -> str | None:
        """At most one a round, in its first slot."""
        champion, vetter = self._round.champion_before, self._staff.vetter
        if not self._staff.quality.recombine or self._round.slots or parent != champion:
            return None
        for sources, union in unions(list(losing_children(self._epoch, champion, self._opening()))):
            with contextlib.suppress(Refused):
                child = require_new(
                    vetter.child(self._snapshot(parent), union.patches), self._tried
                )
                return self._store(
                    parent, child, union.hypothesis, union.patches, recombines=sources
                )
        return None

    def _call(self, parent: str) -> Call:
        record, snapshot = self._round, self._snapshot(parent)
        tried, pending = self._earlier
        units = self._bench.selection_runs.get(parent, {}).values()

        def is_new(patches: Sequence[Patch]) -> bool:
            try:
                return self._staff.vetter.child(snapshot, patches).digest not in self._tried
            except Refused:
                return False

        briefing = self._briefer.brief(snapshot, units, record.round_index, pending)
        if self._staff.spec.kind == "search":
            briefing = replace(briefing, is_new=is_new)
        size = self._staff.quality.screen_entries
        passed = [entry for entry, score in self._opening().items() if score > 0] if size else []
        panel = screen.panel(passed, size, record.round_index + self._fork)
        try_out = functools.partial(self._try_out, panel) if panel else None
        return Call(snapshot, briefing, record.seed, tried, try_out)

    def _opening(self) -> dict[str, float]:
        """The champion's score on each train entry, from the runs that began the round."""
        units = list(self._bench.selection_runs[self._round.champion_before].values())
        losses = self._bench.run(units).items()
        return {unit.entry: loss.score for unit, loss in losses if loss.score is not None}

    def _try_out(self, panel: Sequence[str], candidates: Sequence[Snapshot]) -> list[ScreenResult]:
        named = self._snapshot.screened = {screen.screen_name(c.digest): c for c in candidates}
        return list(screen.try_out(self._bench, self._scorer, list(named), panel).values())

    def _store(
        self,
        parent: str,
        snapshot: Snapshot,
        hypothesis: Hypothesis,
        patches: Sequence[Patch] = (),
        slate: SlotSamples | None = None,
        **origin: Any,
    ) -> str:
        record = self._round
        name = f"v{self._epoch.config.generations + len(record.challengers) + bool(record.placebo)}"
        experiment = Experiment(
            generation_id=name,
            parent_generation_id=parent,
            round_index=record.round_index,
            snapshot=snapshot.digest,
            hypothesis=hypothesis,
            patches=list(patches),
            **origin,
        )
        self._epoch.add_generation(experiment, snapshot, slate if slate and slate.tells else None)
        if not experiment.placebo:
            idea = one_line(hypothesis.core_idea)
            record.challengers.append(Challenger(id=name, decision="pending", idea=idea))
        return name
