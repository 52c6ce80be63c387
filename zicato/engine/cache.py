"""An epoch's stored runs as a cache, which is dropped when something they depend on changes."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import sys
from typing import Any

from zicato._util.hashing import digest
from zicato.contract.board import Board
from zicato.contract.settings import Project
from zicato.running.record import RunRecord
from zicato.source.snapshot import Snapshot
from zicato.tournament.evaluator import RunKey
from zicato.tournament.replicates import Draw, ReplicateAllocator, ReplicateKey
from zicato.workspace.epoch import Epoch

logger = logging.getLogger(__name__)


class RunCache:
    """The `RunStore` of an epoch. With `fast`, a round reuses the runs of earlier rounds.

    Stored runs may choose and reject, but never promote: see `tournament/promotion/recheck.py`.
    They are dropped early when something is known to have changed, so that they reject nothing
    good. Stale runs are never deleted. Rounds just move on to new replicate numbers.
    """

    def __init__(
        self, project: Project, epoch: Epoch, board: Board, *, seed: int, fast: bool
    ) -> None:
        self._root = project.root
        self._epoch = epoch
        self._state = state = epoch.replicates()
        self._unsaved = True
        if state.round_index != epoch.config.rounds:  # it was killed just after closing a round
            state.draws.open.clear()
            state.round_index = epoch.config.rounds
        conditions = run_conditions(project, board)
        if epoch.scoring.minimize == "usd":  # a stored run keeps the price that it had
            prices = project.settings.prices
            conditions["prices"] = digest({name: prices[name].model_dump() for name in prices})
        self.changed = [
            *(name for name, old in state.conditions.items() if conditions.get(name, old) != old),
            *(path for path, old in state.project_files.items() if self._hash(path) != old),
        ]
        """The settings and files that have changed since the stored runs were made."""
        if self.changed:
            logger.debug("not reusing stored runs, since these changed: %s", self.changed)
            state.draws.kept.clear()
            state.draws.open.clear()
            state.project_files.clear()
        state.conditions = conditions
        for path in {path for test in project.tests for path in test.data_files}:
            state.project_files[path] = self._hash(path)
        if self._holds_a_failure(board):
            logger.debug("not reusing stored runs, since one of the champion's failed")
            state.draws.kept.clear()
        self.allocator = ReplicateAllocator(state.draws, seed, fast=fast)

    @property
    def mutable_for_grading(self) -> set[str]:
        """The mutable files that graders have imported or read."""
        return set(self._state.mutable_for_grading)

    @property
    def mutable_imported(self) -> set[str]:
        """The mutable files that the harness has imported."""
        return set(self._state.mutable_imported)

    def read(self, key: RunKey, *, or_ungraded: bool = False) -> RunRecord | None:
        record = self._epoch.runs.read(key)
        if record is None and or_ungraded:
            return self._epoch.runs.read(key, kind="ungraded")
        return record

    def write(self, record: RunRecord, snapshot: Snapshot) -> None:
        """Store a run, after noting the files that it depends on."""
        state = self._state
        mutable = {path for path in record.imported if path in snapshot.files}
        graded_with = {*record.grader_imported, *record.grader_read}
        for path in ({*record.imported} - mutable) | graded_with:
            if path not in state.project_files:
                state.project_files[path] = self._hash(path)
                self._unsaved = True
        if not mutable.issubset(state.mutable_imported):
            state.mutable_imported = sorted({*state.mutable_imported, *mutable})
            self._unsaved = True
        graded_with &= snapshot.files.keys()
        if not graded_with.issubset(state.mutable_for_grading):
            state.mutable_for_grading = sorted({*state.mutable_for_grading, *graded_with})
            self._unsaved = True
        self.save_numbers()
        self._epoch.runs.write(record)

    def number(self, key: ReplicateKey, *, reuse: bool) -> int:
        self._unsaved |= str(key) not in self._state.draws.open
        return self.allocator.number(key, reuse=reuse)

    def draw(self, number: int) -> Draw:
        return self.allocator.by_number[number]

    def save_numbers(self) -> None:
        if self._unsaved:
            self._epoch.save_replicates(self._state)
            self._unsaved = False

    def stop_reusing(self) -> None:
        self._state.draws.kept.clear()
        self._unsaved = True

    def close_round(self, *, promoted: bool) -> None:
        """Release the replicate keys of a round that the epoch has just closed."""
        self.allocator.close_round(promoted=promoted)
        self._state.round_index = self._epoch.config.rounds
        self._unsaved = True
        self.save_numbers()

    def _holds_a_failure(self, board: Board) -> bool:
        """Return whether a kept run of the champion crashed or timed out. None is ever reused."""
        champion = self._epoch.config.champion
        draws = self._state.draws.kept.values()
        keys = (RunKey(champion, entry, draw.number) for draw in draws for entry in board.by_id)
        return any(run and run.status != "completed" for run in map(self.read, keys))

    def _hash(self, path: str) -> str:
        file = self._root / path
        data = file.read_bytes() if file.is_file() else b""
        return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]


def run_conditions(project: Project, board: Board) -> dict[str, Any]:
    """Return what a run depends on apart from files: the models, the set-up and the packages."""
    settings = project.settings
    packages: set[str] = set()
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
