"""Start the harness's process for one run, and send it the user's turns."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import sys
from collections.abc import Mapping
from typing import Any, Protocol

from zicato.isolation.client import Server
from zicato.llm.prices import PriceList
from zicato.running.billing import Bill
from zicato.running.checkouts.checkout import Checkout
from zicato.running.process_calls import Failed, Overdue, ProcessCalls, raise_for
from zicato.running.record import Harness, RunRecord, RunRequest
from zicato.running.server_pool import ServerPool
from zicato.running.trace.collecting import Trace

_PROGRAM = "zicato.running.harness.program:HarnessProgram"
_WRITE_WARNING = (
    "a run wrote {} in the project's folder. Later runs must not see it, so it is not kept, and "
    "each run in flight now needs an import of its own. To avoid that, write to ctx.scratch_dir, "
    "or to an existing folder that git ignores."
)
_IMPORT_WARNING = (
    "each run must import your code again, because {}. That adds over {} s to each run. To import "
    "only once, create it inside the function that uses it, and not when the module is imported."
)
_SLOW_IMPORTS = (0.2, 1, 5)
"""Seconds. The warning names one of these, so that its text is the same for every version."""


class RunTerminal(Protocol):
    """Connects a run to the terminal of someone who runs an entry as an ordinary test."""

    coverage: dict[str, Any] | None
    """The arguments of `coverage.Coverage`, or None if coverage is not being measured."""
    post_mortem: bool
    """Whether a run that fails opens a debugger."""

    def show(self, printed: bytes) -> bool:
        """Offer the run's output for display. Return True if the report need not repeat it."""

    def read_line(self) -> str:
        """Return the next line that the user types for a debugger in the run's process."""

    def explain(self, record: RunRecord) -> None:
        """Tell the user how the run failed, just before a post-mortem."""


class Conversation(contextlib.ExitStack):
    """Drives the harness turn by turn, and writes what happens to `record`.

    Closing it kills the harness's process.
    """

    def __init__(
        self, pool: ServerPool, request: RunRequest, record: RunRecord, console: RunTerminal | None
    ) -> None:
        super().__init__()
        self._pool = pool
        self._request = request
        self._record = record
        self._console = console
        self._trace = Trace()
        self._bill = Bill(PriceList(pool.project.settings.prices))
        self._process_calls: ProcessCalls | None = None
        self.imported: set[str] = set()
        """The project's files that the harness has imported."""
        self.checkout: Checkout | None = None
        """Where the run takes place. It is None before `begin`, and for the working tree."""

    def begin(self, environment: Mapping[str, str], start: dict[str, Any]) -> None:
        """Start the process, or record that the import failed.

        `start` is the first request to the process, less the fields that the `RunRequest` has.
        """
        try:
            self._process_calls = self._start_process(self._server(environment), start)
        except Failed as error:
            self._record.status = "import_failed"
            self._record.error = str(error)
        finally:
            self._record_usage()

    def say(self, message: str, budget: float) -> None:
        """Send one user message, and record the reply. `budget` is the seconds for all turns.

        The harness is given the transcript so far as its history.
        """
        record = self._record
        process_calls = self._process_calls
        assert process_calls is not None, "a run that has failed takes no more turns"
        request = (message, list(record.transcript), bool(record.given))
        record.transcript.append({"role": "user", "content": message})
        self._trace.begin_turn()
        ending = "the run was stopped"
        try:
            reply = process_calls.ask(request, budget - process_calls.seconds)["text"]
            record.transcript.append({"role": "assistant", "content": reply})
            ending = "the harness replied"
        except Overdue:
            ending = "the run timed out"
            record.status = "timeout"
            record.error = f"The run used up its budget of {budget:g} s."
        except Failed as error:
            ending = "the run crashed"
            record.status = "crashed"
            record.error = str(error)
        finally:
            self._trace.end_turn()
            record.trace = self._trace.steps(ending)
            record.events = list(process_calls.events)
            record.printed = str(process_calls.process.printed)
            record.runtime_ms = 1000 * process_calls.seconds
            record.waited |= process_calls.waited
            record.warnings = sorted({*record.warnings, *process_calls.warnings})
            self._record_usage()

    def end(self) -> None:
        """Kill the process, unless a post-mortem may need it."""
        if not (self._console and self._console.post_mortem) or self._record.status == "timeout":
            self.close()

    def offer_post_mortem(self) -> None:
        """Open a debugger in the process, if the run failed and the user asked for one."""
        failed = self._record.status == "crashed" or self._record.passed is False
        if failed and self._process_calls and self._console and self._console.post_mortem:
            self._console.explain(self._record)
            with contextlib.suppress(Failed):  # a process that has died has no frames to show
                self._process_calls.ask(None, math.inf)

    def close(self) -> None:
        self._process_calls = None
        super().close()

    def _record_usage(self) -> None:
        self._record.usage = self._bill.total()
        self._record.unpriced = sorted({*self._record.unpriced, *self._bill.unpriced()})

    def _server(self, environment: Mapping[str, str]) -> Server:
        """Acquire the run's checkout, and return a server that has imported the harness from it."""
        pool = self._pool
        request = self._request
        harness = request.harness or Harness.of(pool.project.settings)
        debug_options = None
        if console := self._console:
            debug_options = {"coverage": console.coverage, "post_mortem": console.post_mortem}
        arguments = {
            "entrypoint": harness.entrypoint,
            "setup": harness.setup,
            "model": harness.model,
            "patience": pool.project.settings.outage_patience_seconds,
            "debug_options": debug_options,
        }
        acquired = None
        if request.snapshot:
            acquired = self.enter_context(pool.checkouts.acquire(request.snapshot))
            self.checkout = acquired.checkout
        server = pool.server(
            _PROGRAM,
            arguments,
            environment,
            checkout=self.checkout,
            import_seconds=request.import_seconds,
            python=harness.python,
            variables=harness.variables,
        )
        raise_for(server.status)
        if acquired:
            acquired.record_baseline()
            if acquired.written_file:
                self._record.warnings.append(_WRITE_WARNING.format(acquired.written_file))
        seconds, hazard = server.status["seconds"], server.status["hazard"]
        self._record.import_ms = 1000 * seconds
        if hazard and sys.platform == "linux" and seconds > _SLOW_IMPORTS[0]:
            least = max(bound for bound in _SLOW_IMPORTS if seconds > bound)
            self._record.warnings.append(_IMPORT_WARNING.format(hazard, least))
        return server

    def _start_process(self, server: Server, start: dict[str, Any]) -> ProcessCalls:
        """Fork the run's process, and wait for its set-up, which does not use up the budget."""
        request = self._request
        scratch = self._pool.folder / f"scratch-{os.urandom(8).hex()}"
        self.callback(shutil.rmtree, scratch, ignore_errors=True)
        process = self.enter_context(server.fork())
        process_calls = ProcessCalls(process, self._bill, self.imported)
        process_calls.on_step = self._trace.add
        if self._console:
            process.show_output = self._console.show
            process_calls.read_line = self._console.read_line
        first_request = start | {
            "seed": request.seed,
            "replicate": request.replicate,
            "scratch": str(scratch),
            "is_last_try": request.is_last_try,
        }
        process_calls.ask(first_request, request.import_seconds)
        process_calls.seconds = 0.0
        return process_calls
