"""Asking for one slot's proposals. Every reply is stored at once, so none is paid for twice."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from zicato._util.hashing import derive_seed
from zicato._util.redaction import Redactor
from zicato._util.text import shorten
from zicato.engine.budget import Stopped
from zicato.engine.scheduler import Scheduler
from zicato.errors import InfrastructureError
from zicato.mutation.proposal import Proposal, Refused, parse_proposal
from zicato.proposing.processes import TooSlow
from zicato.proposing.prompting import prompt
from zicato.proposing.request import ATTEMPTS, Exchange, Message, Proposer, ProposerInput
from zicato.source.snapshot import Snapshot
from zicato.workspace.records import Attempt, SlotSamples

T = TypeVar("T")

STORED_MESSAGES = 200
STORED_CHARACTERS = 200_000


@dataclass
class Caller:
    """Calls to a proposer or its critic, held to the caps and made again after an outage."""

    launcher: Scheduler
    redact: Redactor
    abandoned: threading.Event = field(default_factory=threading.Event)

    def call(self, job: Callable[[Exchange], T], record: Exchange) -> T:
        """Fills `record` with what was said, also when it raises `Refused`."""
        while True:
            self.launcher.rest()
            if self.abandoned.is_set():
                raise Stopped
            if cap := self.launcher.ledger.limit_exceeded_by(
                1
            ):  # a proposal that cannot run is wasted
                raise cap
            exchange: Exchange = []
            try:
                answer = job(exchange)
                self.launcher.recovered()
                return answer
            except InfrastructureError as outage:
                self.launcher.wait_out(self.redact(str(outage)), outage.retry, outage.retry_after)
            finally:
                record[:] = [
                    Message(
                        role=said.role,
                        content=shorten(self.redact(said.content), STORED_CHARACTERS),
                    )
                    for said in exchange[:STORED_MESSAGES]
                ]


@dataclass
class Sampler:
    """`fill` may run for several samples at once, on any thread."""

    slate: SlotSamples
    briefing: ProposerInput
    seed: int
    proposer: Proposer
    caller: Caller
    vet: Callable[[Proposal], Snapshot]
    store: Callable[[SlotSamples], None]
    steers: bool
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def fill(self, sample: int) -> None:
        """Until the sample has a valid proposal, or no attempt left."""
        attempts = self.slate.samples[sample]
        while self.can_go_on(sample):
            attempt = self._attempt(sample, attempts[-1].refusal if attempts else None)
            with self._lock:
                attempts.append(attempt)
                self.store(self.slate)

    def can_go_on(self, sample: int) -> bool:
        attempts = self.slate.samples[sample]
        if not attempts:
            return True
        return bool(attempts[-1].refusal) and not attempts[-1].too_slow and len(attempts) < ATTEMPTS

    def _attempt(self, sample: int, error: str | None) -> Attempt:
        request, samples, redact = self.briefing.request, self.slate.samples, self.caller.redact
        turn = (request.round_index + request.slot) * len(samples) + sample
        request = replace(
            request,
            error=error,
            seed=derive_seed(self.seed, request.slot, sample * ATTEMPTS + len(samples[sample])),
            steer=prompt.steer(turn) if self.steers else "",
        )
        briefing, attempt = replace(self.briefing, request=request), Attempt()
        try:
            said = self.caller.call(lambda e: self.proposer.propose(briefing, e), attempt.exchange)
            self.vet(proposal := parse_proposal(said))
        except Refused as refusal:
            attempt.refusal = redact(shorten(str(refusal), 4000))
            attempt.too_slow = isinstance(refusal, TooSlow)
            return attempt
        data = redact(proposal.model_dump())
        for stored, patch in zip(data["patches"], proposal.patches, strict=True):
            stored |= patch.model_dump(exclude={"rationale"})  # these must apply as they are
        attempt.proposal = Proposal.model_validate(data)
        return attempt
