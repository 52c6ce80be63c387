"""What one process keeps on its machine: views of snapshots, and leases on fork servers."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from zicato.contract.settings import Project
from zicato.mutation.snapshot import Snapshot, mutable_source
from zicato.running import view
from zicato.running.isolation.client import Cancellation, Server
from zicato.running.isolation.program import Recipe
from zicato.running.record import BASELINE_IMPORT_SECONDS

_PER_UNIT_VARIABLES = ("PYTEST_CURRENT_TEST", "PYTEST_XDIST_")


def split_environment(environment: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """What a server imports under, and pytest's own variables, which differ for every unit."""
    late = {k: v for k, v in environment.items() if k.startswith(_PER_UNIT_VARIABLES)}
    return {k: v for k, v in environment.items() if k not in late}, late


class Host:
    """`folder` is private to the user, and shared by the workers of one machine."""

    def __init__(self, project: Project, folder: Path, seed: int = 0) -> None:
        self.project, self.folder, self._seed = project, folder, seed
        self.cancellation = Cancellation()
        self._layouts: dict[str | None, tuple[Path, list[str], dict[str, str]]] = {}
        self._snapshots: dict[str, Snapshot] = {}
        self._servers: dict[tuple[str, str | None], Server] = {}

    def add_snapshot(self, snapshot: Snapshot) -> None:
        self._snapshots[snapshot.digest] = snapshot

    def server(
        self,
        program: str,
        arguments: dict[str, Any],
        environment: Mapping[str, str],
        snapshot: str | None = None,
        import_seconds: float = BASELINE_IMPORT_SECONDS,
    ) -> Server:
        """A server that imported under exactly this environment, since imports read it too."""
        environment = {
            # Otherwise each server has a set order of its own, which would pass for a real change.
            "PYTHONHASHSEED": str(self._seed % 2**32),
            **environment,
            "ZICATO_RUN": "1",
        }
        key = (program, snapshot)
        if (held := self._servers.get(key)) is None or held.environment != environment:
            folder, sys_path, claims = self._layout(snapshot)
            recipe = Recipe(program, arguments, str(folder), sys_path, claims, import_seconds)
            self.release(program, snapshot)
            self._servers[key] = Server(self.folder, recipe, environment, self.cancellation)
        return self._servers[key]

    def release(self, program: str, snapshot: str | None) -> None:
        if server := self._servers.pop((program, snapshot), None):
            server.close()

    def retire(self, snapshot: str) -> None:
        """Let go of a generation that will not run again."""
        for program, held in list(self._servers):
            if held == snapshot:
                self.release(program, snapshot)
        self._snapshots.pop(snapshot, None)
        self._layouts.pop(snapshot, None)

    def close(self) -> None:
        for key in list(self._servers):
            self.release(*key)
        self.cancellation.close()

    def view_folder(self, snapshot: str | None) -> Path:
        return self.folder / snapshot[:16] if snapshot else self.project.root

    @cached_property
    def working_source(self) -> frozenset[str]:
        return frozenset(mutable_source(self.project))

    def _layout(self, digest: str | None) -> tuple[Path, list[str], dict[str, str]]:
        if digest not in self._layouts:
            folder = self.view_folder(digest)
            if digest:
                self._build(self._snapshots[digest], folder)
            paths = self._snapshots[digest].files if digest else self.working_source
            sys_path = view.search_path(self.project.root, folder)
            self._layouts[digest] = folder, sys_path, view.claims(paths, folder, sys_path)
        return self._layouts[digest]

    def _build(self, snapshot: Snapshot, folder: Path) -> None:
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                draft = folder.with_suffix(".draft")
                shutil.rmtree(draft, ignore_errors=True)  # left by a worker that was killed
                view.build_view(self.project, snapshot, self.working_source, draft)
                os.rename(draft, folder)
