"""Stores the results of eval and compare, each in a directory such as `results/r3`."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import Field, ValidationError

from zicato.contract.board import Board, MarkedTest, parse_board
from zicato.errors import ConfigError, suggest
from zicato.running.record import Data, RunRecord
from zicato.workspace import files
from zicato.workspace.records import MarkedTests
from zicato.workspace.runs import UNSTORED_FIELDS

_HEADER = "result.json"
_PLAN = "plan.json"
_BOARD = "board.jsonl"
_TESTS = "tests.json"
_RUNS = "runs.jsonl"


class ResultHeader(Data):
    """Says what a result is of. It is small, so that listing many results is quick."""

    id: str
    started_at: str
    variants: list[str]
    entries: int
    replicates: int
    seed: int
    regraded_from: str | None = None
    is_finished: bool = False
    """Whether every run has been made."""
    pass_rates: dict[str, float | None] = Field(default_factory=dict)
    usd: float | None = None
    """The estimated price of all its stored runs, graders included."""
    price_source: str = ""
    tolerance: float | None = None
    entry_cautions: list[str] = Field(default_factory=list)
    variant_cautions: list[str] = Field(default_factory=list)
    identical: dict[str, str] = Field(default_factory=dict)
    """For each variant that has the source and the settings of an earlier one, that one."""

    @property
    def cautions(self) -> list[str]:
        """What was known before the first run, and should be checked: a sentence for each."""
        twins = (
            f"{name} is identical to {first}: they have the same source and settings"
            for name, first in self.identical.items()
        )
        return [*twins, *self.variant_cautions, *self.entry_cautions]


class ResultPlan(Data):
    """Holds what a result needs in order to be resumed."""

    entries: list[str]
    inputs: dict[str, str]
    """A hash of each thing that its runs depend on, by a name that the user would recognise."""
    outputs: list[str] = Field(default_factory=list)
    """The files that the command wrote, which no run depends on."""
    files_used: dict[str, tuple[int, int]] = Field(default_factory=dict)
    """The size and the time of each further file that runs have read or looked for."""


class StoredResult:
    """Reads and writes one result.

    Runs are appended to one file, a line each. A line that a crash has cut short counts as missing.
    """

    def __init__(self, folder: Path) -> None:
        self.id = folder.name
        self.report = folder / "report.html"
        self._folder = folder
        self._lock = FileLock(folder / ".lock", thread_local=False)

    @cached_property
    def header(self) -> ResultHeader:
        return self._read(_HEADER, ResultHeader)

    @cached_property
    def plan(self) -> ResultPlan:
        self._require(_BOARD, _RUNS)
        return self._read(_PLAN, ResultPlan)

    def stamp(self) -> list[int]:
        """Return numbers that change whenever a run or the header is written."""
        self._require(_RUNS)
        return [(self._folder / _RUNS).stat().st_size, (self._folder / _HEADER).stat().st_mtime_ns]

    def board(self) -> Board:
        """Return the board as it was when the runs were made."""
        path = self._folder / _BOARD
        self._require(_BOARD)
        tests = self._read(_TESTS, MarkedTests).tests
        return parse_board(path.read_bytes().decode(), str(path)).with_tests(tests)

    def runs(self) -> Iterator[RunRecord]:
        """Yield the runs in the order in which they finished."""
        return (record for _, record in self.runs_with_offsets())

    def runs_with_offsets(self) -> Iterator[tuple[int, RunRecord]]:
        """Yield each run with the offset that `run_at` takes."""
        self._require(_RUNS)
        offset = 0
        with open(self._folder / _RUNS, "rb") as lines:
            for line in lines:
                with contextlib.suppress(ValidationError):
                    yield offset, RunRecord.model_validate_json(line)
                offset += len(line)

    def run_at(self, offset: int) -> RunRecord:
        with open(self._folder / _RUNS, "rb") as lines:
            lines.seek(offset)
            return RunRecord.model_validate_json(lines.readline())

    def try_lock(self) -> bool:
        """Become the only process that writes this result, unless another one already is."""
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            return False
        return True

    def unlock(self) -> None:
        self._lock.release()

    def append(self, record: RunRecord) -> int:
        """Store a run, and return its offset."""
        line = files.versioned_json(record.model_dump(exclude=UNSTORED_FIELDS)).encode()
        with open(self._folder / _RUNS, "a+b") as lines:
            if end := lines.tell():
                lines.seek(end - 1)
                end += 0 if lines.read(1) == b"\n" else lines.write(b"\n")
            lines.write(line)
        return end

    def save(self, header: ResultHeader) -> None:
        files.write_record(self._folder / _HEADER, header)
        self.header = header

    def save_plan(self, plan: ResultPlan) -> None:
        files.write_record(self._folder / _PLAN, plan, durable=False)
        self.plan = plan

    def _read(self, name: str, model: type[files.M]) -> files.M:
        """Return one of the result's records. Raises `ConfigError`."""
        if (record := files.intact_record(self._folder / name, model)) is None:
            raise self._damaged(name)
        return record

    def _require(self, *names: str) -> None:
        for name in names:
            if not (self._folder / name).is_file():
                raise self._damaged(name)

    def _damaged(self, name: str) -> ConfigError:
        return ConfigError(
            f"the result {self.id} cannot be read, since its {name} is missing or damaged. "
            f"Restore that file, or delete {self._folder}."
        )


class Results:
    """Gives access to all the results of a workspace."""

    def __init__(self, workspace: Path) -> None:
        self._folder = workspace / "results"

    def all(self) -> list[StoredResult]:
        """Return the results, the oldest first."""
        folders = (path.parent for path in self._folder.glob(f"r*/{_HEADER}"))
        numbered = (folder for folder in folders if re.fullmatch(r"r\d+", folder.name))
        return list(map(StoredResult, sorted(numbered, key=lambda folder: int(folder.name[1:]))))

    def latest(self, *, with_entry: str = "") -> StoredResult | None:
        """Return the newest result that can be read. It prefers one that ran `with_entry`."""
        newest = None
        for result in reversed(self.all()):
            with contextlib.suppress(ConfigError):
                if result.header and any(with_entry in name for name in result.plan.entries):
                    return result
                newest = newest or result
        return newest

    def get(self, name: str) -> StoredResult:
        """Return the result with this id. Raises `ConfigError` if there is none."""
        known = {result.id: result for result in self.all()}
        if (found := known.get(name.strip().lower())) is None:
            advice = suggest(name, known) if known else "`zicato eval` makes one."
            raise ConfigError(f'there is no result "{name}". {advice}')
        return found

    def create(
        self, header: ResultHeader, plan: ResultPlan, board: str, tests: Sequence[MarkedTest]
    ) -> StoredResult:
        """Store a result that has no runs yet, under the next free id. It is returned locked."""
        folder = self._new_folder()
        result = StoredResult(folder)
        result.try_lock()
        files.write_text(folder / _BOARD, board)
        files.write_record(folder / _TESTS, MarkedTests(tests=list(tests)))
        files.write_record(folder / _PLAN, plan)
        (folder / _RUNS).touch()
        # The result exists once its header does.
        result.save(header.model_copy(update={"id": folder.name}))
        return result

    def _new_folder(self) -> Path:
        """Create the directory of a new result. Creating it is what claims its id."""
        latest = next(reversed(self.all()), None)
        for number in itertools.count(int(latest.id[1:]) + 1 if latest else 1):
            with contextlib.suppress(FileExistsError):
                (folder := self._folder / f"r{number}").mkdir(parents=True)
                return folder
        raise AssertionError("the numbers never end")
