"""Adaptive work on xdist's workers. All that we assume beyond xdist's docs is in this module.

xdist collects once and schedules by index, but the next runs depend on earlier results. So:

- a worker holds one index back, and looks it up in `session.items` only when the next arrives.
  Each worker is primed with a *ticket*, an index that our list resolves on demand. To run an item
  we grant that ticket on a side channel, and then send one more. They share a stream, so the grant
  is there first. A worker that has several runs in flight asks for a grant as each one ends;
- `node.notify_inproc("unscheduled")` wakes the controller's loop from another thread;
- the scheduler protocol.
"""

from __future__ import annotations

import contextlib
import functools
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_zicato.execution.item_runner import worker_pool
from pytest_zicato.execution.job_items import ORDER, JobItems
from zicato.contract.board import MarkedTest, parse_board
from zicato.contract.scoring import parse_scoring
from zicato.contract.settings import Project, Settings
from zicato.running.record import Harness, RunRequest
from zicato.source.snapshot import Snapshot

if TYPE_CHECKING:
    from pytest_zicato.job.controller import Controller

FIRST_TICKET = 2**30

Node = Any  # xdist's WorkerController


def _incompatible(what: str) -> pytest.UsageError:
    return pytest.UsageError(
        f"this pytest-xdist {what}, which pytest-zicato relies on. "
        "Upgrade pytest-zicato, or run without -n."
    )


@dataclass
class _Seat:
    channel: Any
    ticket: int = FIRST_TICKET
    joined: bool = False
    primed: bool = False
    orders: dict[str, tuple[RunRequest, Snapshot]] = field(default_factory=dict)
    begun: str | None = None
    """The node id of the item that has been set up."""
    reported: int = 0
    snapshots: set[str] = field(default_factory=set)


class XdistBackend:
    """On the controller: both the plugin and the scheduler that it hands to xdist."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._seats: dict[Node, _Seat] = {}
        self._waiting: deque[tuple[RunRequest, Snapshot]] = deque()
        self._collections = 0
        self._entries: list[Sequence[str]] = []
        self._heard: deque[tuple[Node, str | None]] = deque()
        self._begun = False

    # The job's side.

    def submit(self, order: RunRequest, snapshot: Snapshot) -> None:
        self._waiting.append((order, snapshot))

    def retire(self, digest: str) -> None:
        for seat in self._seats.values():
            if digest in seat.snapshots:
                _send(seat, "retire", digest)

    def cancel(self) -> None:
        for seat in list(self._seats.values()):
            with contextlib.suppress(OSError):
                seat.channel.close()

    def wake(self) -> None:
        self._any_node.notify_inproc("unscheduled", node=self._any_node, indices=[])

    # xdist's hooks.

    def pytest_configure_node(self, node: Node) -> None:
        if not hasattr(node, "notify_inproc"):
            raise _incompatible("has no WorkerController.notify_inproc")
        job, self._any_node = self._controller.job, node
        self._workers: int = node.workerinput["workercount"]
        seat = self._seats[node] = _Seat(node.gateway.newchannel())
        self._in_flight = self._controller.in_flight(self._workers)
        seat.channel.setcallback(functools.partial(self._hear, node))
        node.workerinput["zicato_folder"] = str(self._controller.folder)
        node.workerinput["zicato"] = {
            "channel": seat.channel,
            "root": str(job.project.root),
            "settings": job.project.settings.model_dump(),
            "board": job.contract.texts.board,
            "scoring": job.contract.texts.scoring,
            "tests": [test.model_dump_json() for test in job.project.tests],
            "seed": job.seed,
            "in_flight": self._in_flight,
        }

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self) -> XdistBackend:
        return self

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if seat := self._seats.get(getattr(report, "node", None)):
            name = vars(report).pop(ORDER, "")
            seat.begun = report.nodeid if name in seat.orders else seat.begun
            if report.when == "teardown" and name in seat.orders:
                del seat.orders[name]
                seat.begun, seat.reported = None, seat.reported + 1

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self.cancel()  # an open channel would hold up the workers' exit

    # xdist's scheduler protocol.

    @property
    def nodes(self) -> list[Node]:
        return [node for node, seat in self._seats.items() if seat.joined]

    @property
    def collection_is_completed(self) -> bool:
        return self._collections >= self._workers

    @property
    def tests_finished(self) -> bool:
        return self._controller.finished

    @property
    def has_pending(self) -> bool:
        return self._begun

    def add_node(self, node: Node) -> None:
        self._seats[node].joined = True

    def add_node_collection(self, node: Node, collection: Sequence[str], *_: object) -> None:
        self._collections += 1
        if collection:
            node.send_runtest_some([FIRST_TICKET])
            self._seats[node].primed = True

    def schedule(self) -> None:
        if not self._begun:
            self._begun = True
            self._controller.begin(self, self._workers, min(self._entries, key=len))
        self._controller.serve()
        while self._heard:
            node, warning = self._heard.popleft()
            if warning:
                self._controller.warn(warning)
            elif node in self._seats:
                self._grant(node)
        nodes = [n for n, seat in self._seats.items() if seat.primed and not n.shutting_down]
        while self._waiting and nodes:
            node = min(nodes, key=lambda n: len(self._seats[n].orders))
            if len(self._seats[node].orders) >= self._in_flight:
                break
            self._assign(node, *self._waiting.popleft())

    def mark_test_complete(self, node: Node, item_index: int, duration: float = 0) -> None:
        if item_index - FIRST_TICKET >= self._seats[node].reported and not node.shutting_down:
            raise _incompatible("no longer looks an item up when the next one arrives")

    def remove_pending_tests_from_node(self, node: Node, indices: Sequence[int]) -> None:
        self.schedule()

    def mark_test_pending(self, item: str) -> None:
        """For plugins that retry a crashed test. We report none as crashed."""

    def remove_node(self, node: Node) -> None:
        seat = self._seats.pop(node)
        self._waiting.extendleft(reversed(seat.orders.values()))
        if seat.begun:
            self._controller.abandoned(seat.begun, node)
        if seat.orders:
            self.wake()

    def _hear(self, node: Node, message: list[str] | str | None) -> None:
        """On execnet's thread: the entries collected, a warning, or None to ask for a grant."""
        if isinstance(message, list):
            self._entries.append(message)
            return
        self._heard.append((node, message))
        if self._begun:
            self.wake()

    def _assign(self, node: Node, order: RunRequest, snapshot: Snapshot) -> None:
        seat = self._seats[node]
        seat.orders[order.name] = order, snapshot
        source = dict(snapshot.files), snapshot.absent, dict(snapshot.links)
        is_new = snapshot.digest not in seat.snapshots
        seat.snapshots.add(snapshot.digest)
        plain = (*order[:-1], order.harness and tuple(order.harness))
        _send(seat, "order", plain, source if is_new else None)
        if self._in_flight == 1:
            self._grant(node)

    def _grant(self, node: Node) -> None:
        seat = self._seats[node]
        if not node.shutting_down and _send(seat, "grant", seat.ticket):
            seat.ticket += 1
            with contextlib.suppress(OSError):  # `remove_node` will follow
                node.send_runtest_some([seat.ticket])


def _send(seat: _Seat, *message: object) -> bool:
    with contextlib.suppress(OSError):  # closed by `cancel`, or the worker has died
        seat.channel.send(message)
        return True
    return False


def serve_controller(config: pytest.Config) -> None:
    """On a worker."""
    given = config.workerinput["zicato"]  # type: ignore[attr-defined]
    tests = list(map(MarkedTest.model_validate_json, given["tests"]))
    project = Project(Path(given["root"]), Settings.model_validate(given["settings"]), tests=tests)
    pool = worker_pool(config, project, given["seed"])
    board, (scoring, _) = (
        parse_board(given["board"], "board").with_tests(tests),
        parse_scoring(given["scoring"], "scoring"),
    )
    channel, in_flight = given["channel"], given["in_flight"]
    units = JobItems(config, pool, board, scoring, channel.send, in_flight)
    config.pluginmanager.register(_Worker(units, channel, asks=in_flight > 1))


class _Worker:
    def __init__(self, units: JobItems, channel: Any, asks: bool) -> None:
        self._units, self._channel, self._asks = units, channel, asks
        self._granted: set[int] = set()
        self._bound: dict[int, pytest.Item] = {}
        channel.setcallback(self._hear, endmarker=None)

    def _hear(self, message: Sequence[Any] | None) -> None:
        """On execnet's thread."""
        pool = self._units.pool
        if message is None:  # the controller is stopping, or is dead
            pool.cancellation.cancel()
        elif message[0] == "retire":
            pool.retire(message[1])
        elif message[0] == "grant":
            self._granted.add(message[1])
        else:
            _, (*fields, harness), source = message
            if source is not None:
                pool.add_snapshot(Snapshot(*source))
            order = RunRequest(*fields)._replace(harness=harness and Harness(*harness))
            self._units.launch(order, self._ask)

    def _ask(self) -> None:
        if self._asks:
            with contextlib.suppress(OSError):  # closed by the controller
                self._channel.send(None)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None]:
        """Before xdist's own message, which then finds ours there."""
        self._channel.send(self._units.entries(session))
        return (yield)

    def resolve(self, ticket: int) -> pytest.Item:
        if ticket in self._granted:
            self._granted.remove(ticket)
            self._bound[ticket] = self._units.next_item()
            self._bound.pop(ticket - 2, None)  # xdist looks up the current item and the next
        return self._bound.get(ticket) or self._units.placeholder

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        resolve, collected = self.resolve, session.items

        class Tickets(list[pytest.Item]):
            def __getitem__(self, index: Any) -> Any:
                is_ticket = isinstance(index, int) and index >= FIRST_TICKET
                return resolve(index) if is_ticket else super().__getitem__(index)

        session.items = Tickets(collected)
        return (yield)
