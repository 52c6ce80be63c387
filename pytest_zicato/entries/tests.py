"""`pytest board.jsonl`: entries as ordinary tests."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterator
from functools import partial

import pytest

from pytest_zicato.board.collection import Collector, EntryItem
from pytest_zicato.entries.prefetch import Attempt, Prefetcher
from pytest_zicato.entries.replicates import RATE
from pytest_zicato.execution.console import LIVE, Console, expect_no_coverage_here
from pytest_zicato.execution.item_runner import ItemRunner, order_for, worker_pool
from zicato.contract.loading import load_contract, read_texts
from zicato.contract.settings import Project
from zicato.errors import ConfigError
from zicato.isolation.open_files import most_in_flight
from zicato.llm.outages import Backoff
from zicato.report.runs import describe_run, headline, pass_rate, succeeded
from zicato.running.callables import callable_problems
from zicato.running.record import RunRecord, RunRequest, run_seed
from zicato.stats.constants import FLOAT_TOLERANCE

_RAN = pytest.StashKey[bool]()
_SECONDS = pytest.StashKey[float]()


class Entries:
    def __init__(self, config: pytest.Config, project: Project) -> None:
        contract = load_contract(project, read_texts(project), None)
        if problems := list(callable_problems(project)):
            raise ConfigError(*problems)
        option = config.option
        self._seed, self._replicates = option.zicato_seed or 0, option.zicato_replicates
        self._patience = project.settings.outage_patience_seconds
        pool = worker_pool(config, project, self._seed)
        self._site = ItemRunner(config, pool, contract.board, contract.scoring)
        self._order = order_for(config, pool)
        config.pluginmanager.register(Collector(config, project.board, contract.board, self._test))

        given = getattr(config, "workerinput", {})
        workers = given.get("workercount", 1)
        number = int(re.sub(r"\D", "", given.get("workerid", "")) or 0) % workers
        in_flight = most_in_flight(len(range(number, project.settings.concurrency or 1, workers)))
        watched = config.getoption("usepdb", False) or config.getoption("capture", "no") in LIVE
        self._ahead = None
        if in_flight > 1 and not (watched or config.getoption("setuponly", False)):
            self._ahead = Prefetcher(config, self._site, in_flight, self._test, self._plan)
        if tether := given.pop("zicato_tether", None):
            tether.setcallback(lambda _: pool.cancellation.cancel(), endmarker=None)
        elif config.getoption("tx", None) and not given:
            from pytest_zicato.distributed.shards import ShardPlugin

            config.pluginmanager.register(ShardPlugin(config, pool.folder, bool(self._ahead)))

    def _plan(self, item: EntryItem, attempt: Attempt) -> list[Callable[[], RunRecord]]:
        return [partial(self._run, item, n, attempt) for n in range(self._replicates or 1)]

    def _records(self, item: EntryItem) -> Iterator[RunRecord]:
        def attempt(order: RunRequest) -> RunRecord:
            return self._site.run(item, order, warn, Console(item, item.entry))

        def warn(text: str) -> None:
            item.warn(pytest.PytestWarning(text))

        if self._ahead and (runs := self._ahead.take(item)):
            for run in runs:
                record = self._site.wait(item, run)
                item.stash[_SECONDS] = item.stash.get(_SECONDS, 0) + record.runtime_ms / 1000
                yield record
        else:
            yield from (run() for run in self._plan(item, attempt))

    def _test(self, item: EntryItem) -> None:
        __tracebackhide__ = True
        item.stash[_RAN], entry, records = True, item.entry, []
        for record in self._records(item):
            records.append(record)
            if record.status == "outage":
                item.session.shouldstop = "an outage did not pass"
            elif record.status == "cancelled":
                item.session.shouldstop = "the controller has gone"
            if not record.scored:
                pytest.fail(
                    f"{headline(entry, record)}\n\n{describe_run(entry, record)}", pytrace=False
                )
        failures = [record for record in records if not succeeded(record)]
        passed, summary = len(records) - len(failures), ""
        if self._replicates:
            item.user_properties.append((RATE, rate := pass_rate(passed, len(records))))
            summary = f"{rate}; replicate {failures[0].replicate}: " if failures else ""
        floor = entry.min_pass_rate if len(records) > 1 and entry.min_pass_rate is not None else 1
        if passed / len(records) < floor - FLOAT_TOLERANCE:
            details = describe_run(entry, failures[0])
            pytest.fail(f"{summary}{headline(entry, failures[0])}\n\n{details}", pytrace=False)

    def _run(self, item: EntryItem, replicate: int, attempt: Attempt) -> RunRecord:
        seed, backoff = run_seed(self._seed, item.entry.id, replicate), Backoff(self._patience)
        order = self._order._replace(entry=item.entry.id, replicate=replicate, seed=seed)
        while True:
            record = attempt(order)
            if not record.retry or (delay := backoff.next_delay(record.retry_after)) is None:
                return record
            self._site.pool.cancellation.wait([], delay)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "call":
            report.duration = item.stash.get(_SECONDS, report.duration)
        if call.when == "call" and _RAN in item.stash and item.config.getoption("usepdb", False):
            call.excinfo = None  # or pytest would open a second debugger, in our own frames
        return report

    def pytest_collection_finish(self) -> None:
        expect_no_coverage_here()
