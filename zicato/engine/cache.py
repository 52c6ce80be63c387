"""An epoch's replicate numbers, and whether its cached runs still describe today's harness."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from typing import Any

from zicato._util.hashing import digest
from zicato.contract.board import Board
from zicato.contract.settings import Project
from zicato.running.record import RunRecord
from zicato.source.snapshot import Snapshot
from zicato.tournament.evaluator import Purpose, RunKey
from zicato.tournament.replicates import ReplicateAllocator
from zicato.workspace.epoch import Epoch


class RunCache:
    """Stored runs may choose and reject, but never promote: see `tournament/recheck.py`.

    What is known to have changed drops them early, so that they reject nothing good. Stale runs are
    never deleted. Selection just moves on to numbers that they do not have.
    """

    def __init__(self, project: Project, epoch: Epoch, board: Board, seed: int, fast: bool) -> None:
        self._root, self._epoch = project.root, epoch
        self._state = state = epoch.replicates()
        self.runs = epoch.runs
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
        if self._holds_a_failure(board):
            state.draws.kept.clear()
        self.allocator = ReplicateAllocator(state.draws, seed, fast)
        self._unsaved = True

    def number(self, purpose: Purpose, key: str, reuse: bool) -> int:
        self._unsaved |= f"{purpose}/{key}" not in self._state.draws.open
        return self.allocator.number(purpose, key, reuse)

    def save(self) -> None:
        """Before any run under a new number."""
        if self._unsaved:
            self._epoch.save_replicates(self._state)
            self._unsaved = False

    def drop_kept(self) -> None:
        self._state.draws.kept.clear()
        self._unsaved = True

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
        self.save()
        self.runs.write(record)

    def mutable_use(self) -> tuple[set[str], set[str]]:
        """The mutable files that graders imported or read, and those that the harness imported."""
        return set(self._state.mutable_for_grading), set(self._state.mutable_imported)

    def close_round(self, promoted: bool) -> None:
        self.allocator.close_round(promoted)
        self._state.round_index, self._unsaved = self._epoch.config.rounds, True
        self.save()

    def _holds_a_failure(self, board: Board) -> bool:
        """Return whether a kept run of the champion crashed or timed out. None is ever reused."""
        champion, draws = self._epoch.config.champion, self._state.draws.kept.values()
        units = (RunKey(champion, entry, draw.number) for draw in draws for entry in board.by_id)
        return any(run and run.status != "completed" for run in map(self.runs.read, units))

    def _hash(self, path: str) -> str:
        file = self._root / path
        data = file.read_bytes() if file.is_file() else b""
        return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]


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
