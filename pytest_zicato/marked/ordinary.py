"""Tests that use `harness` outside evolve and the gate, where they are ordinary tests."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_zicato.activation import overrides
from pytest_zicato.entries.replicates import REPLICATE
from pytest_zicato.execution.console import Console, expect_no_coverage_here
from pytest_zicato.execution.item_runner import ItemRunner, order_for, worker_pool
from pytest_zicato.marked.fixture import HARNESS, HarnessFixture
from pytest_zicato.marked.items import entry_of
from zicato.contract.board import Board, MarkedTest, parse_board
from zicato.contract.scoring import Scoring
from zicato.contract.settings import find_pyproject, load_project
from zicato.errors import ConfigError
from zicato.report.runs import describe_run
from zicato.running.callables import callable_problems
from zicato.running.record import RunRequest, run_seed
from zicato.running.run import Run

_NAME = "zicato-ordinary"
_ENTRY = pytest.StashKey[MarkedTest]()


def harness_of(item: pytest.Function) -> HarnessFixture:
    """A job gives its items theirs beforehand."""
    if HARNESS in item.stash:
        return item.stash[HARNESS]
    plugins = item.config.pluginmanager
    if not plugins.has_plugin(_NAME):
        plugins.register(_Ordinary(item.config), _NAME)
    try:
        plugins.getplugin(_NAME).offer(item)
    except ConfigError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    return item.stash[HARNESS]


class _Ordinary:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._seed = config, config.option.zicato_seed or 0
        self._projects: dict[Path | None, tuple[ItemRunner, RunRequest]] = {}
        expect_no_coverage_here()

    def offer(self, item: pytest.Function) -> None:
        if (settings := find_pyproject(item.path.parent)) not in self._projects:
            self._projects[settings] = self._open(item.path.parent)
        site, order = self._projects[settings]
        entry = item.stash[_ENTRY] = entry_of(item, site.pool.project.root)
        replicate = item.stash.get(REPLICATE, 0)
        seed = run_seed(self._seed, entry.id, replicate)
        order = order._replace(entry=entry.id, replicate=replicate, seed=seed)

        def prepare() -> Run:
            return site.prepare(entry, order, warn, Console(item, entry))

        def warn(text: str) -> None:
            item.warn(pytest.PytestWarning(text))

        site.remember()
        item.stash[HARNESS] = HarnessFixture(item, prepare)

    def _open(self, folder: Path) -> tuple[ItemRunner, RunRequest]:
        config = self._config
        project = load_project(folder, overrides(config, config.option))
        if problems := list(callable_problems(project)):
            raise ConfigError(*problems)
        name = project.settings.board
        board = Board([], parse_board(project.read_optional(name), name).meta)
        pool = worker_pool(config, project, self._seed)
        return ItemRunner(config, pool, board, Scoring()), order_for(config, pool)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        harness = item.stash.get(HARNESS, None)
        if harness and call.when == "teardown":
            del item.stash[HARNESS]  # a plugin may run the item again
        elif harness and harness.is_over(call, report) and (record := harness.finish([])):
            report.sections.append(("zicato run", describe_run(item.stash[_ENTRY], record)))
            if record.printed:
                report.sections.append(("Captured stdout harness", record.printed))
        return report
