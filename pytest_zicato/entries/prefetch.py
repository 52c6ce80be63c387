"""Starts the runs of entries before their tests, so that many can be in flight at once.

The tests still run one by one in pytest's order, and each waits for its own runs.
"""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Generator
from concurrent.futures import Future
from functools import partial

import pytest

from pytest_zicato.board.collection import Action, EntryItem
from pytest_zicato.distributed.process import share_of_concurrency
from pytest_zicato.distributed.shards import items_sure_to_run_here
from pytest_zicato.entries.debug_terminal import UnattendedConsole, shows_output_live
from pytest_zicato.entries.scheduling import BackgroundRuns
from pytest_zicato.execution.fixture_probe import probe_fixtures
from pytest_zicato.execution.item_runner import ItemRunner
from zicato.contract.settings import Project
from zicato.running.open_files import fit_concurrency
from zicato.running.record import RunRecord, RunRequest


def runs_in_flight(config: pytest.Config, project: Project) -> int:
    """Return how many runs this process may have in flight: 1 if a person is watching them."""
    share = share_of_concurrency(config, project.settings.concurrency or 1)
    in_flight = fit_concurrency(share)
    is_watched = config.getoption("--pdb", False) or shows_output_live(config)
    return 1 if is_watched or config.getoption("--setup-only", False) else in_flight


class Prefetcher:
    """Starts the runs of the entries whose test body is `action`. This is a pytest plugin."""

    def __init__(
        self,
        config: pytest.Config,
        runner: ItemRunner,
        *,
        in_flight: int,
        action: Action,
        requests_for: Callable[[EntryItem], list[RunRequest]],
    ) -> None:
        self._runner = runner
        self._background = BackgroundRuns(runner.pool, self._run, slots=in_flight)
        self._action = action
        self._requests_for = requests_for
        # Under -x, only the entries in flight may be paid for after the first failure.
        self._max_entries_ahead = in_flight if config.getoption("--maxfail") else None
        self._examined: set[str] = set()
        self._prepared: dict[str, tuple[EntryItem, dict[str, str]]] = {}
        """The item and environment of each entry that may start early, by entry id."""
        self._waiting: dict[pytest.Item, list[RunRequest]] = {}
        self._started: dict[pytest.Item, list[Future[RunRecord]]] = {}
        config.add_cleanup(self._background.close)

    def take(self, item: EntryItem) -> list[Future[RunRecord]]:
        """Return an entry's early runs, one for each replicate, or none if it had to wait."""
        return self._started.pop(item, [])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Before each test, start as many of the coming runs as are allowed."""
        if getattr(item, "action", None) == self._action and item.nodeid not in self._examined:
            self._examine_from(item)
        self._start_waiting_runs()
        try:
            return (yield)
        finally:  # An item that was skipped has not taken its runs.
            self._started.pop(item, None)
            self._waiting.pop(item, None)

    def _examine_from(self, current: pytest.Item) -> None:
        """Find out which of the coming entries may start early, and queue their requests."""
        entries = [
            item
            for item in items_sure_to_run_here(current)
            if isinstance(item, EntryItem) and item.action == self._action
        ]
        self._examined.update(item.nodeid for item in entries)
        requests = {
            item: self._requests_for(item)
            for item in entries
            if not item.get_closest_marker("xfail")  # The mark may say `run=False`.
        }
        if sum(map(len, requests.values())) <= 1:
            return  # A lone run waits for its test, so that `breakpoint()` works.
        warn = partial(_record_warning, current)
        after_setup = partial(self._runner.warn_of_patches, warn)
        environments = probe_fixtures(list(requests), after_setup=after_setup, warn=warn)
        for item in requests:
            # An entry that was collected twice starts early only once.
            if item.entry.id in environments and item.entry.id not in self._prepared:
                self._prepared[item.entry.id] = (item, environments[item.entry.id])
                self._waiting[item] = requests[item]

    def _start_waiting_runs(self) -> None:
        limit = self._max_entries_ahead
        room = None if limit is None else limit - len(self._started)
        items = list(itertools.islice(self._waiting, room))
        if not items:
            return
        runs = self._background.start([each for item in items for each in self._waiting[item]])
        for item in items:
            self._started[item] = [runs[request] for request in self._waiting.pop(item)]

    def _run(self, request: RunRequest) -> RunRecord:
        """Make one attempt at a run, on a background thread."""
        item, environment = self._prepared[request.entry]
        environment = environment | {"PYTEST_CURRENT_TEST": f"{item.nodeid} (call)"}
        console = UnattendedConsole(item, item.entry)
        return self._runner.run_early(item, request, environment, console=console)


def _record_warning(item: pytest.Item, text: str) -> None:
    """Add a warning to pytest's summary, without letting `-W error` fail an unrelated test."""
    kind = pytest.PytestWarning
    message = warnings.WarningMessage(kind(text), kind, str(item.path), 1)
    details = {"when": "runtest", "nodeid": item.nodeid, "location": None}
    item.config.hook.pytest_warning_recorded.call_historic(
        kwargs={"warning_message": message, **details}
    )
