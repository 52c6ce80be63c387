"""Adaptive work on xdist's workers. All that we assume beyond xdist's docs is in this module.

xdist collects once and schedules by index, but the next runs depend on earlier results. So:

- a worker holds one index back, and looks it up in `session.items` only when the next arrives.
  Each worker is primed with a *ticket*, an index that our list resolves on demand. To run a unit
  we send its order on a side channel and then one more ticket. They share a stream, so the order
  is there first;
- `node.notify_inproc("unscheduled")` wakes the controller's loop from another thread;
- the scheduler protocol.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_zicato.site import private_folder
from pytest_zicato.units import Units
from zicato.contract.board import parse_board
from zicato.contract.scoring import parse_scoring
from zicato.contract.settings import Project, Settings
from zicato.mutation.snapshot import Snapshot
from zicato.running.host import Host
from zicato.running.record import Harness, Order

if TYPE_CHECKING:
    from pytest_zicato.controller import Controller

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
    order: tuple[Order, Snapshot] | None = None
    snapshots: set[str] = field(default_factory=set)


class XdistCrew:
    """On the controller: both the plugin and the scheduler that it hands to xdist."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._seats: dict[Node, _Seat] = {}
        self._waiting: deque[tuple[Order, Snapshot]] = deque()
        self._collections: list[Sequence[str]] = []
        self._begun = False

    # The job's side.

    def submit(self, order: Order, snapshot: Snapshot) -> None:
        self._waiting.append((order, snapshot))

    def retire(self, digest: str) -> None:
        for seat in self._seats.values():
            if digest in seat.snapshots:
                seat.snapshots.remove(digest)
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
        seat.channel.setcallback(self._controller.warn_later)
        node.workerinput["zicato"] = {
            "channel": seat.channel,
            "root": str(job.project.root),
            "folder": str(self._controller.folder),
            "settings": job.project.settings.model_dump(),
            "board": job.contract.texts.board,
            "scoring": job.contract.texts.scoring,
            "seed": job.seed,
        }

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self) -> XdistCrew:
        return self

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "teardown" and (seat := self._seats.get(getattr(report, "node", None))):
            seat.order = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self.cancel()  # an open channel would hold up the workers' exit

    # xdist's scheduler protocol.

    @property
    def nodes(self) -> list[Node]:
        return [node for node, seat in self._seats.items() if seat.joined]

    @property
    def collection_is_completed(self) -> bool:
        return len(self._collections) >= self._workers

    @property
    def tests_finished(self) -> bool:
        return self._controller.finished

    @property
    def has_pending(self) -> bool:
        return self._begun

    def add_node(self, node: Node) -> None:
        self._seats[node].joined = True

    def add_node_collection(self, node: Node, collection: Sequence[str], *_: object) -> None:
        self._collections.append(collection)
        if collection:
            node.send_runtest_some([FIRST_TICKET])
            self._seats[node].primed = True

    def schedule(self) -> None:
        if not self._begun:
            self._begun = True
            entries = [
                name.rpartition("::")[2].partition("@")[0]
                for name in min(self._collections, key=len)
            ]
            self._controller.begin(self, self._workers, entries)
        self._controller.serve()
        for node, seat in self._seats.items():
            if self._waiting and seat.primed and seat.order is None and not node.shutting_down:
                order, snapshot = seat.order = self._waiting.popleft()
                source = dict(snapshot.files), snapshot.absent, dict(snapshot.links)
                is_new = snapshot.digest not in seat.snapshots
                seat.snapshots.add(snapshot.digest)
                plain = (*order[:-1], order.harness and tuple(order.harness))
                if _send(seat, "order", seat.ticket, plain, source if is_new else None):
                    seat.ticket += 1
                    with contextlib.suppress(OSError):  # `remove_node` will follow
                        node.send_runtest_some([seat.ticket])

    def mark_test_complete(self, node: Node, item_index: int, duration: float = 0) -> None:
        seat = self._seats[node]
        if seat.order and item_index == seat.ticket - 1 and not node.shutting_down:
            raise _incompatible("no longer looks an item up when the next one arrives")

    def remove_pending_tests_from_node(self, node: Node, indices: Sequence[int]) -> None:
        self.schedule()

    def mark_test_pending(self, item: str) -> None:
        """For plugins that retry a crashed test. We report none as crashed."""

    def remove_node(self, node: Node) -> None:
        if (seat := self._seats.pop(node)).order:
            self._waiting.appendleft(seat.order)
            self._controller.abandoned(seat.order[0], node)
            self.wake()


def _send(seat: _Seat, *message: object) -> bool:
    with contextlib.suppress(OSError):  # closed by `cancel`, or the worker has died
        seat.channel.send(message)
        return True
    return False


def serve_controller(config: pytest.Config) -> None:
    """On a worker."""
    given = config.workerinput["zicato"]  # type: ignore[attr-defined]
    project = Project(Path(given["root"]), Settings.model_validate(given["settings"]))
    folder = Path(given["folder"])
    host = Host(project, folder if folder.is_dir() else private_folder(config), given["seed"])
    board, (scoring, _) = (
        parse_board(given["board"], "board"),
        parse_scoring(given["scoring"], "scoring"),
    )
    units = Units(config, host, board, scoring, given["channel"].send)
    config.pluginmanager.register(_Worker(units, given["channel"]))


class _Worker:
    def __init__(self, units: Units, channel: Any) -> None:
        self._units, self._orders = units, dict[int, Order]()
        self._retired: deque[str] = deque()
        self._snapshots: dict[int, Snapshot] = {}
        self._current: tuple[int, pytest.Item] | None = None
        channel.setcallback(self._hear, endmarker=None)

    def _hear(self, message: Sequence[Any] | None) -> None:
        """On execnet's thread, so the host is left to the main one."""
        if message is None:  # the controller is stopping, or is dead
            self._units.host.cancellation.cancel()
        elif message[0] == "retire":
            self._retired.append(message[1])
        else:
            _, ticket, (*fields, harness), source = message
            if source is not None:
                self._snapshots[ticket] = Snapshot(*source)
            self._orders[ticket] = Order(*fields)._replace(harness=harness and Harness(*harness))

    def resolve(self, ticket: int) -> pytest.Item:
        if ticket in self._orders:
            while self._retired:
                self._units.host.retire(self._retired.popleft())
            if snapshot := self._snapshots.pop(ticket, None):
                self._units.host.add_snapshot(snapshot)
            self._current = ticket, self._units.item(self._orders.pop(ticket))
        if self._current and self._current[0] == ticket:
            return self._current[1]
        return self._units.placeholder

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        resolve, collected = self.resolve, session.items

        class Tickets(list[pytest.Item]):
            def __getitem__(self, index: Any) -> Any:
                is_ticket = isinstance(index, int) and index >= FIRST_TICKET
                return resolve(index) if is_ticket else super().__getitem__(index)

        session.items = Tickets(collected)
        return (yield)
