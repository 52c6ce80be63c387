"""Turns a request to run an entry into the record of that run."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path

from zicato._util.redaction import Redactor
from zicato.contract.board import Board, Entry
from zicato.contract.scoring import Scoring
from zicato.running.harness.conversation import RunTerminal
from zicato.running.record import RunRecord, RunRequest
from zicato.running.run import Run, RunConfig
from zicato.running.server_pool import ServerPool, split_environment

_GRADER_PROGRAM = "zicato.running.graders.program:GraderProgram"
_REDACTORS_KEPT = 32
"""Redactors are cached by checkout and environment, because building one reads the `.env` files."""


class Executor:
    """Runs the entries of one board, in processes from one server pool."""

    def __init__(self, pool: ServerPool, board: Board, scoring: Scoring) -> None:
        self._pool = pool
        self._board = board
        self._scoring = scoring
        settings = pool.project.settings
        specs = {spec for entry in board.entries for spec in entry.graders}
        kinds = {expectation.kind for entry in board.entries for expectation in entry.expectations}
        modules = set()
        if scoring.drift_reducer:
            specs.add(scoring.drift_reducer)
            modules.add("zicato.scoring.api")  # It defines what the plugin is sent.
        needs_model = any(entry.needs_model for entry in board.entries)
        self._grader_arguments = {
            "specs": sorted(specs),
            "kinds": sorted(kinds),
            "modules": sorted(modules),
            "model": settings.auxiliary_call_llm if needs_model else None,
            "patience": settings.outage_patience_seconds,
        }
        self._redactor = functools.lru_cache(_REDACTORS_KEPT)(self._make_redactor)

    def run(
        self,
        request: RunRequest,
        environment: Mapping[str, str],
        console: RunTerminal | None = None,
        *,
        seconds: float | None = None,
    ) -> RunRecord:
        """Run an entry of the board file once. `seconds` replaces the entry's time budget."""
        entry = self._board.by_id[request.entry]
        if seconds:
            entry = entry.model_copy(update={"wall_clock_budget_seconds": seconds})
        with self.prepare(entry, request, environment, console) as run:
            run.play()
            return run.finish()

    def prepare(
        self,
        entry: Entry,
        request: RunRequest,
        environment: Mapping[str, str],
        console: RunTerminal | None,
    ) -> Run:
        """Return a run that has not started. The caller drives, finishes and closes it."""
        shared, late = split_environment(environment)
        own = request.harness.variables if request.harness else ()
        config = RunConfig(
            pool=self._pool,
            meta=self._board.meta,
            scoring=self._scoring,
            environment=shared,
            late_environment=late,
            grader=lambda: self._pool.server(_GRADER_PROGRAM, self._grader_arguments, shared),
            redactor=lambda checkout: self._redactor(checkout, (*shared.items(), *own)),
        )
        return Run(config, entry, request, console)

    def _make_redactor(
        self, checkout: Path | None, environment: Iterable[tuple[str, str]]
    ) -> Redactor:
        folders = {self._pool.folder: "<tmp>", checkout or self._pool.project.root: "."}
        return Redactor(dict(environment), self._pool.project.root, folders=folders)
