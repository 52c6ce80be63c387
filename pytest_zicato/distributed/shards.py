"""Distributes entries that run as ordinary tests among xdist's workers.

A worker can start a run early only if it knows that the entry will be its own. So the board is
split into one shard for each worker, by a hash of the node id, and a shard goes to one worker.
"""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path

import pytest

from pytest_zicato.distributed import _compat
from pytest_zicato.distributed._compat import Channel, Node
from pytest_zicato.distributed.process import FOLDER, is_worker

_SHARDS = "zicato_shards"
"""The key of a worker's input that holds the number of shards, if the board is sharded."""
_CHANNEL = "zicato_channel"
"""The key of a worker's input that holds a channel, which closes when the controller ends."""


class ShardController:
    """Shards the board, and gives the workers their shared folder. This is a pytest plugin."""

    def __init__(self, config: pytest.Config, folder: Path, *, starts_runs_early: bool) -> None:
        self._folder = folder
        self._channels: list[Channel] = []
        # A worker cannot be stopped in the middle of its shard, which -x would need.
        self._is_sharded = (
            starts_runs_early
            and config.getoption("--dist") == "load"
            and not config.getoption("--maxfail")
        )

    def pytest_configure_node(self, node: Node) -> None:
        channel = _compat.open_channel(node)
        self._channels.append(channel)
        given = _compat.input_for(node)
        given[FOLDER] = str(self._folder)
        given[_CHANNEL] = channel
        if self._is_sharded:
            given[_SHARDS] = _compat.worker_count(node)

    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: object) -> object:
        return _compat.grouping_scheduler(config, log, _group_of) if self._is_sharded else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        """Close the channels, which makes the workers end their runs."""
        for channel in self._channels:
            with contextlib.suppress(OSError):
                channel.close()


def when_controller_ends(config: pytest.Config, callback: Callable[[], None]) -> None:
    """On a worker, call `callback` when the controller finishes or is killed."""
    if channel := _compat.worker_input(config).pop(_CHANNEL, None):
        channel.setcallback(lambda _: callback(), endmarker=None)


def items_sure_to_run_here(current: pytest.Item) -> list[pytest.Item]:
    """Return the current item and the later ones of its shard. Those that are entries run here."""
    config = current.config
    shards = _compat.worker_input(config).get(_SHARDS) if is_worker(config) else 1
    if shards is None:
        return [current]
    items = current.session.items
    shard = _shard_of(current.nodeid, shards)
    return [
        item for item in items[items.index(current) :] if _shard_of(item.nodeid, shards) == shard
    ]


def _shard_of(nodeid: str, shards: int) -> int:
    return zlib.crc32(nodeid.encode()) % shards


def _group_of(nodeid: str, workers: int) -> str:
    """Return the shard of an entry. Any other test is a group of its own."""
    return str(_shard_of(nodeid, workers)) if ".jsonl::" in nodeid else nodeid
