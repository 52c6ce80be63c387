"""Entries as ordinary tests under xdist: the controller's side."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling

from pytest_zicato.entries.prefetch import SHARES, share_of


class ShardScheduler(LoadScopeScheduling):  # type: ignore[misc]
    """It overrides the method that xdist's own `loadfile` and `loadgroup` do."""

    def _split_scope(self, nodeid: str) -> str:
        return str(share_of(nodeid, self.numnodes)) if ".jsonl::" in nodeid else nodeid


class ShardPlugin:
    def __init__(self, config: pytest.Config, folder: Path, runs_ahead: bool) -> None:
        self._folder, self._tethers = folder, list[Any]()
        # A worker can only run ahead on entries that it knows to be its own.
        # It cannot be stopped within its share, though, as -x would need.
        self._deals = runs_ahead and config.option.dist == "load" and not config.option.maxfail

    def pytest_configure_node(self, node: Any) -> None:
        self._tethers.append(tether := node.gateway.newchannel())
        node.workerinput |= {"zicato_folder": str(self._folder), "zicato_tether": tether}
        if self._deals:
            node.workerinput[SHARES] = node.workerinput["workercount"]

    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: object) -> object:
        return ShardScheduler(config, log) if self._deals else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        """A worker ends its runs when its tether closes, as it also does if we are killed."""
        for tether in self._tethers:
            with contextlib.suppress(OSError):
                tether.close()
