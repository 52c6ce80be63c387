"""Fills a round's slots with new generations or, when it is resumed, with the stored ones."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, replace

from zicato.engine.evaluator import CachingEvaluator, Version
from zicato.engine.events import Listener
from zicato.jobs.evolve import events
from zicato.jobs.evolve.challengers import screen
from zicato.jobs.evolve.challengers.best_of_n import BestOfN, Fork
from zicato.jobs.evolve.challengers.candidates import UserCandidate
from zicato.jobs.evolve.challengers.memory import losing_children
from zicato.jobs.evolve.challengers.proposers import ProposerSetup
from zicato.jobs.evolve.challengers.requests import RequestBuilder
from zicato.jobs.evolve.challengers.validation import VETOED, require_new
from zicato.jobs.evolve.checks.admission import Admission
from zicato.jobs.evolve.hypotheses import unexplained
from zicato.jobs.evolve.record import RoundRecorder
from zicato.mutation.proposal import Patch, Refused
from zicato.proposing.recombine import unions
from zicato.proposing.request import Exhausted
from zicato.scoring.scalar import Losses, Scorer
from zicato.source.diff import changed_lines
from zicato.source.snapshot import Snapshot
from zicato.tournament.minimize.ranking import RelativeSpending
from zicato.tournament.paired.pairs import Pairs
from zicato.tournament.verdict import Rule, Verdict
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import ORIGIN, GenerationSummary, ScreenResult, Slot

SNAPSHOTS_IN_MEMORY = 256
"""More than the generations that any one round runs, so that none is read from disk twice."""


class EpochVersions:
    """Finds a version by name: a generation, the epoch's origin, or a proposal being screened."""

    def __init__(self, epoch: Epoch) -> None:
        def read(name: str) -> Snapshot:
            return epoch.origin() if name == ORIGIN else epoch.snapshot(name)

        self._stored: Callable[[str], Snapshot] = functools.lru_cache(SNAPSHOTS_IN_MEMORY)(read)
        self.screened: dict[str, Snapshot] = {}

    def __call__(self, name: str) -> Version:
        return Version(self.snapshot(name))

    def snapshot(self, name: str) -> Snapshot:
        return self.screened.get(name) or self._stored(name)


def already_tried(epoch: Epoch, generations: Sequence[GenerationSummary]) -> dict[str, str]:
    """Return, by digest, a name for each source that the epoch's closed rounds have tried."""
    oldest_last = reversed(generations[: epoch.config.generations])
    return dict.fromkeys(epoch.config.vetoed, VETOED) | {g.snapshot: g.id for g in oldest_last}


@dataclass(frozen=True, kw_only=True)
class ChallengerSetup:
    """What the rounds of one invocation share, to make their challengers."""

    epoch: Epoch
    versions: EpochVersions
    proposer: ProposerSetup
    requests: RequestBuilder
    admission: Admission
    scorer: Scorer
    listener: Listener
    candidates: Sequence[UserCandidate]
    tried: dict[str, str]
    """What `already_tried` returns. Each round adds to it."""

    @property
    def waiting_candidate(self) -> UserCandidate | None:
        """The next of the user's challengers that has not entered a round yet."""
        return next((c for c in self.candidates if c.snapshot.digest not in self.tried), None)

    @property
    def has_waiting_candidate(self) -> bool:
        return self.waiting_candidate is not None


class ChallengerFactory:
    """The `ChallengerSource` of one real round.

    A slot goes to a candidate of the user's, else to a recombination, and else to the proposer.
    """

    def __init__(
        self, setup: ChallengerSetup, recorder: RoundRecorder, evaluator: CachingEvaluator
    ) -> None:
        self.exhausted = ""
        """Why the proposer has nothing left to try, once it has said so."""
        self._setup = setup
        self._snapshot = setup.versions.snapshot
        self._recorder = recorder
        self._evaluator = evaluator
        self._round = recorder.record
        self._champion = recorder.record.champion_before
        self._next_slot = 0
        self._forks = 0
        self._admissions: dict[str, list[Rule]] = {}
        self._complexities = {self._champion: 0}

    def fork(self, parent: str, count: int) -> list[str]:
        setup = self._setup
        slots = self._round.slots
        fork = self._forks
        self._forks += 1
        admitted = []
        # What the proposer is told is fixed now, so that a resumed round tells it the same.
        new_slots = self._new_slots(
            parent, fork, self._next_slot + count, dict(setup.tried), list(self._admissions)
        )
        with contextlib.closing(new_slots):
            for _ in range(count):
                if self._next_slot == len(slots) and next(new_slots, None) is None:
                    break
                slot = slots[self._next_slot]
                if slot.fork > fork:  # the proposer was exhausted here, before an interruption
                    break
                self._next_slot += 1
                setup.tried.update(dict.fromkeys(slot.vetoed, VETOED))
                if slot.generation and self._admit(slot.generation):
                    admitted.append(slot.generation)
        return admitted

    def screen_runs(self) -> int:
        return sum(slot.screen_runs for slot in self._round.slots[: self._next_slot])

    def placebo(self) -> str:
        return self._recorder.add_placebo(self._snapshot(self._champion))

    def complexity(self, generation: str) -> int:
        """Return the changed lines plus the patches that lead from the champion to a generation."""
        if generation not in self._complexities:
            patches = 0
            name = generation
            while name != self._champion:
                experiment = self._setup.epoch.experiment(name)
                patches += len(experiment.patches)
                name = experiment.parent_generation_id or self._champion
            lines = changed_lines(self._snapshot(self._champion), self._snapshot(generation))
            self._complexities[generation] = lines + patches
        return self._complexities[generation]

    def admission_rules(self) -> Mapping[str, Sequence[Rule]]:
        return {c.id: self._admissions.get(c.id, []) for c in self._round.challengers}

    def integrity_rules(self, train: Pairs, verdict: Verdict) -> Sequence[Rule]:
        return self._setup.admission.before_promotion(train, verdict)

    def _admit(self, generation: str) -> bool:
        """Announce a challenger, and return whether it passes the rules for being run."""
        setup = self._setup
        experiment = setup.epoch.experiment(generation)
        assert experiment.hypothesis is not None
        assert experiment.parent_generation_id is not None
        setup.tried.setdefault(experiment.snapshot, generation)
        entered = events.ChallengerEntered(
            id=generation,
            parent=experiment.parent_generation_id,
            idea=experiment.hypothesis.core_idea,
        )
        setup.listener(entered)
        rules = setup.admission.before_first_run(generation, self.complexity)
        self._admissions[generation] = rules
        return all(rule.passed for rule in rules)

    def _new_slots(
        self, parent: str, fork: int, end: int, tried: Mapping[str, str], pending: Sequence[str]
    ) -> Generator[Slot, None, None]:
        """Store and yield new slots, until there are `end` or the proposer is exhausted."""
        setup = self._setup
        while name := self._users_candidate(parent) or self._recombination(parent):
            slot = Slot(parent=parent, fork=fork, generation=name)
            self._recorder.add_slot(slot)
            yield slot
        wanted = range(len(self._round.slots), end)
        spec = setup.proposer.spec
        best_of_n = BestOfN(setup.proposer, setup.epoch, self._fork(parent, fork, tried, pending))
        if spec.capabilities.is_slow:
            setup.listener(events.ProposalsRequested(proposer=spec.name, slots=len(wanted)))
        with best_of_n.proposing(wanted):
            if not spec.capabilities.is_free:
                self._evaluator.run_needed()
            for index in wanted:
                try:
                    samples, chosen = best_of_n.pick(index, setup.tried)
                except Exhausted as reason:
                    self.exhausted = str(reason)
                    return
                slot = Slot.of(samples, parent, fork)
                if chosen:
                    slot.generation = self._recorder.add_challenger(
                        parent,
                        chosen.snapshot,
                        chosen.proposal.hypothesis,
                        patches=chosen.proposal.patches,
                        samples=samples,
                    )
                else:
                    setup.epoch.save_slot_samples(self._round.round_index, index, samples)
                problem = samples.critic_problem
                setup.listener(events.SlotAnswered(index=index, slot=slot, critic_problem=problem))
                self._recorder.add_slot(slot)
                yield slot

    def _users_candidate(self, parent: str) -> str | None:
        """Store the next waiting candidate as a challenger, and return its name."""
        if (candidate := self._setup.waiting_candidate) is None:
            return None
        hypothesis = unexplained(candidate.idea)
        return self._recorder.add_challenger(parent, candidate.snapshot, hypothesis, entered=True)

    def _recombination(self, parent: str) -> str | None:
        """Store the union of two earlier challengers, if this is the round's first slot."""
        setup = self._setup
        if not setup.proposer.quality.recombine or self._round.slots or parent != self._champion:
            return None
        children = list(losing_children(setup.epoch, parent, self._champion_scores()))
        for sources, union in unions(children):
            with contextlib.suppress(Refused):
                child = setup.proposer.validator.child(self._snapshot(parent), union.patches)
                require_new(child, setup.tried)
                return self._recorder.add_challenger(
                    parent, child, union.hypothesis, patches=union.patches, recombines=sources
                )
        return None

    def _fork(
        self, parent: str, fork: int, tried: Mapping[str, str], pending: Sequence[str]
    ) -> Fork:
        """Return what the proposer is given for children of `parent`, and how they are screened."""
        setup = self._setup
        index = self._round.round_index
        snapshot = self._snapshot(parent)

        def is_new(patches: Sequence[Patch]) -> bool:
            try:
                return setup.proposer.validator.child(snapshot, patches).digest not in setup.tried
            except Refused:
                return False

        selected = self._evaluator.selection_runs
        given = setup.requests.build(parent, snapshot, selected, index, pending)
        if setup.proposer.spec.capabilities.is_free:
            given = replace(given, is_new=is_new)
        size = setup.proposer.quality.screen_entries
        passed = [e for e, score in self._champion_scores().items() if score > 0] if size else []
        entries = screen.choose_entries(passed, size, index + fork)
        return Fork(
            parent=snapshot,
            given=given,
            seed=self._round.seed,
            tried=tried,
            screen=functools.partial(self._screen, entries) if entries else None,
        )

    def _champion_runs(self) -> Losses:
        """Return the champion's run of each train entry, with which the round began."""
        keys = list(self._evaluator.selection_runs[self._champion].values())
        return {key.entry: [loss] for key, loss in self._evaluator.run(keys).items()}

    def _champion_scores(self) -> dict[str, float]:
        runs = self._champion_runs()
        return {entry: loss.score for entry, (loss,) in runs.items() if loss.score is not None}

    def _screen(self, entries: Sequence[str], proposals: Sequence[Snapshot]) -> list[ScreenResult]:
        named = {screen.name_of(snapshot): snapshot for snapshot in proposals}
        self._setup.versions.screened = named
        return screen.run(self._evaluator, self._screen_rank, list(named), entries)

    def _screen_rank(self, losses: Losses) -> float:
        scorer = self._setup.scorer
        if not scorer.scoring.minimize:
            return scorer.score(losses).scalar
        champion = self._champion_runs()
        return RelativeSpending(scorer, champion, baseline=champion)(losses)
