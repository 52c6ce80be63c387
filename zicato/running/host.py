"""What one process keeps on its machine: views of snapshots, and leases on fork servers."""

from __future__ import annotations

import os
import shutil
import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from zicato.contract.settings import Project
from zicato.hashing import digest
from zicato.mutation.snapshot import Snapshot, mutable_source, source_paths
from zicato.running import view
from zicato.running.isolation.client import Cancellation, Server
from zicato.running.isolation.program import Recipe
from zicato.running.record import BASELINE_IMPORT_SECONDS

_PER_WORKER = ("PYTEST_XDIST_", "SSH_CLIENT", "SSH_CONNECTION", "XDG_SESSION_ID")
_PER_UNIT_VARIABLES = ("PYTEST_CURRENT_TEST", *_PER_WORKER)
_ENVIRONMENTS_KEPT = 4
"""For each generation. A fixture may give every run an environment of its own."""

_Key = tuple[str, str | None, str, frozenset[tuple[str, str]]]


def split_environment(environment: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """What a server imports under, and the variables that differ between units or workers."""
    late = {k: v for k, v in environment.items() if k.startswith(_PER_UNIT_VARIABLES)}
    return {k: v for k, v in environment.items() if k not in late}, late


class Host:
    """`folder` is private to the user, and shared by the workers of one machine. Thread-safe."""

    def __init__(self, project: Project, folder: Path, seed: int = 0) -> None:
        self.project, self.folder, self._seed = project, folder, seed
        self.cancellation = Cancellation()
        self._place = view.place_in_repository(project.root)
        self._layouts: dict[str | None, tuple[Path, list[str], dict[str, str]]] = {}
        self._snapshots: dict[str, Snapshot] = {}
        self._servers: dict[_Key, Server] = {}
        self._starting: dict[_Key, threading.Lock] = {}

    def add_snapshot(self, snapshot: Snapshot) -> None:
        self._snapshots[snapshot.digest] = snapshot

    def server(
        self,
        program: str,
        arguments: dict[str, Any],
        environment: Mapping[str, str],
        snapshot: str | None = None,
        import_seconds: float = BASELINE_IMPORT_SECONDS,
        python: str | None = None,
    ) -> Server:
        """A server that imported under exactly this environment, since imports read it too."""
        environment = self._with_our_variables(environment)
        key = (program, snapshot, digest([arguments, python]), frozenset(environment.items()))
        # A lock for each, so that one slow import holds up no other generation.
        with self._starting.setdefault(key, threading.Lock()):
            if (held := self._servers.get(key)) is None:
                held = self._servers[key] = self.lease(
                    program, arguments, environment, snapshot, import_seconds, python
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
        snapshot: str | None = None,
        import_seconds: float = BASELINE_IMPORT_SECONDS,
        python: str | None = None,
    ) -> Server:
        """Like `server`, but for the caller to keep and close."""
        folder, sys_path, claims = self._layout(snapshot)
        if python:  # it brings its own packages
            sys_path = [entry for entry in sys_path if view.in_project(Path(entry), folder)]
        recipe = Recipe(
            program,
            arguments,
            str(folder),
            str(self.project.root),
            sys_path,
            claims,
            import_seconds,
            python,
        )
        return Server(self.folder, recipe, self._with_our_variables(environment), self.cancellation)

    def release(self, snapshot: str | None) -> None:
        """Its servers start anew when they are next needed."""
        for key in list(self._servers):
            if key[1] == snapshot:
                self._drop(key)

    def retire(self, snapshot: str) -> None:
        """Let go of a generation that will not run soon."""
        self.release(snapshot)
        if snapshot in self._layouts:  # its view is all that a later run would need
            self._snapshots.pop(snapshot, None)

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()
        self.cancellation.close()

    def view_folder(self, snapshot: str | None) -> Path:
        return self.folder / snapshot[:16] / self._place if snapshot else self.project.root

    @cached_property
    def working_source(self) -> frozenset[str]:
        return frozenset(mutable_source(self.project))

    def _drop(self, key: _Key) -> None:
        self._starting.pop(key, None)
        if server := self._servers.pop(key, None):
            server.close()

    def _with_our_variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        # Otherwise each server has a set order of its own, which would pass for a real change.
        return {"PYTHONHASHSEED": str(self._seed % 2**32), **environment, "ZICATO_RUN": "1"}

    def _layout(self, name: str | None) -> tuple[Path, list[str], dict[str, str]]:
        if name not in self._layouts:
            folder = self.view_folder(name)
            if name:
                self._build(self._snapshots[name], self.folder / name[:16])
            paths = self._snapshots[name].files if name else self.working_source
            sys_path = view.search_path(self.project.root, folder)
            self._layouts[name] = folder, sys_path, view.claims(paths, folder, sys_path)
        return self._layouts[name]

    def _with_readers(self, snapshot: Snapshot) -> Snapshot:
        """Through a link, `Path(__file__).resolve()` would lead to the working tree's prompts."""
        if all(path.endswith(".py") for path in snapshot.files):
            return snapshot
        taken = {*self.working_source, *snapshot.absent, *snapshot.links, *snapshot.files}
        code = [
            p for p in source_paths(self.project, ["."]) if p.endswith(".py") and p not in taken
        ]
        readers = {path: (self.project.root / path).read_bytes() for path in code}
        return replace(snapshot, files={**readers, **snapshot.files})

    def _build(self, snapshot: Snapshot, folder: Path) -> None:
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                draft = folder.with_suffix(".draft")
                shutil.rmtree(draft, ignore_errors=True)  # left by a worker that was killed
                view.build_view(
                    self.project,
                    self._with_readers(snapshot),
                    self.working_source,
                    draft / self._place,
                )
                view.link_surroundings(
                    self.project.root, draft / self._place, len(self._place.parts)
                )
                os.rename(draft, folder)
