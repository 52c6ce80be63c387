"""What one process keeps on its machine: views of snapshots, and leases on fork servers."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from zicato._util.hashing import digest
from zicato.contract.settings import Project
from zicato.isolation.client import Cancellation, Server
from zicato.isolation.program import CodeLocation, ServerSpec
from zicato.running.checkouts import layout
from zicato.running.checkouts.checkout import Checkout, working_place
from zicato.running.checkouts.frozen import FrozenProject, freeze, load_or_freeze
from zicato.running.checkouts.lending import Checkouts
from zicato.running.record import BASELINE_IMPORT_SECONDS
from zicato.source.snapshot import Snapshot, mutable_source

_PER_WORKER = ("PYTEST_XDIST_", "SSH_CLIENT", "SSH_CONNECTION", "XDG_SESSION_ID")
_PER_UNIT_VARIABLES = ("PYTEST_CURRENT_TEST", *_PER_WORKER)
_ENVIRONMENTS_KEPT = 4
"""For each view. A fixture may give every run an environment of its own."""

_Key = tuple[str, Path | None, str, frozenset[tuple[str, str]]]


def split_environment(environment: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """What a server imports under, and the variables that differ between units or workers."""
    late = {k: v for k, v in environment.items() if k.startswith(_PER_UNIT_VARIABLES)}
    return {k: v for k, v in environment.items() if k not in late}, late


class ServerPool:
    """`folder` is private to the user, and shared by the workers of one machine. Thread-safe."""

    def __init__(
        self, project: Project, folder: Path, seed: int = 0, *, is_alone: bool = False
    ) -> None:
        """`is_alone` says that no other process makes runs in `folder`."""
        self._is_alone = is_alone
        self.project, self.folder, self._seed = project, folder, seed
        self.cancellation = Cancellation()
        self.checkouts = Checkouts(project.root, folder, lambda: self.frozen)
        self._servers: dict[_Key, Server] = {}
        self._starting: dict[_Key, threading.Lock] = {}

    def add_snapshot(self, snapshot: Snapshot) -> None:
        self.checkouts.add(snapshot)

    def server(
        self,
        program: str,
        arguments: dict[str, Any],
        environment: Mapping[str, str],
        checkout: Checkout | None = None,
        import_seconds: float = BASELINE_IMPORT_SECONDS,
        python: str | None = None,
    ) -> Server:
        """A server that imported under exactly this environment, since imports read it too.

        Without a `view`, it runs the working tree.
        """
        environment = self._with_our_variables(environment)
        home = checkout.home if checkout else None
        key = (program, home, digest([arguments, python]), frozenset(environment.items()))
        # A lock for each, so that one slow import holds up no other generation.
        with self._starting.setdefault(key, threading.Lock()):
            if (held := self._servers.get(key)) is None:
                held = self._servers[key] = self.lease(
                    program, arguments, environment, checkout, import_seconds, python
                )
                siblings = [other for other in list(self._servers) if other[:3] == key[:3]]
                for oldest in siblings[:-_ENVIRONMENTS_KEPT]:
                    self._drop(oldest)
            return held

    def lease(
        self,
        program: str,
        arguments: dict[str, Any],
        environment: Mapping[str, str],
        checkout: Checkout | None = None,
        import_seconds: float = BASELINE_IMPORT_SECONDS,
        python: str | None = None,
    ) -> Server:
        """Like `server`, but for the caller to keep and close."""
        place = checkout.place if checkout else self._working_place
        if python:  # it brings its own packages
            top = Path(place.checkout_top)
            place = place._replace(
                sys_path=[p for p in place.sys_path if layout.in_project(Path(p), top)]
            )
        environment = self._with_our_variables(
            checkout.environment(environment) if checkout else environment
        )
        recipe = ServerSpec(program, arguments, place, import_seconds, python)
        return Server(self.folder, recipe, environment, self.cancellation)

    def release(self, snapshot: str | None) -> None:
        """Its servers start anew when they are next needed."""
        for key in list(self._servers):
            if (key[1] and key[1].parent.name) == (snapshot and snapshot[:16]):
                self._drop(key)

    def retire(self, snapshot: str) -> None:
        """Let go of a generation that will not run soon."""
        self.release(snapshot)
        self.checkouts.retire(snapshot)

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()
        self.checkouts.close()
        self.cancellation.close()

    @cached_property
    def working_source(self) -> frozenset[str]:
        return frozenset(mutable_source(self.project))

    @cached_property
    def frozen(self) -> FrozenProject:
        if self._is_alone:
            return freeze(self.project, self.working_source)
        return load_or_freeze(self.project, self.working_source, self.folder)

    @cached_property
    def _working_place(self) -> CodeLocation:
        return working_place(self.project.root, self.working_source)

    def _drop(self, key: _Key) -> None:
        self._starting.pop(key, None)
        if server := self._servers.pop(key, None):
            server.close()

    def _with_our_variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        # Otherwise each server has a set order of its own, which would pass for a real change.
        return {"PYTHONHASHSEED": str(self._seed % 2**32), **environment, "ZICATO_RUN": "1"}
