"""Makes the runs of pytest items, in the environment that their fixtures have set."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future
from pathlib import Path

import pytest

from pytest_zicato.board.collection import EntryItem
from pytest_zicato.execution import timeouts
from pytest_zicato.execution.monkeypatch_watch import MonkeypatchWatch
from pytest_zicato.marked.fixture import HARNESS
from zicato.contract.board import Board, Entry
from zicato.contract.scoring import Scoring
from zicato.isolation.client import socket_parent
from zicato.running.executor import Executor
from zicato.running.harness.conversation import RunTerminal
from zicato.running.record import RunRecord, RunRequest
from zicato.running.run import Run
from zicato.running.server_pool import ServerPool

Warn = Callable[[str], None]


def private_folder(config: pytest.Config) -> Path:
    """Create a folder for sockets and checkouts, which is removed when the session ends."""
    folder = Path(tempfile.mkdtemp(prefix="zicato-", dir=socket_parent())).resolve()
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    return folder


class ItemRunner:
    """Makes runs for the items of this process, and warns of fixtures that patch the harness.

    It registers itself as a pytest plugin, and closes the server pool when the session ends.
    """

    def __init__(
        self, config: pytest.Config, pool: ServerPool, board: Board, scoring: Scoring
    ) -> None:
        self.pool = pool
        self._executor = Executor(pool, board, scoring)
        self._patches = MonkeypatchWatch(pool)
        config.add_cleanup(pool.close)
        config.pluginmanager.register(self)
        if not config.pluginmanager.is_registered(timeouts):
            config.pluginmanager.register(timeouts)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if isinstance(item, EntryItem):
            self.before_fixtures()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        """Tell the `harness` fixture when its test has returned or raised."""
        try:
            return (yield)
        finally:
            if HARNESS in item.stash:
                item.stash[HARNESS].test_has_returned = True

    def before_fixtures(self) -> None:
        """Record the state of the harness's modules, for `warn_of_patches` to compare with."""
        self._patches.remember()

    def warn_of_patches(self, warn: Warn) -> None:
        """Warn of what fixtures have patched in the harness since `before_fixtures`."""
        for warning in self._patches.warnings():
            warn(warning)

    def prepare(
        self, entry: Entry, request: RunRequest, warn: Warn, *, console: RunTerminal | None = None
    ) -> Run:
        """Return a run for a marked test to drive, in the environment that the test has set."""
        self.warn_of_patches(warn)
        return self._executor.prepare(entry, request, dict(os.environ), console=console)

    def prepare_early(
        self,
        entry: Entry,
        request: RunRequest,
        console: RunTerminal | None,
        environment: Mapping[str, str],
    ) -> Run:
        """Return a run for a marked test that has not started. Any thread may call this."""
        return self._executor.prepare(entry, request, environment, console=console)

    def run(
        self,
        item: EntryItem,
        request: RunRequest,
        warn: Warn,
        *,
        console: RunTerminal | None = None,
    ) -> RunRecord:
        """Make a run during its item's call phase, and return the record."""
        self.warn_of_patches(warn)
        record = self._executor.run(request, dict(os.environ), console=console)
        _attach_output(item, record)
        return record

    def run_early(
        self,
        item: EntryItem,
        request: RunRequest,
        environment: Mapping[str, str],
        *,
        console: RunTerminal | None = None,
    ) -> RunRecord:
        """Make a run before its item starts, on any thread, and return the record.

        pytest-timeout cannot see such a run, so its limit is applied here.
        """
        limit = timeouts.timeout_of(item)
        if not 0 < limit < item.entry.wall_clock_budget_seconds:
            return self._executor.run(request, environment, console=console)
        record = self._executor.run(request, environment, console=console, seconds=limit)
        if record.status == "timeout" and record.transcript:
            return RunRecord.of(request, "missing", timeouts.timeout_message(limit))
        return record

    def wait(self, item: EntryItem, early_run: Future[RunRecord]) -> RunRecord:
        """During an item's call phase, wait for the record of a run that started early."""
        with timeouts.untimed(item):
            record = early_run.result()
        _attach_output(item, record)
        return record


def _attach_output(item: EntryItem, record: RunRecord) -> None:
    if record.printed:
        item.add_report_section("call", "stdout", record.printed)
