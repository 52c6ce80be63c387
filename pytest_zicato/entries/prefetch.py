"""Many runs in flight for entries that are ordinary tests. Each test then waits for its own."""

from __future__ import annotations

import contextlib
import math
import threading
import warnings
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import pytest

from pytest_zicato.board.collection import Action, EntryItem
from pytest_zicato.execution.console import Unattended
from pytest_zicato.execution.fixture_probe import probe_fixtures
from pytest_zicato.execution.item_runner import ItemRunner
from zicato.engine.throttle import Throttle
from zicato.running.record import RunRecord, RunRequest

SHARES = "zicato_shares"
"""In `workerinput`: into how many shares the board is dealt, if it is."""

Attempt = Callable[[RunRequest], RunRecord]
Plan = Callable[[EntryItem, Attempt], list[Callable[[], RunRecord]]]
"""The runs of an entry, one for each replicate."""


def share_of(nodeid: str, shares: int) -> int:
    """Entries with the same share go to the same xdist worker."""
    return zlib.crc32(nodeid.encode()) % shares


class Prefetcher:
    """The plugin for the entries whose action is `test`."""

    def __init__(
        self, config: pytest.Config, site: ItemRunner, in_flight: int, test: Action, plan: Plan
    ) -> None:
        self._site, self._test, self._plan = site, test, plan
        self._shares: int | None = getattr(config, "workerinput", {SHARES: 1}).get(SHARES)
        self._threads = ThreadPoolExecutor(in_flight, "zicato-run")
        self._throttle, self._flying, self._room = Throttle(in_flight), 0, threading.Condition()
        self._seen: set[str] = set()
        self._runs: dict[str, list[Future[RunRecord]]] = {}
        self._waiting: dict[str, list[Callable[[], RunRecord]]] = {}
        # Under -x, what is spent beyond the first failure is at most what is in flight.
        self._lead = in_flight if config.getoption("maxfail") else math.inf
        config.add_cleanup(self._close)
        config.pluginmanager.register(self)

    def take(self, item: EntryItem) -> list[Future[RunRecord]]:
        """Nothing, for an entry that has to wait for its test."""
        return self._runs.pop(item.nodeid, [])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if getattr(item, "action", None) == self._test and item.nodeid not in self._seen:
            self._launch(list(self._sure_to_run_here(item)), partial(_note, item))
        while self._waiting and len(self._runs) < self._lead:
            name = next(iter(self._waiting))
            self._runs[name] = list(map(self._threads.submit, self._waiting.pop(name)))
        try:
            return (yield)
        finally:  # an item that was not called took nothing
            self._runs.pop(item.nodeid, None)
            self._waiting.pop(item.nodeid, None)

    def _sure_to_run_here(self, first: pytest.Item) -> Iterator[EntryItem]:
        items, shares = first.session.items, self._shares or 1
        for item in items[items.index(first) :] if self._shares else [first]:
            same_share = share_of(item.nodeid, shares) == share_of(first.nodeid, shares)
            if same_share and isinstance(item, EntryItem) and item.action == self._test:
                self._seen.add(item.nodeid)
                if not item.get_closest_marker("xfail"):  # it may say `run=False`
                    yield item

    def _launch(self, items: list[EntryItem], warn: Callable[[str], None]) -> None:
        environments: dict[str, dict[str, str]] = {}
        runs = {
            item: self._plan(item, partial(self._attempt, item, environments)) for item in items
        }
        if sum(map(len, runs.values())) > 1:  # a lone run waits, so that `breakpoint()` works
            environments |= probe_fixtures(items, lambda: self._site.watch(warn), warn)
            for item in items:
                if item.entry.id in environments:
                    self._waiting[item.nodeid] = runs[item]

    def _attempt(
        self, item: EntryItem, environments: Mapping[str, dict[str, str]], order: RunRequest
    ) -> RunRecord:
        environment = environments[order.entry] | {"PYTEST_CURRENT_TEST": f"{item.nodeid} (call)"}
        with self._seat() as cuts:
            record = self._site.run_ahead(item, order, environment, Unattended(item, item.entry))
            with self._room:
                self._throttle.note(record.status == "outage" or record.waited, cuts)
        return record

    @contextlib.contextmanager
    def _seat(self) -> Iterator[int]:
        with self._room:
            self._room.wait_for(lambda: self._flying < self._throttle.limit)
            self._flying += 1
        try:
            yield self._throttle.cuts
        finally:
            with self._room:
                self._flying -= 1
                self._room.notify_all()

    def _close(self) -> None:
        self._site.pool.cancellation.cancel()
        self._threads.shutdown(cancel_futures=True)


def _note(item: pytest.Item, text: str) -> None:
    """A warning that `-W error` does not turn into the failure of whichever test came first."""
    kind = pytest.PytestWarning
    message = warnings.WarningMessage(kind(text), kind, str(item.path), 1)
    details = {"when": "runtest", "nodeid": item.nodeid, "location": None}
    item.config.hook.pytest_warning_recorded.call_historic(
        kwargs={"warning_message": message, **details}
    )
