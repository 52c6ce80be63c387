"""Running the units in this process, when there are no xdist workers."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

import pytest

from pytest_zicato.execution.job_items import JobItems
from zicato.running.record import RunRequest
from zicato.source.snapshot import Snapshot

if TYPE_CHECKING:
    from pytest_zicato.job.controller import Controller


class LocalBackend:
    def __init__(self, controller: Controller, units: JobItems) -> None:
        self._controller, self._units = controller, units
        self._awake = threading.Event()

    def submit(self, order: RunRequest, snapshot: Snapshot) -> None:
        self._units.pool.add_snapshot(snapshot)
        self._units.launch(order, self.wake)

    def retire(self, digest: str) -> None:
        self._units.pool.retire(digest)

    def cancel(self) -> None:
        self._units.pool.cancellation.cancel()

    def wake(self) -> None:
        self._awake.set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if session.config.option.collectonly or session.testsfailed:
            return None
        self._controller.begin(self, 1, self._units.entries(session))
        while not (self._controller.finished or session.shouldstop or session.shouldfail):
            if not self._units.has_item:
                self._awake.wait()
                self._awake.clear()
            self._controller.serve()
            if self._units.has_item:
                item = self._units.next_item()
                item.ihook.pytest_runtest_protocol(item=item, nextitem=self._units.placeholder)
        return True
