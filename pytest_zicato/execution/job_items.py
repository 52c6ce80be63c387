"""Turns each run request of a job into a pytest item, whose report carries the record back."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import pytest

from pytest_zicato import _compat
from pytest_zicato.board.collection import BoardCollector, EntryItem
from pytest_zicato.board.selection import select_entries
from pytest_zicato.execution.first_turns import FirstTurns
from pytest_zicato.execution.fixture_probe import probe_fixtures
from pytest_zicato.execution.item_runner import ItemRunner, Warn
from pytest_zicato.marked.fixture import HARNESS, HarnessFixture
from pytest_zicato.marked.items import copy_test, entry_id, is_marked
from pytest_zicato.marked.opening import Opening, opening_of
from pytest_zicato.marked.parameters import plain_parameters
from pytest_zicato.marked.scoring import UsedFiles, score_test
from zicato._util.hashing import digest
from zicato._util.redaction import Redactor
from zicato._util.text import name_some, one_line
from zicato.contract.board import Board, MarkedTest
from zicato.contract.scoring import Scoring
from zicato.running.record import RunRecord, RunRequest
from zicato.running.server_pool import ServerPool

RECORD = "zicato_record"
"""The attribute of a teardown report that holds the run's record, as JSON."""
REQUEST = "zicato_request"
"""The attribute of every report that holds the name of the run's request."""
OUTCOME = "zicato_outcome"
"""The attribute of a call report that says how the terminal should show the run."""


@dataclass
class _RunState:
    """Holds what is known of one run while its item goes through pytest."""

    request: RunRequest
    early_run: Future[RunRecord] | None
    """The run, if it was made before its item."""
    record: RunRecord | None = None
    problem: str = ""
    """Why the run cannot count, if pytest skipped or failed its item."""
    errors: list[BaseException] = field(default_factory=list)
    """What a marked test and its subtests have raised."""


_STATE = pytest.StashKey[_RunState]()


class JobItems:
    """Makes and runs the items of a job in this process. It registers itself as a pytest plugin.

    The collected items are only templates: each request runs as a copy of one. If `in_flight` is
    above 1, runs are made on threads, and each gets its item once it has ended.
    """

    def __init__(
        self,
        config: pytest.Config,
        pool: ServerPool,
        board: Board,
        scoring: Scoring,
        *,
        warn: Warn,
        in_flight: int,
    ) -> None:
        self.pool = pool
        self._runner = ItemRunner(config, pool, board, scoring)
        self._board = board
        self._warn = warn
        self._in_flight = in_flight
        has_marked_tests = len(board.lines) < len(board.entries)
        self._used_files = UsedFiles(pool.project.root) if has_marked_tests else None
        self._templates: dict[str, pytest.Function] = {}
        self._environments: dict[str, dict[str, str]] = {}
        self._threads = ThreadPoolExecutor(in_flight, "zicato-run")
        self._openings: dict[str, Opening] = {}
        self._first_turns = FirstTurns(config, pool, slots=in_flight)
        self._ready: deque[_RunState] = deque()
        config.add_cleanup(self._close)
        select_entries(config, pool.project, board)
        _compat.ignore_xfail_marks(config)  # A known failure is just what a challenger may fix.
        config.pluginmanager.register(BoardCollector(config, pool.project.board, board, self._run))
        config.pluginmanager.register(self)

    # What a backend calls.

    def entry_ids(self, session: pytest.Session) -> list[str]:
        """Return the ids of the entries that pytest has collected."""
        return list(map(self._entry_id, session.items))

    def launch(self, request: RunRequest, on_ready: Callable[[], None]) -> None:
        """Start a run, or queue it for its item. Any thread may call this.

        `on_ready` is called, on any thread, once `next_item` has an item for it.
        """

        def make_ready(early_run: Future[RunRecord] | None) -> None:
            self._ready.append(_RunState(request, early_run))
            on_ready()

        template = self._templates[request.entry]
        environment = self._environments.get(request.entry)
        if opening := self._openings.get(request.entry):
            entry = self._board.by_id[request.entry]
            prepare = partial(self._runner.prepare_early, entry, request, None)
            name = template.nodeid + request.name.removeprefix(request.entry)
            if turn := self._first_turns.offer(request.name, name, opening, prepare):
                turn.add_done_callback(lambda _: make_ready(None))
                return
        if environment is None or not isinstance(template, EntryItem):
            make_ready(None)
            return
        test = f"{template.nodeid.rpartition('::')[0]}::{request.name} (call)"
        environment = environment | {"PYTEST_CURRENT_TEST": test}
        run = self._threads.submit(self._runner.run_early, template, request, environment)
        run.add_done_callback(make_ready)

    @property
    def has_item(self) -> bool:
        return bool(self._ready)

    def next_item(self) -> pytest.Function:
        """Return a new item for the request that has been ready the longest."""
        state = self._ready.popleft()
        request = state.request
        template = self._templates[request.entry]
        if isinstance(template, EntryItem):
            item: pytest.Function = template.copy(request.name, self._run)
        else:
            item = copy_test(template, request.name.removeprefix(request.entry))
            entry = self._board.by_id[request.entry]
            prepare = partial(self._runner.prepare, entry, request, self._warn)
            take = partial(self._first_turns.take, request.name, item, self._warn)
            item.stash[HARNESS] = HarnessFixture(item, prepare, take)
        item.stash[_STATE] = state
        item.user_properties.append(("generation", request.generation))
        item.user_properties.append(("replicate", request.replicate))
        return item

    @property
    def placeholder(self) -> pytest.Function:
        """An item to give pytest as `nextitem`, since the real next item is not known yet."""
        return next(iter(self._templates.values()))

    # Collection.

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        """Deselect the tests that are not on the board."""
        yield
        if others := [item for item in items if not self._entry_id(item)]:
            items[:] = filter(self._entry_id, items)
            config.hook.pytest_deselected(items=others)

    # This must come before xdist tells the controller, which then sends requests.
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Keep the collected items as templates, and find out which may start early."""
        config = session.config
        self._templates = {
            self._entry_id(item): item
            for item in session.items
            if isinstance(item, pytest.Function)
        }
        if varying := self._tests_with_varying_parameters():
            self._warn(
                f"the parameters of {varying[0]} differ between processes, so every command opens "
                "a new epoch, and workers run different cases. Draw them from a fixed seed."
            )
        is_dry_run = config.getoption("--collect-only") or config.getoption("--setup-only", False)
        if self._in_flight > 1 and not is_dry_run:
            self._environments = self._probe(session.items)

    def _probe(self, items: list[pytest.Item]) -> dict[str, dict[str, str]]:
        """Return the environment of each entry that may start early, by id."""
        entries = [item for item in items if isinstance(item, EntryItem)]
        after_setup = partial(self._runner.warn_of_patches, self._warn)
        probe = partial(probe_fixtures, entries, after_setup=after_setup, warn=self._warn)
        if len(entries) == len(items):
            return probe()
        tests = {n: t for n, t in self._templates.items() if not isinstance(t, EntryItem)}
        self._openings = {n: found for n, test in tests.items() if (found := opening_of(test))}
        if waiting := [name for name in tests if name not in self._openings]:
            self._warn(
                f"each worker runs these marked tests one at a time: {name_some(waiting)}. To run "
                "many at once, a test must begin by calling harness, and look only at the reply. "
                "Or add workers with -n."
            )
        # A marked test between two entries would tear down all but the session's fixtures.
        return probe(lasting_scopes=["session"])

    def _entry_id(self, item: pytest.Item) -> str:
        """Return the id of a collected item's entry, or "" if it is not on the board."""
        if isinstance(item, EntryItem):
            return item.name
        name = entry_id(item, self.pool.project.root) if is_marked(item) else ""
        return name if name in self._board.by_id else ""

    def _tests_with_varying_parameters(self) -> list[str]:
        """Return the marked tests whose parameters here differ from those in the contract."""
        redactor = Redactor({}, self.pool.project.root)
        return [
            name
            for name, item in self._templates.items()
            if isinstance(test := self._board.by_id[name], MarkedTest)
            and digest(plain_parameters(item, redactor)) != test.parameters_hash
        ]

    # Running an item.

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """Run an item exactly once, since a rerun would replace a measurement. Skip templates."""
        if state := item.stash.get(_STATE, None):
            # With its template as the next item, fixtures of wider scopes stay up between runs.
            _compat.run_without_plugins(item, nextitem and self._templates[state.request.entry])
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """On a board with marked tests, clean up after the last item and watch this one."""
        if self._used_files and _STATE in item.stash:
            # Only now is it known whether the last item's module and class are still needed.
            _compat.tear_down_unneeded_fixtures(item)
            self._runner.before_fixtures()
            if HARNESS in item.stash:
                self._used_files.begin_test()

    def _run(self, item: EntryItem) -> None:
        """Make or await the run of an entry of the board file. This is its test body."""
        state = item.stash[_STATE]
        if state.early_run:
            state.record = self._runner.wait(item, state.early_run)
        else:
            state.record = self._runner.run(item, state.request, self._warn)
        if not state.record.scored:
            pytest.skip(f"{state.record.status}: {one_line(state.record.error)}")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Add `REQUEST`, `OUTCOME` and `RECORD` to an item's reports."""
        report = yield
        state = item.stash[_STATE]
        harness = item.stash.get(HARNESS, None)
        setattr(report, REQUEST, state.request.name)
        if self._used_files and harness and call.when != "teardown":
            state.record = score_test(harness, call, report, state.errors, self._used_files)
        if report.failed or (report.skipped and state.record is None):
            state.problem = state.problem or _describe_problem(call, report)
        if call.when == "teardown":
            self._first_turns.release(state.request.name)
            record = _final_record(state)
            setattr(report, RECORD, record.model_dump_json())
            if self._used_files:
                self._used_files.end_test(was_recorded=record.scored and harness is not None)
        elif state.record:
            _show_record(item, report, state.record)
            if call.when == "call" and state.early_run:
                report.duration = state.record.runtime_ms / 1000
        return report

    def _close(self) -> None:
        self.pool.cancellation.cancel()
        self._threads.shutdown(cancel_futures=True)


def _describe_problem(call: pytest.CallInfo[None], report: pytest.TestReport) -> str:
    """Return why pytest skipped or failed an item, as the error of a missing run."""
    cause = one_line(call.excinfo.exconly()) if call.excinfo else report.outcome
    what = "it was skipped" if report.skipped else f"its {call.when} failed"
    return f"{what} ({cause})."


def _show_record(item: pytest.Item, report: pytest.TestReport, record: RunRecord) -> None:
    """Put a run's result where JUnit XML and the terminal will find it."""
    item.user_properties += [("status", record.status), ("score", record.score)]
    if not report.failed:
        missed = record.status == "completed" and record.passed is False
        setattr(report, OUTCOME, "missed" if missed else record.status)


def _final_record(state: _RunState) -> RunRecord:
    """Return the record to send back. It is "missing" if pytest skipped or failed the item."""
    record = state.record or RunRecord.of(state.request, "missing", "it never called the harness.")
    if state.problem:
        record.status = "missing"
        record.error = state.problem
    return record
