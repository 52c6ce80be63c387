"""One epoch's folder."""

from __future__ import annotations

import re
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import model_validator

from zicato._util.text import read_text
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
FROZEN_TESTS = "tests.json"


class _FlatScores(Scores):
    @model_validator(mode="before")
    @classmethod
    def _nest(cls, data: dict[str, Any]) -> dict[str, Any]:
        return {**data, "train": data}


class Epoch:
    def __init__(self, folder: Path, config: EpochConfig | None = None) -> None:
        self.folder, self._rounds = folder, folder / "rounds"
        self.config = config or files.read_record(folder / "config.json", EpochConfig)
        self.runs, self.report = Runs(folder / "generations"), folder / "report.html"

    @property
    def id(self) -> str:
        return self.config.id

    def save(self) -> None:
        files.write_record(self.folder / "config.json", self.config)

    def require_open(self) -> None:
        if self.config.closed_at:
            raise ConfigError(
                f'epoch "{self.id}" is closed, and so read-only. '
                "`zicato epoch new NAME` starts one from its champion."
            )

    @cached_property
    def texts(self) -> Texts:
        paths = {key: self.folder / name for key, name in FROZEN_FILES.items()}
        return Texts(**{key: read_text(path, str(path)) for key, path in paths.items()})

    @cached_property
    def board(self) -> Board:
        written = parse_board(self.texts.board, str(self.folder / "board.jsonl"))
        return written.with_tests(self.tests)

    @cached_property
    def tests(self) -> list[MarkedTest]:
        path = self.folder / FROZEN_TESTS
        return files.read_record(path, MarkedTests).tests if path.exists() else []

    @cached_property
    def scoring(self) -> Scoring:
        return parse_scoring(self.texts.scoring, str(self.folder / "scoring.json"))[0]

    def add_generation(
        self, experiment: Experiment, snapshot: Snapshot, slate: SlotSamples | None = None
    ) -> None:
        with files.new_folder(self._generation(experiment.generation_id)) as draft:
            snapshot.write(draft / "snapshot")
            files.write_record(draft / "experiment.json", experiment)
            if slate:
                files.write_record(draft / "proposer.json", slate)

    def experiment(self, generation: str) -> Experiment:
        if not re.fullmatch(r"v\d+", generation) or not self._generation(generation).is_dir():
            raise ConfigError(
                f'epoch "{self.id}" has no generation "{generation}". `zicato status` lists them.'
            )
        return files.read_record(self._generation(generation) / "experiment.json", Experiment)

    def save_experiment(self, experiment: Experiment) -> None:
        path = self._generation(experiment.generation_id) / "experiment.json"
        files.write_record(path, experiment)

    def snapshot(self, generation: str) -> Snapshot:
        return Snapshot.read(self._generation(generation) / "snapshot")

    def origin(self) -> Snapshot:
        """The working tree as it was when this line began, which may be epochs ago."""
        kept = self.folder / "origin"
        return Snapshot.read(kept) if kept.is_dir() else self.snapshot(BASELINE)

    def scores(self, generation: str) -> Scores | None:
        return files.find_record(self._generation(generation) / "gen_score.json", _FlatScores)

    def save_scores(self, generation: str, scores: Scores) -> None:
        data = {**asdict(scores.train), **scores.model_dump(exclude={"train"})}
        files.write_text(self._generation(generation) / "gen_score.json", files.stamped(data, 2))

    def round(self, index: int) -> Round | None:
        return files.find_record(self._rounds / f"{index}.json", Round)

    def rounds(self, last: int | None = None) -> list[Round]:
        """The closed rounds, or the `last` few, and then the open one."""
        first = 0 if last is None else max(self.config.rounds - last, 0)
        return [r for index in range(first, self.config.rounds + 1) if (r := self.round(index))]

    def round_stamp(self) -> int:
        """It changes whenever a round's file is written."""
        return self._rounds.stat().st_mtime_ns if self._rounds.exists() else 0

    def save_round(self, record: Round) -> None:
        self._rounds.mkdir(exist_ok=True)
        files.write_record(self._rounds / f"{record.round_index}.json", record)

    def open_slate(self, index: int, slot: int) -> SlotSamples | None:
        """Of a slot that has no generation, or none yet."""
        return files.find_record(self._slate(index, slot), SlotSamples)

    def save_slate(self, index: int, slot: int, slate: SlotSamples) -> None:
        self._rounds.mkdir(exist_ok=True)
        files.write_record(self._slate(index, slot), slate)

    def drop_slate(self, index: int, slot: int) -> None:
        self._slate(index, slot).unlink(missing_ok=True)

    def replicates(self) -> Replicates:
        return files.find_record(self.folder / "replicates.json", Replicates) or Replicates()

    def save_replicates(self, record: Replicates) -> None:
        files.write_record(self.folder / "replicates.json", record)

    def invocations(self, last: int = 0) -> list[Invocation]:
        """All, or the `last` few."""
        paths = sorted(self.folder.glob("invocations/[0-9]*.json"), key=lambda p: int(p.stem))
        return [found for path in paths[-last:] if (found := files.intact_record(path, Invocation))]

    def new_invocation(self) -> Path:
        taken = (int(path.stem) for path in self.folder.glob("invocations/[0-9]*.json"))
        return self.folder / "invocations" / f"{max(taken, default=-1) + 1}.json"

    def add_to_journal(self, section: str) -> None:
        """A round that is replayed after a crash replaces its own section."""
        path = self.folder / "journal.md"
        heading = section.partition("\n")[0]
        earlier = path.read_text(encoding="utf-8").partition(f"\n{heading}\n")[0]
        files.write_text(path, f"{earlier}\n{section}")

    def _slate(self, index: int, slot: int) -> Path:
        return self._rounds / f"{index}.slot{slot}.json"

    def _generation(self, name: str) -> Path:
        return self.folder / "generations" / name
