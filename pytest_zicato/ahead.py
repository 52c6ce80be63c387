"""Many runs in flight for entries that are ordinary tests. Each test then waits for its own."""

from __future__ import annotations

import contextlib
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from pytest_zicato.collection import EntryItem
from pytest_zicato.rehearsal import rehearse
from pytest_zicato.site import Site
from zicato.evolve.throttle import Throttle
from zicato.running.record import RunRecord

Attempt = Callable[[], RunRecord]


def share_of(nodeid: str, shares: int) -> int:
    """Entries with the same share go to the same xdist worker."""
    return zlib.crc32(nodeid.encode()) % shares


class Ahead:
    def __init__(self, config: pytest.Config, site: Site, in_flight: int) -> None:
        self._site, self._threads = site, ThreadPoolExecutor(in_flight, "zicato-run")
        self._throttle, self._flying, self._room = Throttle(in_flight), 0, threading.Condition()
        self._seen: set[str] = set()
        self._runs: dict[str, list[Future[RunRecord]]] = {}
        config.add_cleanup(self._close)

    def has_seen(self, item: EntryItem) -> bool:
        return item.nodeid in self._seen

    def launch(
        self,
        items: Sequence[EntryItem],
        attempts: Callable[[EntryItem, Mapping[str, str]], list[Attempt]],
        warn: Callable[[str], None],
    ) -> None:
        """Those that may start before their test. An entry that may not be run must not."""
        self._seen.update(item.nodeid for item in items)
        items = [item for item in items if not item.get_closest_marker("xfail")]
        environments = rehearse(items, lambda: self._site.watch(warn), warn)
        for item in items:
            if (shared := environments.get(item.entry.id)) is not None:
                environment = shared | {"PYTEST_CURRENT_TEST": f"{item.nodeid} (call)"}
                self._runs[item.nodeid] = list(
                    map(self._threads.submit, attempts(item, environment))
                )

    def take(self, item: EntryItem) -> list[Future[RunRecord]]:
        return self._runs.pop(item.nodeid, [])

    def paced(self, attempt: Attempt) -> RunRecord:
        """From a thread of ours."""
        with self._seat() as cuts:
            record = attempt()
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
        self._site.host.cancellation.cancel()
        self._threads.shutdown(cancel_futures=True)
