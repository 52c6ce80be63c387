"""An epoch's replicate numbers, and whether its cached runs still describe today's harness."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
from pathlib import PurePosixPath
from typing import Any

from zicato.contract.board import Board
from zicato.contract.settings import Project
from zicato.hashing import digest
from zicato.mutation.snapshot import Snapshot
from zicato.redaction import is_secret_name
from zicato.running.record import RunRecord
from zicato.tournament.allocator import Allocator
from zicato.tournament.arena import Purpose
from zicato.workspace.epoch import Epoch

_READ_BY_LIBRARIES = (
    "OPENAI_BASE_URL",
    "ANTHROPIC_BASE_URL",
    "GOOGLE_GEMINI_BASE_URL",
    "ANTHROPIC_OPEN_TELEMETRY",
    "OTEL_SDK_DISABLED",
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
)
"""They choose the server, or which spans are counted."""
_VARIABLE = re.compile(r"""(?:environ(?:\.get)?|getenv)\s*[(\[]\s*["'](?!PYTEST_)(\w+)["']""")


class Cache:
    """Stale runs are never deleted. Selection just moves on to numbers that they do not have."""

    def __init__(self, project: Project, epoch: Epoch, board: Board, seed: int, fast: bool) -> None:
        self._root, self._epoch = project.root, epoch
        self._state = state = epoch.replicates()
        self.runs, self._environment = epoch.runs, dict(os.environ)
        self._scanned: set[tuple[str, str]] = set()
        if state.round_index != epoch.config.rounds:  # killed just after closing a round
            state.draws.open.clear()
            state.round_index = epoch.config.rounds

        conditions = _conditions(project, board)
        self.changed = [k for k, v in state.conditions.items() if conditions.get(k, v) != v]
        self.changed += [p for p, known in state.project_files.items() if self._hash(p) != known]
        if self.changed:
            state.draws.kept.clear()
            state.draws.open.clear()
            state.project_files.clear()
        state.conditions = conditions
        for path in {path for test in project.tests for path in test.data_files}:
            state.project_files[path] = self._hash(path)

        # These may or may not matter, so they cost the champion's runs, and no open round.
        place = PurePosixPath(project.settings.board)
        files = [".env", *(str(folder / "conftest.py") for folder in place.parents)]
        names = [*files, *(f"${name}" for name in _READ_BY_LIBRARIES), *state.surroundings]
        now = {name: self._hash(name) for name in names}
        if moved := [name for name, known in state.surroundings.items() if now[name] != known]:
            self.changed += moved if state.draws.kept else []
            state.draws.kept.clear()
        state.surroundings = now
        self.allocator = Allocator(state.draws, seed, fast)
        self._unsaved = True

    def number(self, purpose: Purpose, key: str, reuse: bool) -> int:
        self._unsaved |= f"{purpose}/{key}" not in self._state.draws.open
        return self.allocator.number(purpose, key, reuse)

    def save(self) -> None:
        """Before any run under a new number."""
        if self._unsaved:
            self._epoch.save_replicates(self._state)
            self._unsaved = False

    def store(self, record: RunRecord, snapshot: Snapshot) -> None:
        state = self._state
        mutable = {path for path in record.imported if path in snapshot.files}
        for path in {*record.imported} - mutable | {*record.grader_imported, *record.grader_read}:
            if path not in state.project_files:
                state.project_files[path], self._unsaved = self._hash(path), True
        if not mutable.issubset(state.mutable_imported):
            state.mutable_imported, self._unsaved = (
                sorted({*state.mutable_imported, *mutable}),
                True,
            )
        graded_with = {*record.grader_imported, *record.grader_read} & snapshot.files.keys()
        if not graded_with.issubset(state.mutable_for_grading):
            state.mutable_for_grading = sorted({*state.mutable_for_grading, *graded_with})
            self._unsaved = True
        self._watch_variables(record, snapshot)
        self.save()
        self.runs.write(record)

    def mutable_use(self) -> tuple[set[str], set[str]]:
        """The mutable files that graders imported or read, and those that the harness imported."""
        return set(self._state.mutable_for_grading), set(self._state.mutable_imported)

    def close_round(self, promoted: bool) -> None:
        self.allocator.close_round(promoted)
        self._state.round_index, self._unsaved = self._epoch.config.rounds, True
        self.save()

    def _watch_variables(self, record: RunRecord, snapshot: Snapshot) -> None:
        for path in record.imported:
            if (key := (snapshot.digest if path in snapshot.files else "", path)) in self._scanned:
                continue
            self._scanned.add(key)
            for name in _VARIABLE.findall(
                (snapshot.files.get(path) or self._read(path)).decode("latin-1")
            ):
                if f"${name}" not in self._state.surroundings and not is_secret_name(name):
                    self._state.surroundings[f"${name}"], self._unsaved = (
                        self._hash(f"${name}"),
                        True,
                    )

    def _hash(self, name: str) -> str:
        """Of a file, or of `$VARIABLE`."""
        if name.startswith("$"):
            return digest(self._environment.get(name[1:]))[:16]
        return hashlib.sha256(self._read(name).replace(b"\r\n", b"\n")).hexdigest()[:16]

    def _read(self, path: str) -> bytes:
        file = self._root / path
        return file.read_bytes() if file.is_file() else b""


def _conditions(project: Project, board: Board) -> dict[str, Any]:
    settings, packages = project.settings, set[str]()
    for folder in sys.path:
        with contextlib.suppress(OSError):  # these folders are named for package and version
            packages.update(name for name in os.listdir(folder) if name.endswith(".dist-info"))
    graded_by_model = any(entry.needs_model for entry in board.entries)
    return {
        "harness_call_llm": digest(settings.harness_call_llm),
        "auxiliary_call_llm": digest(settings.auxiliary_call_llm if graded_by_model else None),
        "harness_setup": settings.harness_setup,
        "packages": digest([sorted(packages), sys.version_info[:2]]),
    }
