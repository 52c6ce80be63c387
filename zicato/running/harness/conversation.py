"""The harness's side of one run: its process, driven turn by turn."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
from collections.abc import Mapping
from typing import Any, Protocol

from zicato.running.checkouts.checkout import Checkout
from zicato.running.dialogue import Dialogue, Failed, Overdue, raise_for
from zicato.running.record import Harness, RunRecord, RunRequest
from zicato.running.server_pool import ServerPool

_PROGRAM = "zicato.running.harness.program:HarnessProgram"
_WRITES = (
    "a run wrote {} in the project's folder. Later runs must not see it, so it is not kept, and "
    "each run in flight now needs an import of its own. To avoid that, write to ctx.scratch_dir, "
    "or to an existing folder that git ignores."
)


class Console(Protocol):
    """The person who runs an entry as an ordinary test."""

    coverage: dict[str, Any] | None
    post_mortem: bool

    def show(self, printed: bytes) -> bool:
        """Whether it was shown, and so need not be kept for the report."""

    def read_line(self) -> str:
        """For a debugger in the run's process."""

    def explain(self, record: RunRecord) -> None:
        """Just before a post-mortem."""


class Conversation(contextlib.ExitStack):
    """Leaving the block ends the process. What happened is noted on `record`."""

    def __init__(
        self, pool: ServerPool, order: RunRequest, record: RunRecord, console: Console | None
    ) -> None:
        super().__init__()
        self._pool, self._order, self._record, self._console = pool, order, record, console
        self._dialogue: Dialogue | None = None
        self.imported: set[str] = set()
        self.checkout: Checkout | None = None

    def begin(self, environment: Mapping[str, str], start: dict[str, Any]) -> None:
        """`start` is what the run's context is made from, less what the order says."""
        try:
            self._dialogue = self._start_process(environment, start)
        except Failed as error:
            self._record.status, self._record.error = "import_failed", str(error)

    def say(self, message: str, budget: float) -> None:
        """`budget` is for all turns together."""
        record, dialogue = self._record, self._dialogue
        assert dialogue is not None, "a run that has failed is told no more"
        record.transcript.append({"role": "user", "content": message})
        try:
            reply = dialogue.ask(message, budget - dialogue.seconds)["text"]
            record.transcript.append({"role": "assistant", "content": reply})
        except Overdue:
            record.status, record.error = "timeout", f"The run used up its budget of {budget:g} s."
        except Failed as error:
            record.status, record.error = "crashed", str(error)
        finally:
            record.events, record.printed = list(dialogue.events), str(dialogue.process.printed)
            record.runtime_ms = 1000 * dialogue.seconds
            record.waited |= dialogue.waited
            record.warnings = sorted({*record.warnings, *dialogue.warnings})

    def end(self) -> None:
        """The process stays only for a post-mortem."""
        if not (self._console and self._console.post_mortem) or self._record.status == "timeout":
            self.close()

    def offer_post_mortem(self) -> None:
        failed = self._record.status == "crashed" or self._record.passed is False
        if failed and self._dialogue and self._console and self._console.post_mortem:
            self._console.explain(self._record)
            with contextlib.suppress(Failed):  # a process that has died has no frames to show
                self._dialogue.ask(None, math.inf)

    def close(self) -> None:
        self._dialogue = None
        super().close()

    def _start_process(self, environment: Mapping[str, str], start: dict[str, Any]) -> Dialogue:
        """Import and set-up are not charged to the entry."""
        pool, order, console = self._pool, self._order, self._console
        harness = order.harness or Harness.of(pool.project.settings)
        arguments = {
            "entrypoint": harness.entrypoint,
            "setup": harness.setup,
            "model": harness.model,
            "patience": pool.project.settings.outage_patience_seconds,
            "debug_options": console
            and {"coverage": console.coverage, "post_mortem": console.post_mortem},
        }
        loan = self.enter_context(pool.checkouts.lend(order.snapshot)) if order.snapshot else None
        self.checkout = loan.checkout if loan else None
        server = pool.server(
            _PROGRAM, arguments, environment, self.checkout, order.import_seconds, harness.python
        )
        raise_for(server.status)
        if loan:
            loan.settle()
            self._record.warnings += [_WRITES.format(loan.because)] if loan.because else []
        self._record.import_ms = 1000 * server.status["seconds"]
        scratch = pool.folder / f"scratch-{os.urandom(8).hex()}"
        self.callback(shutil.rmtree, scratch, ignore_errors=True)
        process = self.enter_context(server.fork())
        dialogue = Dialogue(process, self._record.usage, self.imported)
        if console:
            process.show_output, dialogue.read_line = console.show, console.read_line
        start |= {"seed": order.seed, "replicate": order.replicate, "scratch": str(scratch)}
        start["is_last_try"] = order.is_last_try
        dialogue.ask(start, order.import_seconds)
        dialogue.seconds = 0.0
        return dialogue
