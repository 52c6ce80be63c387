"""Making each order a test invocation, whose report carries the run's record back."""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass

import pytest

from pytest_zicato.activation import board_arguments
from pytest_zicato.collection import Collector, EntryItem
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
    record: RunRecord | None = None
    obstacle: str = ""


_UNIT = pytest.StashKey[_Unit]()


class Units:
    """The collected entries serve as templates, and never run themselves."""

    def __init__(
        self,
        config: pytest.Config,
        host: Host,
        board: Board,
        scoring: Scoring,
        warn: Callable[[str], None],
    ) -> None:
        self.host, self._site, self._warn = host, Site(config, host, board, scoring), warn
        self._templates: dict[str, EntryItem] = {}
        config.args = board_arguments(config, host.project.board)
        config.pluginmanager.register(Collector(config, host.project.board, board, self._run))
        config.pluginmanager.register(self)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._templates = {item.name: item for item in session.items if isinstance(item, EntryItem)}

    def item(self, order: Order) -> EntryItem:
        item = self._templates[order.entry].copy(order.name, self._run)
        item.stash[_UNIT] = _Unit(order)
        item.user_properties += [("generation", order.generation), ("replicate", order.replicate)]
        return item

    @property
    def placeholder(self) -> EntryItem:
        """As the next item, this keeps wider-scoped fixtures alive between units."""
        return next(iter(self._templates.values()))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        return None if _UNIT in item.stash else True

    def _run(self, item: EntryItem) -> None:
        unit = item.stash[_UNIT]
        unit.record = record = self._site.run(item, unit.order, self._warn)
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
        if call.when == "teardown":
            record = record or RunRecord.of(unit.order, "missing", "it was not run.")
            if unit.obstacle:
                record.status, record.error = "missing", unit.obstacle
            setattr(report, RECORD, record.model_dump_json())
        return report
