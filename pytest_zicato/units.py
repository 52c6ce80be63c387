"""Making each order a test invocation, whose report carries the run's record back."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pytest

from pytest_zicato.activation import board_arguments
from pytest_zicato.collection import Collector, EntryItem
from pytest_zicato.rehearsal import rehearse
from pytest_zicato.site import Site
from zicato.contract.board import Board
from zicato.contract.scoring import Scoring
from zicato.running.host import Host
from zicato.running.record import Order, RunRecord
from zicato.text import one_line

RECORD = "zicato_record"
"""The attribute of a teardown report that holds the record, as JSON."""
OUTCOME = "zicato_outcome"
"""The attribute of a call report that says how to show it."""


@dataclass
class _Unit:
    order: Order
    ahead: Future[RunRecord] | None = None
    """The run, if it was made before its item."""
    record: RunRecord | None = None
    obstacle: str = ""


_UNIT = pytest.StashKey[_Unit]()


class Units:
    """The collected entries serve as templates, and never run themselves.

    With room for several in flight, runs are made on threads, and each gets its item when it ends.
    """

    def __init__(
        self,
        config: pytest.Config,
        host: Host,
        board: Board,
        scoring: Scoring,
        warn: Callable[[str], None],
        in_flight: int,
    ) -> None:
        self.host, self._site, self._warn = host, Site(config, host, board, scoring), warn
        self._templates: dict[str, EntryItem] = {}
        self._in_flight, self._environments = in_flight, dict[str, dict[str, str]]()
        self._threads = ThreadPoolExecutor(in_flight, "zicato-run")
        self._ready: deque[_Unit] = deque()
        config.add_cleanup(self._close)
        config.args = board_arguments(config, host.project.board)
        config.pluginmanager.register(Collector(config, host.project.board, board, self._run))
        config.pluginmanager.register(self)

    @pytest.hookimpl(tryfirst=True)  # before xdist tells the controller, who then sends orders
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._templates = {item.name: item for item in session.items if isinstance(item, EntryItem)}
        only_looks = session.config.option.collectonly or session.config.getoption(
            "setuponly", False
        )
        if self._in_flight > 1 and not only_looks:
            self._environments = rehearse(
                list(self._templates.values()), lambda: self._site.watch(self._warn), self._warn
            )

    def launch(self, order: Order, ready: Callable[[], None]) -> None:
        """From any thread. `ready` is called, on any thread, once `next_item` has one more."""

        def enlist(run: Future[RunRecord] | None) -> None:
            self._ready.append(_Unit(order, run))
            ready()

        if (environment := self._environments.get(order.entry)) is None:
            enlist(None)
            return
        template = self._templates[order.entry]
        test = f"{template.nodeid.rpartition('::')[0]}::{order.name} (call)"
        environment = environment | {"PYTEST_CURRENT_TEST": test}
        run = self._threads.submit(self._site.run_ahead, template, order, environment)
        run.add_done_callback(enlist)

    @property
    def has_item(self) -> bool:
        return bool(self._ready)

    def next_item(self) -> EntryItem:
        order = (unit := self._ready.popleft()).order
        item = self._templates[order.entry].copy(order.name, self._run)
        item.stash[_UNIT] = unit
        item.user_properties += [("generation", order.generation), ("replicate", order.replicate)]
        return item

    @property
    def placeholder(self) -> EntryItem:
        """As the next item, this keeps wider-scoped fixtures alive between units."""
        return next(iter(self._templates.values()))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        if _UNIT in item.stash:
            # pytest's own protocol, since a plugin's rerun would replace a measurement.
            runner: Any = item.config.pluginmanager.getplugin("runner")
            runner.pytest_runtest_protocol(item=item, nextitem=nextitem)
        return True

    def _close(self) -> None:
        self.host.cancellation.cancel()
        self._threads.shutdown(cancel_futures=True)

    def _run(self, item: EntryItem) -> None:
        unit = item.stash[_UNIT]
        unit.record = record = (
            self._site.wait(item, unit.ahead)
            if unit.ahead
            else self._site.run(item, unit.order, self._warn)
        )
        item.user_properties += [("status", record.status), ("score", record.score)]
        if not record.scored:
            pytest.skip(f"{record.status}: {one_line(record.error)}")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        unit = item.stash[_UNIT]
        record = unit.record
        if report.failed or (report.skipped and record is None):
            cause = one_line(call.excinfo.exconly()) if call.excinfo else report.outcome
            what = "it was skipped" if report.skipped else f"its {call.when} failed"
            unit.obstacle = unit.obstacle or f"{what} ({cause})."
        if call.when == "call" and record and not report.failed:
            missed = record.status == "completed" and record.passed is False
            setattr(report, OUTCOME, "missed" if missed else record.status)
        if call.when == "call" and record and unit.ahead:
            report.duration = record.runtime_ms / 1000
        if call.when == "teardown":
            record = record or RunRecord.of(unit.order, "missing", "it was not run.")
            if unit.obstacle:
                record.status, record.error = "missing", unit.obstacle
            setattr(report, RECORD, record.model_dump_json())
        return report
