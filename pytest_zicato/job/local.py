"""Runs a job's items in this process, when there are no xdist workers."""

from __future__ import annotations

import threading

import pytest

from pytest_zicato import _compat
from pytest_zicato.execution.backend import JobControl
from pytest_zicato.execution.job_items import JobItems
from zicato.running.record import RunRequest
from zicato.source.snapshot import Snapshot


class LocalBackend:
    """Implements `Backend` by replacing pytest's test loop. This is a pytest plugin."""

    def __init__(self, controller: JobControl, items: JobItems) -> None:
        self._controller = controller
        self._items = items
        self._awake = threading.Event()

    def submit(self, request: RunRequest, snapshot: Snapshot) -> None:
        self._items.pool.add_snapshot(snapshot)
        self._items.launch(request, self.wake)

    def retire(self, digest: str) -> None:
        self._items.pool.retire(digest)

    def cancel(self) -> None:
        self._items.pool.cancellation.cancel()

    def wake(self) -> None:
        self._awake.set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        """Start the job, and run each item as it becomes ready, until the job has ended."""
        if session.config.getoption("--collect-only") or _compat.had_collection_errors(session):
            return None
        self._controller.begin(self, 1, self._items.entry_ids(session))
        while not (self._controller.finished or _compat.is_stopping(session)):
            if not self._items.has_item:
                self._awake.wait()
                self._awake.clear()
            self._controller.serve()
            if self._items.has_item:
                item = self._items.next_item()
                item.ihook.pytest_runtest_protocol(item=item, nextitem=self._items.placeholder)
        return True
