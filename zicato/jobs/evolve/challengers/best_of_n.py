"""Fills slots with proposals: asks for several at once, screens them, and chooses one per slot."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

from zicato._util.text import count
from zicato.jobs.evolve.challengers.proposers import ProposerSetup
from zicato.jobs.evolve.challengers.sampling import Sampler
from zicato.jobs.evolve.challengers.validation import require_new
from zicato.mutation.proposal import Proposal, Refused
from zicato.proposing import critic
from zicato.proposing.request import ProposerInput
from zicato.source.diff import changed_lines, unified_diff
from zicato.source.snapshot import Snapshot
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import Attempt, ScreenResult, SlotSamples

CALLS_AT_ONCE = 8
"""Enough to ask for a usual round's proposals together, and few enough for a rate limit."""
_STORED_CRITIC_ERROR = 1_000
"""The characters from the end of the critic's error, where a traceback names the cause."""


class Candidate(NamedTuple):
    """A valid proposal, and the source that it gives."""

    sample: int
    proposal: Proposal
    snapshot: Snapshot


@dataclass(frozen=True, kw_only=True)
class Fork:
    """One request of a structure for children of one parent."""

    parent: Snapshot
    given: ProposerInput
    seed: int
    tried: Mapping[str, str]
    """What was tried before this fork. Its slots must not depend on which of them is quicker."""
    screen: Callable[[Sequence[Snapshot]], Sequence[ScreenResult]] | None


class BestOfN:
    """Asks for proposals on threads, but decides slot by slot, so that timing changes nothing."""

    def __init__(self, setup: ProposerSetup, epoch: Epoch, fork: Fork) -> None:
        self._setup = setup
        self._epoch = epoch
        self._fork = fork
        self._samples_per_slot = setup.spec.samples(setup.quality)
        self._threads = ThreadPoolExecutor(CALLS_AT_ONCE, "zicato-proposer")
        self._started: dict[int, tuple[Sampler, list[Callable[[], None]]]] = {}

    @contextlib.contextmanager
    def proposing(self, slots: Sequence[int]) -> Iterator[None]:
        """Start asking for the proposals of all these slots. `pick` works inside the block."""
        try:
            for slot in slots:
                self._start(self._sampler(slot))
            yield
        except Exception:
            self._setup.caller.abandoned.set()  # calls in flight are paid for, so they may finish
            raise
        finally:
            self._threads.shutdown(cancel_futures=True)

    def pick(self, slot: int, tried: Mapping[str, str]) -> tuple[SlotSamples, Candidate | None]:
        """Wait for a slot's proposals, and return them with the best one. Raises `Exhausted`.

        Slots must be picked in order, each with what has been `tried` by then.
        """
        while True:
            sampler, waits = self._started[slot]
            samples = sampler.samples
            for wait in waits:
                wait()
            if survivors := self._screen(samples, self._distinct(samples, tried)):
                chosen = self._choose(sampler, survivors)
                samples.chosen = chosen.sample
                return samples, chosen
            if not any(map(sampler.can_go_on, range(self._samples_per_slot))):
                return samples, None
            sampler.store(samples)
            self._start(sampler)

    def _sampler(self, slot: int) -> Sampler:
        """Return a slot's sampler, with the replies that an interrupted round has stored."""
        setup = self._setup
        fork = self._fork
        index = fork.given.request.round_index
        is_stored = not setup.spec.capabilities.is_free

        def accept(reply: object) -> Proposal:
            proposal = setup.validator.proposal(fork.parent, reply)
            require_new(setup.validator.child(fork.parent, proposal.patches), fork.tried)
            return proposal

        def store(samples: SlotSamples) -> None:
            if is_stored:
                self._epoch.save_slot_samples(index, slot, samples)

        stored = self._epoch.slot_samples(index, slot) if is_stored else None
        return Sampler(
            samples=stored or SlotSamples(samples=[[] for _ in range(self._samples_per_slot)]),
            given=replace(fork.given, request=replace(fork.given.request, slot=slot)),
            seed=fork.seed,
            proposer=setup.proposer,
            caller=setup.caller,
            accept=accept,
            store=store,
            steers=self._samples_per_slot > 1,
        )

    def _start(self, sampler: Sampler) -> None:
        waits: list[Callable[[], None]] = [
            functools.partial(sampler.fill, sample) for sample in range(self._samples_per_slot)
        ]
        # A free proposer is asked only in `pick`, when it can know what earlier slots have taken.
        if not self._setup.spec.capabilities.is_free:
            waits = [self._threads.submit(fill).result for fill in waits]
        self._started[sampler.given.request.slot] = sampler, waits

    def _distinct(self, samples: SlotSamples, tried: Mapping[str, str]) -> list[Candidate]:
        """Return the valid proposals that are new and unlike each other, the smallest first."""
        parent = self._fork.parent
        found: dict[str, Candidate] = {}
        for sample, (*_, last) in enumerate(samples.samples):
            if last.proposal and not last.refusal:
                try:
                    child = self._setup.validator.child(parent, last.proposal.patches)
                    require_new(child, tried)
                except Refused as refusal:
                    last.refusal = str(refusal)
                else:
                    last.snapshot = child.digest
                    found.setdefault(child.digest, Candidate(sample, last.proposal, child))
        return sorted(found.values(), key=lambda c: changed_lines(parent, c.snapshot))

    def _screen(self, samples: SlotSamples, candidates: list[Candidate]) -> list[Candidate]:
        """Return the candidates that the screen does not veto, the best first if it ranks them."""
        if not (self._fork.screen and candidates):
            return candidates
        results = samples.screen
        snapshots = [candidate.snapshot for candidate in candidates]
        for snapshot, result in zip(snapshots, self._fork.screen(snapshots), strict=True):
            results[snapshot.digest] = result
        for *_, last in samples.samples:
            _refuse_if_vetoed(last, results.get(last.snapshot))
        survivors = [c for c in candidates if not results[c.snapshot.digest].failed_twice]
        if self._setup.quality.screen_veto_only:
            return survivors
        return sorted(survivors, key=lambda c: round(results[c.snapshot.digest].scalar, 9))

    def _choose(self, sampler: Sampler, survivors: Sequence[Candidate]) -> Candidate:
        """Return the critic's choice, or the first if there is no critic or it fails."""
        setup = self._setup
        if setup.critic is None or len(survivors) == 1:
            return survivors[0]
        changes = (unified_diff(self._fork.parent, c.snapshot) for c in survivors)
        shown = [
            (candidate.proposal.hypothesis, change.decode(errors="replace"))
            for candidate, change in zip(survivors, changes, strict=True)
        ]
        ask = functools.partial(critic.choose, setup.critic, sampler.given.request, shown)
        try:
            return survivors[setup.caller.call(ask, sampler.samples.critic)]
        except Refused as problem:
            redacted = setup.caller.redact(str(problem))
            sampler.samples.critic_problem = redacted[-_STORED_CRITIC_ERROR:]
            return survivors[0]


def _refuse_if_vetoed(attempt: Attempt, result: ScreenResult | None) -> None:
    """Mark an attempt as refused if the screen vetoed it, so that the proposer is asked again."""
    if result and result.failed_twice and not attempt.refusal:
        broken = count(len(result.failed_twice), "entry", "entries")
        attempt.refusal = (
            f"vetoed by the screen: it failed {broken} that the champion passes, twice."
        )
