"""The stored account of one invocation, kept fresh for the dashboard, and then its report."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from zicato._util.redaction import Redactor
from zicato.engine.budget import Budget
from zicato.engine.events import Listener
from zicato.errors import describe
from zicato.report.summary import EvolveSummary
from zicato.report.terminal.text import Line
from zicato.report.view import EpochView
from zicato.workspace import files
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import Invocation, now
from zicato.workspace.store import Workspace

SECONDS_BETWEEN = 1.0


class Logbook:
    """Reporting must not change a result, so what cannot be written is only warned of."""

    def __init__(
        self,
        workspace: Workspace,
        epoch: Epoch,
        summary: EvolveSummary,
        ledger: Budget,
        listener: Listener,
        redact: Redactor,
    ) -> None:
        self._workspace, self._epoch, self._summary = workspace, epoch, summary
        self._ledger, self._listener, self._ended = ledger, listener, threading.Event()
        self._path, self._started = epoch.new_invocation(), now()
        self._redact, self.activity = redact, "starting"

    @contextlib.contextmanager
    def keeping(self) -> Iterator[None]:
        thread = threading.Thread(target=self._keep, name="zicato-logbook", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._ended.set()
            thread.join()
            with self._warning("the record of this invocation"):
                self._save()
            with self._warning("the report"):
                self._report()

    def _keep(self) -> None:
        while not self._ended.is_set():
            with contextlib.suppress(OSError):
                self._save()
            if not self._ended.wait(SECONDS_BETWEEN):
                from zicato.report.html import templating

                templating.compile_report()  # while runs are waited for, and not after them

    def _save(self) -> None:
        summary, spending = self._summary, self._ledger.spending
        record = Invocation(
            started_at=self._started,
            ended=self._ended.is_set(),
            activity=self.activity,
            first_champion=summary.first_champion,
            champion=summary.champion,
            rounds=len(summary.rounds),
            runs=self._ledger.runs,
            max_runs=self._ledger.caps.runs,
            cached=spending.cached,
            calls=spending.calls,
            tokens=spending.tokens,
            gain=summary.gain,
            no_gain_because="" if summary.improvement else summary.no_gain_because,
            improvement=summary.improvement,
            stopped=self._redact(summary.stopped),
        )
        self._path.parent.mkdir(exist_ok=True)
        files.write_record(self._path, record, durable=record.ended)

    def _report(self) -> None:
        from zicato.report.html import pages

        share = pages.BRIEF if self._summary.stopped == "interrupted" else 1
        page = pages.epoch_report(EpochView(self._workspace, self._epoch), share)
        files.write_text(self._epoch.report, page, durable=False)
        self._summary.report = self._epoch.report

    @contextlib.contextmanager
    def _warning(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._listener(Line(f"{what} could not be written: {describe(error)}", "warning"))
