"""Wraps every private or undocumented part of pytest-xdist that we use.

No other module touches these parts, and `tests/plugin/test_xdist_contract.py` checks each of them.
Two assumptions cannot be wrapped, and are checked there too:

- A scheduler has the methods of `xdist.scheduler.Scheduling`, which `XdistBackend` implements.
- A worker holds one index back, and looks it up in `session.items` only when the next one arrives.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import pytest

Node = Any
"""xdist's `WorkerController`, which represents one worker on the controller."""
Channel = Any
"""An execnet channel between the controller and one worker."""


def incompatible(what: str) -> pytest.UsageError:
    """Return the error for a release of xdist that breaks one of our assumptions."""
    return pytest.UsageError(
        f"this pytest-xdist {what}, which pytest-zicato relies on. "
        "Upgrade pytest-zicato, or run without -n."
    )


# On the controller.


def has_workers(config: pytest.Config) -> bool:
    """Return whether xdist will run the tests on workers. Valid once pytest is configured."""
    return config.pluginmanager.has_plugin("dsession")


def input_for(node: Node) -> dict[str, Any]:
    """Return the dictionary that will be sent to a worker when it starts, for us to add to."""
    worker_input: dict[str, Any] = node.workerinput
    return worker_input


def worker_count(node: Node) -> int:
    return int(node.workerinput["workercount"])


def gateway_id(node: Node) -> str:
    return str(node.gateway.id)


def open_channel(node: Node) -> Channel:
    """Return a new channel to a worker. It shares one stream with xdist's own messages."""
    return node.gateway.newchannel()


def send_index(node: Node, index: int) -> None:
    """Queue `session.items[index]` on a worker. Raises `OSError` if the worker has died."""
    node.send_runtest_some([index])


def is_shutting_down(node: Node) -> bool:
    return bool(node.shutting_down)


def require_wake_up_call(node: Node) -> None:
    """Raise `UsageError` if `wake_controller` cannot work, since a job would then hang."""
    if not hasattr(node, "notify_inproc"):
        raise incompatible("has no WorkerController.notify_inproc")


def wake_controller(node: Node) -> None:
    """From any thread, make xdist call the scheduler's `remove_pending_tests_from_node`."""
    node.notify_inproc("unscheduled", node=node, indices=[])


def node_of(report: pytest.TestReport) -> Node | None:
    """Return the worker that a report came from, if any."""
    return getattr(report, "node", None)


def report_attributes(node: Node) -> dict[str, Any]:
    """Return the attributes that make a report count as this worker's."""
    return {"node": node}


def pass_no_arguments(config: pytest.Config) -> None:
    """Keep xdist from passing the command line on to the next worker that it starts."""
    config.invocation_params = dataclasses.replace(config.invocation_params, args=())


def restore_arguments(config: pytest.Config, original: pytest.Config.InvocationParams) -> None:
    """Undo `pass_no_arguments`."""
    config.invocation_params = original


def grouping_scheduler(
    config: pytest.Config, log: object, group_of: Callable[[str, int], str]
) -> object:
    """Return a scheduler that sends all the tests of a group to the same worker.

    `group_of` takes a node id and the number of workers.
    """
    from xdist.scheduler import LoadScopeScheduling

    class GroupScheduling(LoadScopeScheduling):  # type: ignore[misc]
        # xdist's own `loadfile` and `loadgroup` override this method too.
        def _split_scope(self, nodeid: str) -> str:
            return group_of(nodeid, self.numnodes)

    return GroupScheduling(config, log)


# On a worker.


def worker_input(config: pytest.Config) -> dict[str, Any]:
    """Return what the controller sent to this worker. It is empty in any other process."""
    return getattr(config, "workerinput", {})


def worker_position(config: pytest.Config) -> tuple[int, int]:
    """Return this worker's number, counted from 0, and how many workers there are."""
    given = worker_input(config)
    workers = given.get("workercount", 1)
    digits = "".join(filter(str.isdigit, given.get("workerid", "")))
    return int(digits or 0) % workers, workers  # A replacement worker has a higher number.


def resolve_on_demand(
    session: pytest.Session, first_index: int, resolve: Callable[[int], pytest.Item]
) -> None:
    """Make the worker call `resolve` for each index from `first_index` on."""

    class Items(list[pytest.Item]):
        def __getitem__(self, index: Any) -> Any:
            if isinstance(index, int) and index >= first_index:
                return resolve(index)
            return super().__getitem__(index)

    session.items = Items(session.items)
