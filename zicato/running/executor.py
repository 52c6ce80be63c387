"""From an order to its record, for the entries of one board."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path

from zicato._util.redaction import Redactor
from zicato.contract.board import Board, Entry
from zicato.contract.scoring import Scoring
from zicato.running.harness.conversation import Console
from zicato.running.record import RunRecord, RunRequest
from zicato.running.run import Run, Setting
from zicato.running.server_pool import ServerPool, split_environment

_GRADER = "zicato.running.graders.program:GraderProgram"


class Executor:
    def __init__(self, pool: ServerPool, board: Board, scoring: Scoring) -> None:
        self._pool, self._board, self._scoring = pool, board, scoring
        settings = pool.project.settings
        specs = {spec for entry in board.entries for spec in entry.graders}
        kinds = {expectation.kind for entry in board.entries for expectation in entry.expectations}
        needs_model = any(entry.needs_model for entry in board.entries)
        self._grader_arguments = {
            "specs": sorted(specs | ({scoring.drift_reducer} if scoring.drift_reducer else set())),
            "modules": ["jsonschema"] if "json_schema" in kinds else [],
            "model": settings.auxiliary_call_llm if needs_model else None,
            "patience": settings.outage_patience_seconds,
        }
        self._redactor = functools.lru_cache(32)(self._make_redactor)

    def run(
        self,
        order: RunRequest,
        environment: Mapping[str, str],
        console: Console | None = None,
        seconds: float | None = None,
    ) -> RunRecord:
        """One attempt at an entry of the board file. `seconds` replaces its budget."""
        entry = self._board.by_id[order.entry]
        if seconds:
            entry = entry.model_copy(update={"wall_clock_budget_seconds": seconds})
        with self.prepare(entry, order, environment, console) as run:
            run.play()
            return run.finish()

    def prepare(
        self,
        entry: Entry,
        order: RunRequest,
        environment: Mapping[str, str],
        console: Console | None,
    ) -> Run:
        """A run for the caller to drive, finish and close."""
        shared, late = split_environment(environment)
        setting = Setting(
            pool=self._pool,
            meta=self._board.meta,
            scoring=self._scoring,
            environment=shared,
            late_environment=late,
            grader=lambda: self._pool.server(_GRADER, self._grader_arguments, shared),
            redactor=lambda checkout: self._redactor(checkout, tuple(shared.items())),
        )
        return Run(setting, entry, order, console)

    def _make_redactor(
        self, checkout: Path | None, environment: Iterable[tuple[str, str]]
    ) -> Redactor:
        folders = {self._pool.folder: "<tmp>", checkout or self._pool.project.root: "."}
        return Redactor(dict(environment), self._pool.project.root, folders)
