"""The plugin of a process in which items run: it owns the executor, and watches the fixtures."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_zicato.board.collection import EntryItem
from pytest_zicato.execution import timeouts
from pytest_zicato.execution.patch_watch import PatchWatch
from pytest_zicato.marked.fixture import HARNESS
from zicato.contract.board import Board, Entry
from zicato.contract.scoring import Scoring
from zicato.contract.settings import Project
from zicato.isolation.client import socket_parent
from zicato.running.executor import Executor
from zicato.running.harness.conversation import Console
from zicato.running.record import RunRecord, RunRequest
from zicato.running.run import Run
from zicato.running.server_pool import ServerPool


def private_folder(config: pytest.Config) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="zicato-", dir=socket_parent())).resolve()
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    return folder


def worker_pool(config: pytest.Config, project: Project, seed: int) -> ServerPool:
    """The workers of a machine share a folder, and so their fork servers."""
    given = getattr(config, "workerinput", {})
    if mirrored := given.get("zicato_mirror"):
        pool = ServerPool(
            replace(project, root=Path(mirrored["root"])), Path(mirrored["folder"]), seed
        )
        pool.working_source = frozenset(mirrored["source"])  # a mirror has no git to ask
        return pool
    return ServerPool(project, Path(given.get("zicato_folder") or private_folder(config)), seed)


def order_for(config: pytest.Config, pool: ServerPool) -> RunRequest:
    """What an ordinary test runs, less its entry. Raises `ConfigError`."""
    if not (name := config.option.zicato_generation):
        return RunRequest("worktree", "", 0, 0)
    from zicato.jobs.versions import find_generation

    snapshot, harness = find_generation(pool.project, name)
    pool.add_snapshot(snapshot)
    return RunRequest(name, "", 0, 0, snapshot.digest, harness=harness)


class ItemRunner:
    def __init__(
        self, config: pytest.Config, pool: ServerPool, board: Board, scoring: Scoring
    ) -> None:
        self.pool, self._executor = pool, Executor(pool, board, scoring)
        self._watch = PatchWatch(pool)
        config.add_cleanup(pool.close)
        config.pluginmanager.register(self)
        if not config.pluginmanager.is_registered(timeouts):
            config.pluginmanager.register(timeouts)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if isinstance(item, EntryItem):
            self.remember()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        try:
            return (yield)
        finally:
            if HARNESS in item.stash:
                item.stash[HARNESS].test_has_returned = True

    def remember(self) -> None:
        """Before an item's fixtures are set up."""
        self._watch.remember()

    def prepare(
        self, entry: Entry, order: RunRequest, warn: Callable[[str], None], console: Console | None
    ) -> Run:
        """For a marked test to drive, under the environment that it has made."""
        self.watch(warn)
        return self._executor.prepare(entry, order, dict(os.environ), console)

    def run(
        self,
        item: EntryItem,
        order: RunRequest,
        warn: Callable[[str], None],
        console: Console | None = None,
    ) -> RunRecord:
        """Under the environment that the item's fixtures have made."""
        self.watch(warn)
        return self._show(item, self._executor.run(order, dict(os.environ), console))

    def run_ahead(
        self,
        item: EntryItem,
        order: RunRequest,
        environment: Mapping[str, str],
        console: Console | None = None,
    ) -> RunRecord:
        """Before its item, and so out of reach of pytest-timeout, whose limit it keeps itself."""
        limit = timeouts.timeout_of(item)
        if not 0 < limit < item.entry.wall_clock_budget_seconds:
            return self._executor.run(order, environment, console)
        record = self._executor.run(order, environment, console, seconds=limit)
        if record.status == "timeout" and record.transcript:
            return RunRecord.of(order, "missing", f"Timeout (>{limit:g}s) from pytest-timeout.")
        return record

    def wait(self, item: EntryItem, ahead: Future[RunRecord]) -> RunRecord:
        with timeouts.untimed(item):
            return self._show(item, ahead.result())

    def watch(self, warn: Callable[[str], None]) -> None:
        """Once an item's fixtures are set up."""
        for warning in self._watch.warnings():
            warn(warning)

    def _show(self, item: EntryItem, record: RunRecord) -> RunRecord:
        if record.printed:
            item.add_report_section("call", "stdout", record.printed)
        return record
