"""Runs the entries of a board file as ordinary tests, as in `pytest board.jsonl`."""

from __future__ import annotations

from collections.abc import Generator, Iterator

import pytest

from pytest_zicato import _compat
from pytest_zicato.board.collection import BoardCollector, EntryItem
from pytest_zicato.distributed import process, shards
from pytest_zicato.entries.coverage_settings import expect_no_coverage_here
from pytest_zicato.entries.debug_terminal import TerminalConsole
from pytest_zicato.entries.prefetch import Prefetcher, runs_in_flight
from pytest_zicato.entries.replicates import PASS_RATE
from pytest_zicato.entries.requests import RequestFactory
from pytest_zicato.entries.scheduling import run_now
from pytest_zicato.execution.item_runner import ItemRunner
from pytest_zicato.options import seed_of
from zicato.contract.loading import load_contract, read_texts
from zicato.contract.settings import Project
from zicato.errors import ConfigError
from zicato.report.failures import headline
from zicato.report.terminal.runs import describe_run, pass_rate
from zicato.running.callables import callable_problems
from zicato.running.record import RunRecord, RunRequest
from zicato.stats.constants import FLOAT_TOLERANCE

_WAS_CALLED = pytest.StashKey[bool]()
_RUN_SECONDS = pytest.StashKey[float]()
"""How long an item's early runs took. It is reported in place of the time that the item waited."""

_STOP_REASONS = {"outage": "an outage did not pass", "cancelled": "the xdist controller has gone"}
"""The statuses after which no later test could succeed."""


class BoardTests:
    """Collects one board file, and passes or fails each entry. This is a pytest plugin."""

    def __init__(self, config: pytest.Config, project: Project) -> None:
        """Raises `ConfigError` if the contract or the settings are not valid."""
        contract = load_contract(project, read_texts(project), None)
        if problems := list(callable_problems(project)):
            raise ConfigError(*problems)
        pool = process.open_server_pool(config, project, seed_of(config))
        self._replicates: int | None = config.option.zicato_replicates
        self._runner = ItemRunner(config, pool, contract.board, contract.scoring)
        self._factory = RequestFactory(config, pool)
        collector = BoardCollector(config, project.board, contract.board, self._test)
        config.pluginmanager.register(collector)

        self._prefetcher: Prefetcher | None = None
        if (in_flight := runs_in_flight(config, project)) > 1:
            self._prefetcher = Prefetcher(
                config,
                self._runner,
                in_flight=in_flight,
                action=self._test,
                requests_for=self._requests,
            )
            config.pluginmanager.register(self._prefetcher)
        shards.when_controller_ends(config, pool.cancellation.cancel)
        if process.asks_for_workers(config):
            controller = shards.ShardController(
                config, pool.folder, starts_runs_early=in_flight > 1
            )
            config.pluginmanager.register(controller)

    def pytest_collection_finish(self) -> None:
        expect_no_coverage_here()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "call":
            report.duration = item.stash.get(_RUN_SECONDS, report.duration)
            if _WAS_CALLED in item.stash and item.config.getoption("--pdb", False):
                # The run has had its debugger. pytest would open a second one, in our own frames.
                _compat.forget_exception(call)
        return report

    def _test(self, item: EntryItem) -> None:
        """Make an entry's runs, and fail unless enough of them pass. This is its test body."""
        __tracebackhide__ = True
        item.stash[_WAS_CALLED] = True
        entry = item.entry
        records = []
        for record in self._records(item):
            if reason := _STOP_REASONS.get(record.status):
                _compat.stop_session(item.session, reason)
            if not record.scored:
                pytest.fail(_describe_failure(item, record), pytrace=False)
            records.append(record)
        failures = [record for record in records if not record.succeeded]
        passed = len(records) - len(failures)
        rate = pass_rate(passed, len(records)) if self._replicates else None
        if rate:
            item.user_properties.append((PASS_RATE, rate))
        needed = 1 if len(records) == 1 or entry.min_pass_rate is None else entry.min_pass_rate
        if passed / len(records) < needed - FLOAT_TOLERANCE:
            prefix = f"{rate}; replicate {failures[0].replicate}: " if rate else ""
            pytest.fail(prefix + _describe_failure(item, failures[0]), pytrace=False)

    def _requests(self, item: EntryItem) -> list[RunRequest]:
        return [self._factory.request(item.entry.id, n) for n in range(self._replicates or 1)]

    def _records(self, item: EntryItem) -> Iterator[RunRecord]:
        """Yield the record of each replicate. Make the runs now, unless they started early."""

        def run(request: RunRequest) -> RunRecord:
            return self._runner.run(item, request, warn, console=TerminalConsole(item, item.entry))

        def warn(text: str) -> None:
            item.warn(pytest.PytestWarning(text))

        if self._prefetcher and (early_runs := self._prefetcher.take(item)):
            for early_run in early_runs:
                record = self._runner.wait(item, early_run)
                seconds = item.stash.get(_RUN_SECONDS, 0)
                item.stash[_RUN_SECONDS] = seconds + record.runtime_ms / 1000
                yield record
        else:
            for request in self._requests(item):
                yield run_now(self._runner.pool, request, run)


def _describe_failure(item: EntryItem, record: RunRecord) -> str:
    return f"{headline(item.entry, record)}\n\n{describe_run(item.entry, record)}"
