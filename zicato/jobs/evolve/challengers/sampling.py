"""Asks for one slot's proposals. Every reply is stored at once, so none is paid for twice."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from zicato._util.hashing import derive_seed
from zicato._util.redaction import Redactor
from zicato._util.text import shorten
from zicato.engine.job import Execution
from zicato.engine.stops import interrupted
from zicato.errors import InfrastructureError
from zicato.mutation.proposal import Proposal, Refused
from zicato.proposing.processes import TooSlow
from zicato.proposing.prompting import prompt
from zicato.proposing.request import MAX_ATTEMPTS, Message, MessageLog, Proposer, ProposerInput
from zicato.workspace.records import Attempt, SlotSamples

T = TypeVar("T")

STORED_MESSAGES = 200
STORED_CHARACTERS = 200_000
STORED_REFUSAL_CHARACTERS = 4_000
"""These limits keep a proposer that never stops talking from filling the workspace."""


@dataclass
class Caller:
    """Calls a proposer or its critic within the caps, and calls again after an outage."""

    execution: Execution
    redact: Redactor
    abandoned: threading.Event = field(default_factory=threading.Event)
    """Set once the round has failed, so that no further call starts."""

    def call(self, ask: Callable[[MessageLog], T], record: MessageLog) -> T:
        """Return what `ask` returns. What was said goes into `record`, even if it raises."""
        scheduler = self.execution.scheduler
        while True:
            scheduler.wait_for_pause()
            if self.abandoned.is_set():
                raise interrupted()
            # A proposal would be wasted if the caps leave no room to run it.
            if cap := self.execution.budget.limit_exceeded_by(now=1):
                raise cap
            exchange: MessageLog = []
            try:
                answer = ask(exchange)
                scheduler.note_success()
                return answer
            except InfrastructureError as outage:
                error = self.redact(str(outage))
                scheduler.note_outage(error, retry=outage.retry, retry_after=outage.retry_after)
            finally:
                record[:] = map(self._for_storage, exchange[:STORED_MESSAGES])

    def _for_storage(self, message: Message) -> Message:
        content = shorten(self.redact(message.content), STORED_CHARACTERS)
        return Message(role=message.role, content=content)


@dataclass(kw_only=True)
class Sampler:
    """Gets the samples of one slot. `fill` may run for several of them at once, on any thread."""

    samples: SlotSamples
    given: ProposerInput
    seed: int
    proposer: Proposer
    caller: Caller
    accept: Callable[[object], Proposal]
    """Returns the proposal in what a proposer returned. Raises `Refused` if it cannot be used."""
    store: Callable[[SlotSamples], None]
    steers: bool
    """Whether each sample is told to take a different angle."""
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def fill(self, sample: int) -> None:
        """Ask until the sample has a valid proposal, or no attempt left."""
        attempts = self.samples.samples[sample]
        while self.can_go_on(sample):
            attempt = self._attempt(sample, attempts[-1].refusal if attempts else None)
            with self._lock:
                attempts.append(attempt)
                self.store(self.samples)

    def can_go_on(self, sample: int) -> bool:
        """Return whether the sample still lacks a proposal, and may be asked for one."""
        attempts = self.samples.samples[sample]
        if not attempts:
            return True
        return (
            bool(attempts[-1].refusal)
            and not attempts[-1].too_slow
            and len(attempts) < MAX_ATTEMPTS
        )

    def _attempt(self, sample: int, error: str | None) -> Attempt:
        """Ask once. `error` tells the proposer why its last attempt was refused."""
        request = self.given.request
        samples = self.samples.samples
        redact = self.caller.redact
        turn = (request.round_index + request.slot) * len(samples) + sample
        request = replace(
            request,
            error=error,
            seed=derive_seed(self.seed, request.slot, sample * MAX_ATTEMPTS + len(samples[sample])),
            steer=prompt.steer(turn) if self.steers else "",
        )
        given = replace(self.given, request=request)
        attempt = Attempt()
        try:
            reply = self.caller.call(lambda e: self.proposer.propose(given, e), attempt.exchange)
            proposal = self.accept(reply)
        except Refused as refusal:
            attempt.refusal = redact(shorten(str(refusal), STORED_REFUSAL_CHARACTERS))
            attempt.too_slow = isinstance(refusal, TooSlow)
            return attempt
        data = redact(proposal.model_dump())
        for stored, patch in zip(data["patches"], proposal.patches, strict=True):
            stored |= patch.model_dump(exclude={"rationale"})  # these must apply as they are
        attempt.proposal = Proposal.model_validate(data)
        return attempt
