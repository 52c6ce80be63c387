"""Keeps the history that proposers read up to date, in the epoch's directory.

A decided generation is written once, and later rounds and invocations reuse its files. They are
stored under a hash of all that was withheld from them, so a change to that writes them again.
"""

from __future__ import annotations

import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from zicato._util.hashing import digest
from zicato.contract.board import Board
from zicato.jobs.evolve.challengers.memory import with_changes
from zicato.proposing import history
from zicato.proposing.prompting import prompt
from zicato.proposing.request import HISTORY_INDEX, PastExperiment
from zicato.proposing.visibility.runs import WITHHELD, RunCensor
from zicato.running.record import RunRecord
from zicato.source.diff import unified_diff
from zicato.source.snapshot import Snapshot
from zicato.tournament.evaluator import RunKey
from zicato.workspace import files
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import BASELINE

SelectionRuns = Mapping[str, Mapping[str, RunKey]]
"""This round's train runs so far, by generation and entry."""


class History:
    """Decides which entries of each epoch may be shown, and writes the generations' files."""

    def __init__(
        self, epoch: Epoch, earlier: Sequence[Epoch], board: Board, *, shows_text: bool
    ) -> None:
        self._epoch = epoch
        self._epochs = {"": epoch} | {old.id: old for old in earlier}
        self._board = board
        held = set(epoch.config.holdout)
        train = {e.id: e for e in board.entries if shows_text and e.id not in held}
        # The epoch records only that its own train entries were read. So an earlier epoch's run is
        # shown only if its entry is one of those, unchanged, and was not held out then.
        self._entries = {"": set(train)} | {
            old.id: {e.id for e in old.board.entries if train.get(e.id) == e}.difference(
                old.config.holdout
            )
            for old in (earlier if train else ())
        }

    def with_changes(self, past: PastExperiment) -> PastExperiment:
        """Return an experiment with the visible entries that it fixed and broke."""
        epoch = past.generation.rpartition(":")[0]
        entries = self._entries.get(epoch)
        return with_changes(past, self._epochs[epoch], entries) if entries else past

    def update(
        self,
        journal: Sequence[PastExperiment],
        parent: str,
        selected: SelectionRuns,
        censor: RunCensor,
        readable: Collection[str],
    ) -> dict[str, Path]:
        """Write what is missing, and return every file by its name, the latest generation first.

        Diffs cover only the `readable` files. No proposer may be at work during the call.
        """
        entries = {epoch: sorted(ids) for epoch, ids in self._entries.items()}
        key = digest([history.LAYOUT, censor.digest, sorted(readable), entries])[:16]
        root = self._epoch.history / key
        folders = {}
        for past in (*reversed(journal), None):
            name = past.generation if past else BASELINE
            is_open = past.decision == "pending" if past else not self._epoch.config.rounds
            folders[name] = folder = root / (f"{name}-open" if is_open else name).replace(":", "+")
            if is_open or not (folder / history.OUTCOME).exists():
                # A resumed round has stored more runs than the proposer knew of at this point.
                runs = self._runs(name, selected.get(name, {}) if is_open else None)
                texts = history.run_files(list(map(censor, runs)), self._board)
                self._write(folder, texts | self._description(past, censor, readable))
        _delete_all_but(self._epoch.history, [root])
        _delete_all_but(root, folders.values())
        index = prompt.render(
            "history",
            has_runs=bool(self._entries[""]),
            parent=parent,
            lines=[_first_line(folder / history.OUTCOME) for folder in folders.values()],
        )
        (root / HISTORY_INDEX).write_bytes(f"{index}\n".encode(errors="replace"))
        return {HISTORY_INDEX: root / HISTORY_INDEX} | {
            f"{name}/{path.name}": path
            for name, folder in folders.items()
            for path in sorted(folder.iterdir())
        }

    def _runs(self, name: str, keys: Mapping[str, RunKey] | None) -> Iterator[RunRecord]:
        """Yield one run of each visible entry: the one in `keys`, or without those the first."""
        epoch, _, generation = name.rpartition(":")
        runs = self._epochs[epoch].runs
        visible = self._entries.get(epoch, ())
        for entry in (entry.id for entry in self._board.entries if entry.id in visible):
            if keys is None:
                run = runs.first(generation, entry)
            else:
                run = runs.read(keys[entry]) if entry in keys else None
            if run:
                yield run

    def _description(
        self, past: PastExperiment | None, censor: RunCensor, readable: Collection[str]
    ) -> dict[str, str]:
        """Return the outcome and the diff of an experiment. None stands for the baseline."""
        if past is None:
            return {history.OUTCOME: f"{BASELINE}: the baseline\n"}
        epoch = self._epochs[past.generation.rpartition(":")[0]]
        sides = (epoch.snapshot(name.rpartition(":")[2]) for name in (past.parent, past.generation))
        before, after = (
            Snapshot({path: data for path, data in side.files.items() if path in readable})
            for side in sides
        )
        diff = unified_diff(before, after).decode(errors="replace")
        return {
            history.OUTCOME: history.outcome_text(self.with_changes(past)),
            "change.diff": f"{WITHHELD}\n" if censor.quotes_an_entry(diff) else diff,
        }

    def _write(self, folder: Path, texts: Mapping[str, str]) -> None:
        with files.new_folder(folder) as temporary:
            for name, text in texts.items():
                (temporary / name).write_bytes(text.encode(errors="replace"))


def _first_line(path: Path) -> str:
    with path.open(encoding="utf-8") as file:
        return file.readline().strip()


def _delete_all_but(parent: Path, kept: Collection[Path]) -> None:
    for folder in set(parent.iterdir()).difference(kept):
        shutil.rmtree(folder, ignore_errors=True)
