"""Provides the `harness` fixture outside a job, where its tests are ordinary tests."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_zicato.distributed.process import is_worker, open_server_pool
from pytest_zicato.entries.coverage_settings import expect_no_coverage_here
from pytest_zicato.entries.debug_terminal import TerminalConsole, UnattendedConsole
from pytest_zicato.entries.prefetch import runs_in_flight
from pytest_zicato.entries.replicates import REPLICATE
from pytest_zicato.entries.requests import RequestFactory
from pytest_zicato.execution.first_turns import FirstTurns
from pytest_zicato.execution.item_runner import ItemRunner
from pytest_zicato.marked.fixture import HARNESS, HarnessFixture
from pytest_zicato.marked.items import entry_of, is_marked
from pytest_zicato.marked.opening import opening_of
from pytest_zicato.options import overrides, seed_of
from zicato.contract.board import Board, MarkedTest, parse_board
from zicato.contract.scoring import Scoring
from zicato.contract.settings import find_pyproject, load_project
from zicato.errors import ConfigError
from zicato.report.terminal.runs import describe_run
from zicato.running.callables import callable_problems
from zicato.running.run import Run

_PLUGIN_NAME = "zicato-marked-tests"
_ENTRY = pytest.StashKey[MarkedTest]()


class _OpenProject(NamedTuple):
    """Holds what makes the runs of one project's tests."""

    runner: ItemRunner
    requests: RequestFactory
    first_turns: FirstTurns
    in_flight: int


def harness_of(item: pytest.Function) -> HarnessFixture:
    """Return an item's `harness` fixture, and create it unless a job has done so already."""
    if HARNESS in item.stash:
        return item.stash[HARNESS]
    plugins = item.config.pluginmanager
    if not plugins.has_plugin(_PLUGIN_NAME):
        plugins.register(_MarkedTests(item.config), _PLUGIN_NAME)
    try:
        plugins.getplugin(_PLUGIN_NAME).attach_harness(item)
    except ConfigError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    return item.stash[HARNESS]


class _MarkedTests:
    """Creates each test's `harness`, and adds its run to the report. This is a pytest plugin."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._projects: dict[Path | None, _OpenProject] = {}
        """By the path of `pyproject.toml`, since one session may test several projects."""
        expect_no_coverage_here()

    def attach_harness(self, item: pytest.Function) -> None:
        """Put a `harness` fixture in an item's stash. Raises `ConfigError`."""
        pyproject = find_pyproject(item.path.parent)
        if pyproject not in self._projects:
            self._projects[pyproject] = self._open_project(item.path.parent)
            self._offer_first_turns(item, pyproject)
        runner, requests, first_turns, _ = self._projects[pyproject]
        entry = entry_of(item, runner.pool.project.root)
        request = requests.request(entry.id, item.stash.get(REPLICATE, 0))

        def prepare() -> Run:
            return runner.prepare(entry, request, warn, console=TerminalConsole(item, entry))

        def warn(text: str) -> None:
            item.warn(pytest.PytestWarning(text))

        runner.before_fixtures()
        item.stash[_ENTRY] = entry
        take = partial(first_turns.take, item, item, warn)
        item.stash[HARNESS] = HarnessFixture(item, prepare, take)

    def _offer_first_turns(self, current: pytest.Item, pyproject: Path | None) -> None:
        """Let the coming tests of a project start early. A worker cannot know which it will get."""
        runner, requests, first_turns, in_flight = self._projects[pyproject]
        items = current.session.items
        if in_flight == 1 or is_worker(self._config) or current not in items:
            return
        is_here = cache(lambda folder: find_pyproject(folder) == pyproject)
        for item in filter(is_marked, items[items.index(current) :]):
            if is_here(item.path.parent) and (opening := opening_of(item)):
                with contextlib.suppress(ConfigError):  # The test itself will report it.
                    entry = entry_of(item, runner.pool.project.root)
                    request = requests.request(entry.id, item.stash.get(REPLICATE, 0))
                    console = UnattendedConsole(item, entry)
                    prepare = partial(runner.prepare_early, entry, request, console)
                    first_turns.offer(item, item.nodeid, opening, prepare)

    def _open_project(self, folder: Path) -> _OpenProject:
        config = self._config
        project = load_project(folder, overrides=overrides(config, config.option))
        if problems := list(callable_problems(project)):
            raise ConfigError(*problems)
        name = project.settings.board
        board = Board([], parse_board(project.read_optional(name), name).meta)
        pool = open_server_pool(config, project, seed_of(config))
        runner, slots = ItemRunner(config, pool, board, Scoring()), runs_in_flight(config, project)
        first_turns = FirstTurns(config, pool, slots=slots)
        return _OpenProject(runner, RequestFactory(config, pool), first_turns, slots)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """End the run when its test is over, and show the conversation in the report."""
        report = yield
        harness = item.stash.get(HARNESS, None)
        if call.when == "teardown":
            for project in self._projects.values():
                project.first_turns.release(item)
        if harness and call.when == "teardown":
            del item.stash[HARNESS]  # A plugin may run the item again.
        elif harness and harness.is_final_report(call, report) and (record := harness.finish([])):
            report.sections.append(("zicato run", describe_run(item.stash[_ENTRY], record)))
            if record.printed:
                report.sections.append(("Captured stdout harness", record.printed))
        return report
