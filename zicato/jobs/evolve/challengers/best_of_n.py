"""From a fork's open slots to one proposal for each: sample side by side, screen, and choose."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

from zicato._util.text import count
from zicato.contract.proposer import ProposerSpec
from zicato.contract.scoring import ProposerQuality
from zicato.jobs.evolve.challengers.sampling import Caller, Sampler
from zicato.jobs.evolve.challengers.validation import ProposalValidator, require_new
from zicato.mutation.proposal import Proposal, Refused
from zicato.proposing import critic
from zicato.proposing.processes import ProposerProcesses
from zicato.proposing.request import Proposer, ProposerInput
from zicato.source.diff import changed_lines, unified_diff
from zicato.source.snapshot import Snapshot
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import Attempt, ScreenResult, SlotSamples

AT_ONCE = 8


class Candidate(NamedTuple):
    sample: int
    proposal: Proposal
    snapshot: Snapshot


@dataclass(frozen=True)
class ProposerSetup:
    """Who takes part, for a whole invocation."""

    spec: ProposerSpec
    quality: ProposerQuality
    proposer: Proposer
    critic: ProposerProcesses | None
    vetter: ProposalValidator
    caller: Caller


@dataclass(frozen=True)
class Call:
    """What one fork asks for."""

    parent: Snapshot
    briefing: ProposerInput
    seed: int
    tried: Mapping[str, str]
    """Before this fork. What its slots find must not depend on which of them is quicker."""
    screen: Callable[[Sequence[Snapshot]], Sequence[ScreenResult]] | None


class BestOfN:
    def __init__(self, staff: ProposerSetup, epoch: Epoch, call: Call) -> None:
        self._staff, self._epoch, self._call = staff, epoch, call
        self._samples = staff.spec.samples(staff.quality)
        self._threads = ThreadPoolExecutor(AT_ONCE, "zicato-proposer")
        self._started: dict[int, tuple[Sampler, list[Callable[[], None]]]] = {}

    @contextlib.contextmanager
    def proposing(self, slots: Sequence[int]) -> Iterator[None]:
        try:
            for slot in slots:
                self._start(self._sampler(slot))
            yield
        except Exception:
            self._staff.caller.abandoned.set()  # calls in flight are paid for, so they may finish
            raise
        finally:
            self._threads.shutdown(cancel_futures=True)

    def pick(self, slot: int, tried: Mapping[str, str]) -> tuple[SlotSamples, Candidate | None]:
        """For each slot in order, with `tried` as it now stands. Raises `Exhausted`."""
        while True:
            sampler, waits = self._started[slot]
            for wait in waits:
                wait()
            if survivors := self._screen(sampler.slate, self._distinct(sampler.slate, tried)):
                chosen = self._choose(sampler, survivors)
                sampler.slate.chosen = chosen.sample
                return sampler.slate, chosen
            if not any(map(sampler.can_go_on, range(self._samples))):
                return sampler.slate, None
            sampler.store(sampler.slate)
            self._start(sampler)

    def _sampler(self, slot: int) -> Sampler:
        staff, call, index = self._staff, self._call, self._call.briefing.request.round_index
        free = staff.spec.kind == "search"  # so it is simply asked again
        stored = None if free else self._epoch.open_slate(index, slot)
        return Sampler(
            stored or SlotSamples(samples=[[] for _ in range(self._samples)]),
            replace(call.briefing, request=replace(call.briefing.request, slot=slot)),
            call.seed,
            staff.proposer,
            staff.caller,
            lambda proposal: require_new(
                staff.vetter.child(call.parent, proposal.patches), call.tried
            ),
            lambda slate: None if free else self._epoch.save_slate(index, slot, slate),
            steers=self._samples > 1,
        )

    def _start(self, sampler: Sampler) -> None:
        jobs: list[Callable[[], None]] = [
            functools.partial(sampler.fill, sample) for sample in range(self._samples)
        ]
        if self._staff.spec.kind != "search":  # which must know what the slots before it took
            jobs = [self._threads.submit(job).result for job in jobs]
        self._started[sampler.briefing.request.slot] = sampler, jobs

    def _distinct(self, slate: SlotSamples, tried: Mapping[str, str]) -> list[Candidate]:
        found: dict[str, Candidate] = {}
        for sample, (*_, last) in enumerate(slate.samples):
            if last.proposal and not last.refusal:
                try:
                    child = self._staff.vetter.child(self._call.parent, last.proposal.patches)
                    last.snapshot = require_new(child, tried).digest
                    found.setdefault(child.digest, Candidate(sample, last.proposal, child))
                except Refused as refusal:
                    last.refusal = str(refusal)
        return sorted(found.values(), key=lambda c: changed_lines(self._call.parent, c.snapshot))

    def _screen(self, slate: SlotSamples, candidates: list[Candidate]) -> list[Candidate]:
        if not (self._call.screen and candidates):
            return candidates
        snapshots = [candidate.snapshot for candidate in candidates]
        slate.screen |= zip(
            (s.digest for s in snapshots), self._call.screen(snapshots), strict=True
        )
        for *_, last in slate.samples:
            _veto(last, slate.screen.get(last.snapshot))
        survivors = [c for c in candidates if not slate.screen[c.snapshot.digest].failed_twice]
        if self._staff.quality.screen_veto_only:
            return survivors
        return sorted(survivors, key=lambda c: round(slate.screen[c.snapshot.digest].scalar, 9))

    def _choose(self, sampler: Sampler, survivors: Sequence[Candidate]) -> Candidate:
        remote, slate = self._staff.critic, sampler.slate
        if remote is None or len(survivors) == 1:
            return survivors[0]
        changes = (unified_diff(self._call.parent, c.snapshot) for c in survivors)
        shown = [
            (c.proposal.hypothesis, change.decode(errors="replace"))
            for c, change in zip(survivors, changes, strict=True)
        ]
        ask = functools.partial(critic.choose, remote, sampler.briefing.request, shown)
        try:
            return survivors[self._staff.caller.call(ask, slate.critic)]
        except Refused as problem:
            slate.critic_problem = self._staff.caller.redact(str(problem))[-1000:]
            return survivors[0]


def _veto(attempt: Attempt, tryout: ScreenResult | None) -> None:
    if tryout and tryout.failed_twice and not attempt.refusal:
        broken = count(len(tryout.failed_twice), "entry", "entries")
        attempt.refusal = (
            f"vetoed by the screen: it failed {broken} that the champion passes, twice."
        )
