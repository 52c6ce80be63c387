"""Making each order a test invocation, whose report carries the run's record back."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pytest

from pytest_zicato.board.collection import Collector, EntryItem
from pytest_zicato.board.selection import select_entries
from pytest_zicato.execution.fixture_probe import probe_fixtures
from pytest_zicato.execution.item_runner import ItemRunner
from pytest_zicato.marked.fixture import HARNESS, HarnessFixture
from pytest_zicato.marked.items import copy_test, entry_id, is_marked
from pytest_zicato.marked.parameters import plain_parameters
from pytest_zicato.marked.scored import Used, settle
from zicato._util.hashing import digest
from zicato._util.redaction import Redactor
from zicato._util.text import one_line
from zicato.contract.board import Board, MarkedTest
from zicato.contract.scoring import Scoring
from zicato.running.record import RunRecord, RunRequest
from zicato.running.server_pool import ServerPool

RECORD = "zicato_record"
"""The attribute of a teardown report that holds the record, as JSON."""
ORDER = "zicato_order"
"""The attribute of every report that names its order."""
OUTCOME = "zicato_outcome"
"""The attribute of a call report that says how to show it."""


@dataclass
class _Unit:
    order: RunRequest
    ahead: Future[RunRecord] | None = None
    """The run, if it was made before its item."""
    record: RunRecord | None = None
    obstacle: str = ""
    errors: list[BaseException] = field(default_factory=list)
    """What a marked test, and its subtests, have raised."""


_UNIT = pytest.StashKey[_Unit]()


class JobItems:
    """The collected entries serve as templates, and never run themselves.

    With room for several in flight, runs are made on threads, and each gets its item when it ends.
    """

    def __init__(
        self,
        config: pytest.Config,
        pool: ServerPool,
        board: Board,
        scoring: Scoring,
        warn: Callable[[str], None],
        in_flight: int,
    ) -> None:
        self.pool, self._site, self._warn = pool, ItemRunner(config, pool, board, scoring), warn
        self._board = board
        self._used = Used(pool.project.root) if len(board.lines) < len(board.entries) else None
        self._runner: Any = config.pluginmanager.getplugin("runner")
        self._templates: dict[str, pytest.Function] = {}
        self._in_flight, self._environments = in_flight, dict[str, dict[str, str]]()
        self._threads = ThreadPoolExecutor(in_flight, "zicato-run")
        self._ready: deque[_Unit] = deque()
        config.add_cleanup(self._close)
        select_entries(config, pool.project, board)
        config.option.runxfail = True  # a known failure is just what a challenger may mend
        config.pluginmanager.register(Collector(config, pool.project.board, board, self._run))
        config.pluginmanager.register(self)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        yield
        if others := [item for item in items if not self._entry_of(item)]:
            items[:] = filter(self._entry_of, items)
            config.hook.pytest_deselected(items=others)

    def entries(self, session: pytest.Session) -> list[str]:
        return list(map(self._entry_of, session.items))

    def _entry_of(self, item: pytest.Item) -> str:
        if isinstance(item, EntryItem):
            return item.name
        name = entry_id(item, self.pool.project.root) if is_marked(item) else ""
        return name if name in self._board.by_id else ""

    @pytest.hookimpl(tryfirst=True)  # before xdist tells the controller, who then sends orders
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config, items = session.config, session.items
        self._templates = {self._entry_of(i): i for i in items if isinstance(i, pytest.Function)}
        if unsteady := self._unsteady():
            self._warn(
                f"the parameters of {unsteady[0]} differ between processes, so every command rolls "
                "the epoch, and workers run different cases. Draw them from a fixed seed."
            )
        if (
            self._in_flight == 1
            or config.option.collectonly
            or config.getoption("setuponly", False)
        ):
            return
        entries = [item for item in items if isinstance(item, EntryItem)]
        watch = partial(self._site.watch, self._warn)
        if len(entries) == len(items):
            self._environments = probe_fixtures(entries, watch, self._warn)
        else:  # a marked test in between would take down all but the session's fixtures
            self._warn("each worker runs marked tests one at a time. Add workers with -n.")
            self._environments = probe_fixtures(entries, watch, self._warn, ["session"])

    def _unsteady(self) -> list[str]:
        portable = Redactor({}, self.pool.project.root)
        return [
            name
            for name, item in self._templates.items()
            if isinstance(test := self._board.by_id[name], MarkedTest)
            and digest(plain_parameters(item, portable)) != test.parameters_hash
        ]

    def launch(self, order: RunRequest, ready: Callable[[], None]) -> None:
        """From any thread. `ready` is called, on any thread, once `next_item` has one more."""

        def enlist(run: Future[RunRecord] | None) -> None:
            self._ready.append(_Unit(order, run))
            ready()

        template, environment = self._templates[order.entry], self._environments.get(order.entry)
        if environment is None or not isinstance(template, EntryItem):
            enlist(None)
            return
        test = f"{template.nodeid.rpartition('::')[0]}::{order.name} (call)"
        environment = environment | {"PYTEST_CURRENT_TEST": test}
        run = self._threads.submit(self._site.run_ahead, template, order, environment)
        run.add_done_callback(enlist)

    @property
    def has_item(self) -> bool:
        return bool(self._ready)

    def next_item(self) -> pytest.Function:
        order = (unit := self._ready.popleft()).order
        template, entry = self._templates[order.entry], self._board.by_id[order.entry]
        if isinstance(template, EntryItem):
            item: pytest.Function = template.copy(order.name, self._run)
        else:
            item = copy_test(template, order.name.removeprefix(order.entry))
            prepare = partial(self._site.prepare, entry, order, self._warn, None)
            item.stash[HARNESS] = HarnessFixture(item, prepare)
        item.stash[_UNIT] = unit
        item.user_properties += [("generation", order.generation), ("replicate", order.replicate)]
        return item

    @property
    def placeholder(self) -> pytest.Function:
        """Stands for the next item, which is not yet known."""
        return next(iter(self._templates.values()))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        if unit := item.stash.get(_UNIT, None):
            # Its template, as the next item, keeps wider-scoped fixtures alive between units.
            sibling = nextitem and self._templates[unit.order.entry]
            # pytest's own protocol, since a plugin's rerun would replace a measurement.
            self._runner.pytest_runtest_protocol(item=item, nextitem=sibling)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self._used and _UNIT in item.stash:
            # Only now is it known which of the last unit's module and class must go.
            self._runner.pytest_runtest_teardown(item=item, nextitem=item)
            self._site.remember()
            self._used.reads.listens = HARNESS in item.stash

    def _close(self) -> None:
        self.pool.cancellation.cancel()
        self._threads.shutdown(cancel_futures=True)

    def _run(self, item: EntryItem) -> None:
        unit = item.stash[_UNIT]
        unit.record = record = (
            self._site.wait(item, unit.ahead)
            if unit.ahead
            else self._site.run(item, unit.order, self._warn)
        )
        if not record.scored:
            pytest.skip(f"{record.status}: {one_line(record.error)}")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        unit = item.stash[_UNIT]
        setattr(report, ORDER, unit.order.name)
        if self._used and HARNESS in item.stash and call.when != "teardown":
            unit.record = settle(item.stash[HARNESS], call, report, unit.errors, self._used)
        record = unit.record
        if record and call.when != "teardown":
            item.user_properties += [("status", record.status), ("score", record.score)]
        if report.failed or (report.skipped and record is None):
            cause = one_line(call.excinfo.exconly()) if call.excinfo else report.outcome
            what = "it was skipped" if report.skipped else f"its {call.when} failed"
            unit.obstacle = unit.obstacle or f"{what} ({cause})."
        if call.when != "teardown" and record and not report.failed:
            missed = record.status == "completed" and record.passed is False
            setattr(report, OUTCOME, "missed" if missed else record.status)
        if call.when == "call" and record and unit.ahead:
            report.duration = record.runtime_ms / 1000
        if call.when == "teardown":
            record = record or RunRecord.of(unit.order, "missing", "it never called the harness.")
            if unit.obstacle:
                record.status, record.error = "missing", unit.obstacle
            setattr(report, RECORD, record.model_dump_json())
            if self._used:
                self._used.end_test(told=record.scored and HARNESS in item.stash)
        return report
