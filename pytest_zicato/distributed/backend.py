"""Schedules a job's runs on xdist's workers. `job_worker.py` is the workers' side.

xdist collects once and then schedules by index, but a job's next runs depend on its earlier
results. So we send *tickets*: very large indexes, which a worker resolves on demand.

1. A worker looks an index up only when the next one arrives. So each first gets one ticket to hold.
2. We send the request on a channel of our own.
3. To run it, we *grant* the held ticket on that channel, and then send the next ticket through
   xdist. Both share one stream, so the grant arrives first.

A worker with several runs in flight starts each when its request arrives, and asks for a grant
when it has ended.
"""

from __future__ import annotations

import contextlib
import functools
import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from pytest_zicato.distributed import _compat, messages
from pytest_zicato.distributed._compat import Channel, Node
from pytest_zicato.distributed.messages import FIRST_TICKET, WorkerJob
from pytest_zicato.distributed.process import FOLDER
from pytest_zicato.execution.backend import JobControl
from pytest_zicato.execution.job_items import REQUEST
from pytest_zicato.execution.reports import report_test
from zicato.contract.loading import Contract
from zicato.contract.settings import Project
from zicato.running.record import RunRequest
from zicato.source.snapshot import Snapshot

logger = logging.getLogger(__name__)


@dataclass
class _Worker:
    """Holds what the controller knows of one worker."""

    channel: Channel
    held_ticket: int = FIRST_TICKET
    has_joined: bool = False
    holds_a_ticket: bool = False
    requests: dict[str, tuple[RunRequest, Snapshot]] = field(default_factory=dict)
    """Those that it has been sent and has not finished, by name."""
    running: str | None = None
    """The node id of the item that has been set up, and not yet torn down."""
    finished_runs: int = 0
    snapshots: set[str] = field(default_factory=set)
    """The digests of the snapshots that it has been sent."""

    def send(self, *message: object) -> bool:
        """Send a message. Return False if the job was cancelled or the worker has died."""
        try:
            self.channel.send(message)
        except OSError:
            return False
        return True


class XdistBackend:
    """Implements `Backend` on the controller. It is a pytest plugin, and xdist's scheduler too."""

    def __init__(
        self,
        config: pytest.Config,
        controller: JobControl,
        *,
        project: Project,
        contract: Contract,
        seed: int,
        folder: Path,
    ) -> None:
        self._config = config
        self._controller = controller
        self._job = WorkerJob(project, contract.texts.board, contract.texts.scoring, seed)
        self._folder = folder
        self._workers: dict[Node, _Worker] = {}
        self._waiting: deque[tuple[RunRequest, Snapshot]] = deque()
        self._inbox: deque[tuple[Node, Sequence[str]]] = deque()
        self._collected: list[Sequence[str]] = []
        self._collections = 0
        self._has_begun = False
        # These three are known once xdist configures its first worker.
        self._any_node: Node = None
        self._worker_count = 1
        self._in_flight = 1

    # The `Backend` protocol.

    def submit(self, request: RunRequest, snapshot: Snapshot) -> None:
        self._waiting.append((request, snapshot))

    def retire(self, digest: str) -> None:
        for worker in self._workers.values():
            if digest in worker.snapshots:
                worker.send(messages.RETIRE, digest)

    def cancel(self) -> None:
        for worker in list(self._workers.values()):
            with contextlib.suppress(OSError):
                worker.channel.close()

    def wake(self) -> None:
        _compat.wake_controller(self._any_node)

    # Hooks of pytest and xdist.

    def pytest_configure_node(self, node: Node) -> None:
        """Open our channel to a new worker, and describe the job to it."""
        _compat.require_wake_up_call(node)
        self._any_node = node
        self._worker_count = _compat.worker_count(node)
        self._in_flight = self._controller.in_flight(self._worker_count)
        channel = _compat.open_channel(node)
        self._workers[node] = _Worker(channel)
        channel.setcallback(functools.partial(self._receive, node))
        given = _compat.input_for(node)
        given[FOLDER] = str(self._folder)
        given[messages.JOB] = (self._job.encode(), channel, self._in_flight)

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self) -> XdistBackend:
        return self

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Follow which request each worker is running, and which it has finished."""
        worker = self._workers.get(_compat.node_of(report))
        if worker is None or (name := vars(report).pop(REQUEST, "")) not in worker.requests:
            return
        if report.when == "teardown":
            del worker.requests[name]
            worker.running = None
            worker.finished_runs += 1
        else:
            worker.running = report.nodeid

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self.cancel()  # An open channel would delay the workers' exit.

    # xdist's scheduler protocol.

    @property
    def nodes(self) -> list[Node]:
        return [node for node, worker in self._workers.items() if worker.has_joined]

    @property
    def collection_is_completed(self) -> bool:
        return self._collections >= self._worker_count

    @property
    def tests_finished(self) -> bool:
        return self._controller.finished

    @property
    def has_pending(self) -> bool:
        return self._has_begun

    def add_node(self, node: Node) -> None:
        self._workers[node].has_joined = True

    def add_node_collection(self, node: Node, collection: Sequence[str], *_: object) -> None:
        """Give a worker that has collected the board its first ticket."""
        self._collections += 1
        if collection:
            _compat.send_index(node, FIRST_TICKET)
            self._workers[node].holds_a_ticket = True

    def schedule(self) -> None:
        """Start the job on the first call. Then handle all that has arrived since the last."""
        if not self._has_begun:
            self._has_begun = True
            self._controller.begin(self, self._worker_count, min(self._collected, key=len))
        self._controller.serve()
        while self._inbox:
            node, message = self._inbox.popleft()
            if message[0] == messages.WARNING:
                self._controller.warn(message[1])
            elif node in self._workers:
                self._grant(node)
        self._assign_waiting_requests()

    def mark_test_complete(self, node: Node, item_index: int, duration: float = 0) -> None:
        """Fail if a ticket was used without a run, since the job would then wait for ever."""
        made_no_run = item_index - FIRST_TICKET >= self._workers[node].finished_runs
        if made_no_run and not _compat.is_shutting_down(node):
            raise _compat.incompatible("no longer looks an item up when the next one arrives")

    def remove_pending_tests_from_node(self, node: Node, indices: Sequence[int]) -> None:
        """Respond to `wake`."""
        self.schedule()

    def mark_test_pending(self, item: str) -> None:
        """Do nothing. This is for plugins that retry a crashed test, and we report none."""

    def remove_node(self, node: Node) -> None:
        """Queue the unfinished requests of a worker that has exited or died."""
        worker = self._workers.pop(node)
        self._waiting.extendleft(reversed(worker.requests.values()))
        if worker.running:
            # Without this report, JUnit XML would have a test case with no name.
            path, _, name = worker.running.partition("::")
            reason = "its worker died, so it is run again"
            attributes = _compat.report_attributes(node)
            report_test(self._config, path, name, "skipped", reason, **attributes)
        if worker.requests:
            logger.debug("a worker has gone, with %d runs unfinished", len(worker.requests))
            self.wake()

    def _receive(self, node: Node, message: Sequence[str]) -> None:
        """Take a worker's message, on execnet's thread, and leave it for `schedule`."""
        if message[0] == messages.COLLECTED:
            self._collected.append(message[1:])
            return
        self._inbox.append((node, message))
        if self._has_begun:
            self.wake()

    def _assign_waiting_requests(self) -> None:
        """Send each waiting request to the least busy worker, until all workers are full."""
        nodes = [
            node
            for node, worker in self._workers.items()
            if worker.holds_a_ticket and not _compat.is_shutting_down(node)
        ]
        while self._waiting and nodes:
            node = min(nodes, key=lambda each: len(self._workers[each].requests))
            if len(self._workers[node].requests) >= self._in_flight:
                break
            self._assign(node, *self._waiting.popleft())

    def _assign(self, node: Node, request: RunRequest, snapshot: Snapshot) -> None:
        """Send a request to a worker, with its snapshot unless the worker has that already."""
        worker = self._workers[node]
        worker.requests[request.name] = (request, snapshot)
        if snapshot.digest not in worker.snapshots:
            worker.snapshots.add(snapshot.digest)
            worker.send(messages.SNAPSHOT, messages.encode_snapshot(snapshot))
        worker.send(messages.RUN, messages.encode_request(request))
        if self._in_flight == 1:
            self._grant(node)

    def _grant(self, node: Node) -> None:
        """Make a worker run its next item, and give it another ticket to hold."""
        worker = self._workers[node]
        if not _compat.is_shutting_down(node) and worker.send(messages.GRANT, worker.held_ticket):
            worker.held_ticket += 1
            with contextlib.suppress(OSError):  # The worker has died, so `remove_node` follows.
                _compat.send_index(node, worker.held_ticket)
