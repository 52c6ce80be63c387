"""Reads and writes the files in one epoch's directory. `docs/reference/workspace.md` lists them."""

from __future__ import annotations

import re
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import model_validator

from zicato._util.text_files import read_text
from zicato.contract.board import Board, MarkedTest, parse_board
from zicato.contract.loading import Texts
from zicato.contract.scoring import Scoring, parse_scoring
from zicato.errors import ConfigError
from zicato.source.snapshot import Snapshot
from zicato.workspace import files
from zicato.workspace.records import (
    BASELINE,
    EpochConfig,
    Experiment,
    Invocation,
    MarkedTests,
    Replicates,
    Round,
    Scores,
    SlotSamples,
)
from zicato.workspace.runs import Runs

FROZEN_FILES = {"board": "board.jsonl", "brief": "brief.md", "scoring": "scoring.json"}
"""The names of the epoch's copies of the contract files, by field of `Texts`."""
FROZEN_TESTS = "tests.json"


class _FlatScores(Scores):
    """Reads `gen_score.json`, which has the fields of the train score at its top level."""

    @model_validator(mode="before")
    @classmethod
    def _nest(cls, data: dict[str, Any]) -> dict[str, Any]:
        return {**data, "train": data}


class Epoch:
    """Gives access to an epoch's frozen contract, generations, rounds and runs."""

    def __init__(self, folder: Path, *, config: EpochConfig | None = None) -> None:
        self.folder = folder
        self.config = config or files.read_record(folder / "config.json", EpochConfig)
        self.runs = Runs(folder / "generations")
        self.report = folder / "report.html"
        self.history = folder / "history"
        """Holds what proposers read of earlier generations. It can be made again at any time."""
        self._rounds = folder / "rounds"

    @property
    def id(self) -> str:
        return self.config.id

    def save(self) -> None:
        """Write `config.json`."""
        files.write_record(self.folder / "config.json", self.config)

    def require_open(self) -> None:
        """Raise `ConfigError` if the epoch is closed."""
        if self.config.closed_at:
            raise ConfigError(
                f'epoch "{self.id}" is closed, so it is read-only. '
                "Run `zicato epoch new NAME` to start a new epoch from its champion."
            )

    @cached_property
    def texts(self) -> Texts:
        """Return the text of the frozen board, brief and scoring files."""
        paths = {key: self.folder / name for key, name in FROZEN_FILES.items()}
        return Texts(**{key: read_text(path, str(path)) for key, path in paths.items()})

    @cached_property
    def board(self) -> Board:
        """Return the frozen board, including the marked tests."""
        written = parse_board(self.texts.board, str(self.folder / "board.jsonl"))
        return written.with_tests(self.tests)

    @cached_property
    def tests(self) -> list[MarkedTest]:
        """Return the marked tests that were frozen with the board."""
        path = self.folder / FROZEN_TESTS
        return files.read_record(path, MarkedTests).tests if path.exists() else []

    @cached_property
    def scoring(self) -> Scoring:
        return parse_scoring(self.texts.scoring, str(self.folder / "scoring.json"))[0]

    def add_generation(
        self, experiment: Experiment, snapshot: Snapshot, *, samples: SlotSamples | None = None
    ) -> None:
        """Store a generation's source, experiment and proposals in one atomic step."""
        with files.new_folder(self._generation_path(experiment.generation_id)) as folder:
            snapshot.write(folder / "snapshot")
            files.write_record(folder / "experiment.json", experiment)
            if samples:
                files.write_record(folder / "proposer.json", samples)

    def experiment(self, generation: str) -> Experiment:
        """Return a generation's experiment. Raises `ConfigError` if there is no such generation."""
        if not re.fullmatch(r"v\d+", generation) or not self._generation_path(generation).is_dir():
            raise ConfigError(
                f'epoch "{self.id}" has no generation "{generation}". '
                "Run `zicato status` to list its generations."
            )
        return files.read_record(self._generation_path(generation) / "experiment.json", Experiment)

    def save_experiment(self, experiment: Experiment) -> None:
        path = self._generation_path(experiment.generation_id) / "experiment.json"
        files.write_record(path, experiment)

    def snapshot(self, generation: str) -> Snapshot:
        """Return a generation's mutable source."""
        return Snapshot.read(self._generation_path(generation) / "snapshot")

    def origin(self) -> Snapshot:
        """Return the working tree from which this epoch's generations descend.

        If a champion was carried forward, that tree is from an earlier epoch.
        """
        kept = self.folder / "origin"
        return Snapshot.read(kept) if kept.is_dir() else self.snapshot(BASELINE)

    def scores(self, generation: str) -> Scores | None:
        """Return a generation's scores, or None if it has not been scored."""
        return files.find_record(self._generation_path(generation) / "gen_score.json", _FlatScores)

    def save_scores(self, generation: str, scores: Scores) -> None:
        """Write a generation's `gen_score.json`."""
        data = {**asdict(scores.train), **scores.model_dump(exclude={"train"})}
        path = self._generation_path(generation) / "gen_score.json"
        files.write_text(path, files.versioned_json(data, indent=2))

    def round(self, index: int) -> Round | None:
        return files.find_record(self._rounds / f"{index}.json", Round)

    def rounds(self, *, last: int | None = None) -> list[Round]:
        """Return all closed rounds, or the `last` few, followed by the open round if any."""
        first = 0 if last is None else max(self.config.rounds - last, 0)
        return [r for index in range(first, self.config.rounds + 1) if (r := self.round(index))]

    def round_stamp(self) -> int:
        """Return a number that changes whenever a round's file is written."""
        return self._rounds.stat().st_mtime_ns if self._rounds.exists() else 0

    def save_round(self, record: Round) -> None:
        self._rounds.mkdir(exist_ok=True)
        files.write_record(self._rounds / f"{record.round_index}.json", record)

    def slot_samples(self, index: int, slot: int) -> SlotSamples | None:
        """Return the proposals so far for a slot that has no generation, or None."""
        return files.find_record(self._samples_path(index, slot), SlotSamples)

    def save_slot_samples(self, index: int, slot: int, samples: SlotSamples) -> None:
        """Store a slot's proposals, so that a resumed round does not pay for them again."""
        self._rounds.mkdir(exist_ok=True)
        files.write_record(self._samples_path(index, slot), samples)

    def drop_slot_samples(self, index: int, slot: int) -> None:
        """Delete the proposals that were stored for a slot while it had no generation."""
        self._samples_path(index, slot).unlink(missing_ok=True)

    def replicates(self) -> Replicates:
        """Return which replicate numbers are used, and what the cached runs depend on."""
        return files.find_record(self.folder / "replicates.json", Replicates) or Replicates()

    def save_replicates(self, record: Replicates) -> None:
        files.write_record(self.folder / "replicates.json", record)

    def invocations(self, *, last: int = 0) -> list[Invocation]:
        """Return the record of every evolve in this epoch, or of the `last` few, oldest first."""
        paths = sorted(self.folder.glob("invocations/[0-9]*.json"), key=lambda p: int(p.stem))
        return [found for path in paths[-last:] if (found := files.intact_record(path, Invocation))]

    def new_invocation(self) -> Path:
        """Return the path for the record of a new evolve."""
        taken = (int(path.stem) for path in self.folder.glob("invocations/[0-9]*.json"))
        return self.folder / "invocations" / f"{max(taken, default=-1) + 1}.json"

    def add_to_journal(self, section: str) -> None:
        """Append a section to `journal.md`.

        If its heading is there already, the journal is first cut off at that heading. So a round
        that is replayed after a crash replaces its own section.
        """
        path = self.folder / "journal.md"
        heading = section.partition("\n")[0]
        earlier = path.read_text(encoding="utf-8").partition(f"\n{heading}\n")[0]
        files.write_text(path, f"{earlier}\n{section}")

    def _samples_path(self, index: int, slot: int) -> Path:
        return self._rounds / f"{index}.slot{slot}.json"

    def _generation_path(self, name: str) -> Path:
        return self.folder / "generations" / name
