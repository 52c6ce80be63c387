"""Keep the checkouts and the fork servers that one process uses on its machine."""

from __future__ import annotations

import logging
import threading
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from zicato._util.hashing import digest
from zicato.contract.settings import Project
from zicato.isolation.client import Cancellation, Server
from zicato.isolation.program import CodeLocation, ServerSpec
from zicato.running.checkouts.checkout import Checkout, working_tree_location
from zicato.running.checkouts.frozen import FrozenProject, freeze, load_or_freeze
from zicato.running.checkouts.import_paths import in_project
from zicato.running.checkouts.pool import CheckoutPool
from zicato.running.record import BASELINE_IMPORT_SECONDS
from zicato.source.snapshot import Snapshot, mutable_source

logger = logging.getLogger(__name__)

_LATE_PREFIXES = (
    "PYTEST_CURRENT_TEST",
    "PYTEST_XDIST_",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "XDG_SESSION_ID",
)
"""Variables that differ between runs or workers, which must still be able to share a server."""
_ENVIRONMENTS_KEPT = 4
"""How many servers that differ only in their environment are kept.

There must be a limit, because a fixture may give every run an environment of its own. A higher one
saves imports when fixtures alternate between environments, and uses more memory.
"""


class _ServerKey(NamedTuple):
    """Identifies a server in the pool. `snapshot` and `checkout` are None for the working tree."""

    program: str
    settings_digest: str
    snapshot: str | None
    checkout: Path | None
    environment: frozenset[tuple[str, str]]


def split_environment(environment: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the variables that a server imports under, and those that each run sets afterwards."""
    late = {name: value for name, value in environment.items() if name.startswith(_LATE_PREFIXES)}
    shared = {name: value for name, value in environment.items() if name not in late}
    return shared, late


class ServerPool:
    """Starts fork servers on demand, and keeps them for later runs. Any thread may use it.

    `folder` is private to the user, and shared by the workers of one machine. `is_alone` says that
    no other process makes runs in it. `working_source` lists the mutable source of a project that
    has no git to ask.
    """

    def __init__(
        self,
        project: Project,
        folder: Path,
        *,
        seed: int = 0,
        is_alone: bool = False,
        working_source: Collection[str] | None = None,
    ) -> None:
        self.project = project
        self.folder = folder
        self._seed = seed
        self._is_alone = is_alone
        self._given_source = working_source
        self.cancellation = Cancellation()
        self.checkouts = CheckoutPool(project.root, folder, lambda: self.frozen)
        self._servers: dict[_ServerKey, Server] = {}
        # Each server has a lock of its own, so that one slow import delays no other generation.
        self._start_locks: dict[_ServerKey, threading.Lock] = {}

    def add_snapshot(self, snapshot: Snapshot) -> None:
        """Make a generation's source available to runs, which name it by its digest."""
        self.checkouts.add(snapshot)

    def server(
        self,
        program: str,
        arguments: dict[str, Any],
        environment: Mapping[str, str],
        *,
        checkout: Checkout | None = None,
        import_seconds: float = BASELINE_IMPORT_SECONDS,
        python: str | None = None,
        variables: Sequence[tuple[str, str]] = (),
    ) -> Server:
        """Return a server that imported under exactly this environment, since imports read it too.

        Without a `checkout`, the server runs the working tree. The pool closes it. `variables` are
        a version's own, so servers that differ in them never replace each other.
        """
        environment = self._with_our_variables({**environment, **dict(variables)})
        key = _ServerKey(
            program=program,
            settings_digest=digest([arguments, python, variables]),
            snapshot=checkout.snapshot.digest if checkout else None,
            checkout=checkout.home if checkout else None,
            environment=frozenset(environment.items()),
        )
        with self._start_locks.setdefault(key, threading.Lock()):
            if (server := self._servers.get(key)) is None:
                server = self.lease(
                    program,
                    arguments,
                    environment,
                    checkout=checkout,
                    import_seconds=import_seconds,
                    python=python,
                )
                self._servers[key] = server
                self._drop_old_environments(key)
            return server

    def lease(
        self,
        program: str,
        arguments: dict[str, Any],
        environment: Mapping[str, str],
        *,
        checkout: Checkout | None = None,
        import_seconds: float = BASELINE_IMPORT_SECONDS,
        python: str | None = None,
    ) -> Server:
        """Return a server as `server` does, but for the caller to keep and close."""
        location = checkout.location if checkout else self._working_tree_location
        if python:  # another interpreter brings its own packages
            top = Path(location.checkout_top)
            own = [path for path in location.sys_path if in_project(Path(path), top)]
            location = location._replace(sys_path=own)
        if checkout:
            environment = checkout.environment(environment)
        spec = ServerSpec(program, arguments, location, import_seconds, python)
        return Server(self.folder, spec, self._with_our_variables(environment), self.cancellation)

    def release(self, snapshot: str | None) -> None:
        """Close the servers of a snapshot, or of the working tree. They restart when needed."""
        for key in list(self._servers):
            if key.snapshot == snapshot:
                self._drop(key)

    def retire(self, snapshot: str) -> None:
        """Free the servers and checkouts of a generation that will not run soon."""
        self.release(snapshot)
        self.checkouts.retire(snapshot)

    def close(self) -> None:
        """Give up every lease, and close every descriptor."""
        while self._servers:
            _, server = self._servers.popitem()
            server.close()
        self.checkouts.close()
        self.cancellation.close()

    @cached_property
    def working_source(self) -> frozenset[str]:
        """Return the paths of the mutable source in the working tree."""
        given = self._given_source
        return frozenset(mutable_source(self.project) if given is None else given)

    @cached_property
    def frozen(self) -> FrozenProject:
        """Return the project as it was when the first worker of this machine read it."""
        if self._is_alone:
            return freeze(self.project, self.working_source)
        return load_or_freeze(self.project, self.working_source, self.folder)

    @cached_property
    def _working_tree_location(self) -> CodeLocation:
        return working_tree_location(self.project.root, self.working_source)

    def _drop_old_environments(self, newest: _ServerKey) -> None:
        """Close the oldest of the servers that differ from `newest` only in their environment."""
        alike = [
            key
            for key in list(self._servers)
            if key._replace(environment=newest.environment) == newest
        ]
        for key in alike[:-_ENVIRONMENTS_KEPT]:
            self._drop(key)

    def _drop(self, key: _ServerKey) -> None:
        self._start_locks.pop(key, None)
        if server := self._servers.pop(key, None):
            logger.debug("releasing %s in %s", key.program, key.checkout or "the working tree")
            server.close()

    def _with_our_variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        # Without a fixed hash seed each server would iterate over sets in an order of its own,
        # which would look like a real difference between generations.
        return {"PYTHONHASHSEED": str(self._seed % 2**32), **environment, "ZICATO_RUN": "1"}
