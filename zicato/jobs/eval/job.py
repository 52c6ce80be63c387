"""Runs every variant on the same entries and seeds, and stores the result."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from zicato._util.text import count, last_line, name_some
from zicato.contract.loading import load_contract, read_texts
from zicato.contract.settings import Project
from zicato.engine.evaluator import CachingEvaluator, Version
from zicato.engine.events import Event, Listener, Notice, NoticeCode
from zicato.engine.job import Execution, Job
from zicato.engine.options import Options
from zicato.engine.runner import Runner
from zicato.engine.stops import StopCode, Stopped
from zicato.errors import ConfigError, cannot_write
from zicato.jobs.eval.regrading import regradable
from zicato.jobs.eval.result import EvalResult
from zicato.jobs.eval.resuming import UsedFiles, find_unfinished, run_inputs
from zicato.jobs.eval.store import ResultStore
from zicato.jobs.eval.variants import Variants, identical_pairs, load_variants, training_cautions
from zicato.jobs.gate.fixture_changes import changed_conftests
from zicato.jobs.gate.sides import make_sides, obstacles
from zicato.running.callables import callable_problems
from zicato.running.record import Usage
from zicato.source.snapshot import Snapshot
from zicato.tournament.evaluator import SideBySide
from zicato.workspace.records import now
from zicato.workspace.results import ResultHeader, ResultPlan, Results, StoredResult
from zicato.workspace.store import Workspace

_KEPT_BY_REGRADING = {
    "variants",
    "replicates",
    "seed",
    "identical",
    "variant_cautions",
    "price_source",
}


@dataclass(frozen=True, kw_only=True)
class EvalOptions(Options):
    """What eval and compare can be told."""

    variants: Sequence[str] = ()
    """The names of the variants, the baseline first. Without any, it scores the working tree."""
    replicates: int = 1
    tolerance: float | None = None
    fail_under: float | None = None
    regrade: str | None = None
    """The id of a result whose replies are to be graded again."""
    resume: bool = True
    outputs: Sequence[Path] = ()
    """Files that the caller will write, on which therefore no run depends."""


@dataclass(frozen=True, kw_only=True)
class EvalStarted(Event):
    """The runs are about to begin. `stored_runs` of them were made by an earlier command."""

    header: ResultHeader
    runs: int
    stored_runs: int


@dataclass(frozen=True)
class EvalEnded(Event):
    """The result is stored, whether or not it is complete."""

    result: EvalResult


class Eval(Job[EvalResult]):
    """Scores one or more variants of the harness."""

    def __init__(self, project: Project, options: EvalOptions) -> None:
        super().__init__(project, load_contract(project, read_texts(project), None), options)
        self._options = options
        self._results = Results(project.workspace)
        self._variants: Variants = {}
        self._original: ResultStore | None = None
        if options.regrade is not None:
            problems = list(callable_problems(project, ["auxiliary_call_llm"]))
        else:
            problems = list(callable_problems(project))
        if options.tolerance is not None and not (options.variants or options.regrade):
            problems.append(
                f"{options.spell('tolerance')} compares variants with a baseline, so use it with "
                f"{options.spell('compare')}. To require a pass rate, use "
                f"{options.spell('fail_under')}."
            )
        if problems:
            raise ConfigError(*problems)
        if options.regrade is not None:
            self._original = ResultStore(self._results.get(options.regrade))
        else:
            self._variants = load_variants(project, options.variants, options.outputs)

    def run(self, runner: Runner, listener: Listener) -> EvalResult:
        for warning in self.contract.warnings:
            listener(Notice(NoticeCode.INPUT, warning))
        versions = self._versions(runner)
        header, entries = self._describe(runner.entries)
        for caution in header.cautions:
            listener(Notice(NoticeCode.INPUT, f"{caution}."))
        outputs = [os.path.relpath(path, self.project.root) for path in self._options.outputs]
        inputs = run_inputs(self.project, self.contract, runner.pool.frozen, versions)
        stored = self._open(
            header, ResultPlan(entries=entries, inputs=inputs, outputs=outputs), listener
        )
        try:
            store = ResultStore(stored, original=self._original)
            used_files = UsedFiles(stored, runner.pool, versions.values())
            store.on_write = used_files.note
            execution = Execution(self, runner, listener)
            with execution.running():
                self._make_runs(execution, store, versions)
            result = EvalResult(
                spending=execution.budget.spending(),
                store=store,
                board=self.contract.board,
                fail_under=self._options.fail_under,
                never_resumes=not self._options.resume,
            )
            with execution.recording_stops():
                used_files.update()
                _store_summary(result)
        finally:
            stored.unlock()
        result = replace(result, stop=execution.stop)
        listener(EvalEnded(result))
        return result

    def _versions(self, runner: Runner) -> dict[str, Version]:
        """Return what each variant runs. Raises `ConfigError` if a commit cannot be run fairly."""
        if self._original:
            return dict.fromkeys(self._original.stored.header.variants, Version(Snapshot({})))
        versions = {}
        for name, (snapshot, harness, revision, _) in self._variants.items():
            if revision:
                sides = make_sides(self.project, revision, lambda: runner.pool.frozen.siblings)
                if obstacle := next(obstacles(self.project, revision, sides), None):
                    raise ConfigError(f"{name} cannot be compared: {obstacle}")
                snapshot = sides.base
            versions[name] = Version(snapshot, harness)
        return versions

    def _describe(self, selected: Sequence[str]) -> tuple[ResultHeader, list[str]]:
        """Return the header of the result, and its entries. Raises `ConfigError`."""
        options = self._options
        board = self.contract.board
        chosen = set(selected)
        entries = [name for name in board.by_id if name in chosen]
        if not entries:
            raise ConfigError("the selection leaves no entry, so there is nothing to score.")
        if options.fail_under and not any(board.by_id[name].has_verdict for name in entries):
            raise ConfigError(
                f"{options.spell('fail_under')} needs a pass rate, but no entry has an expectation."
            )
        header = ResultHeader(
            id="",
            started_at=now(),
            variants=list(self._variants),
            entries=len(entries),
            replicates=options.replicates,
            seed=self.seed,
            tolerance=options.tolerance,
        )
        if len(entries) < len(board.entries):
            share = f"{len(entries):,} of the board's {len(board.entries):,} entries"
            header.entry_cautions.append(f"The selection has only {share}")
        if self._original is None:
            header.identical = dict(identical_pairs(self.project, self._variants))
            header.variant_cautions = self._source_cautions(entries)
            return header, entries
        earlier = self._original.stored.header
        entries, cautions = regradable(self._original, board, entries)
        header.entry_cautions += cautions
        header.entries = len(entries)
        header.regraded_from = earlier.id
        header.tolerance = earlier.tolerance if options.tolerance is None else options.tolerance
        return header.model_copy(update=earlier.model_dump(include=_KEPT_BY_REGRADING)), entries

    def _source_cautions(self, entries: Sequence[str]) -> list[str]:
        """Return what keeps a generation's or a commit's score from meaning what it seems to."""
        return training_cautions(self.project, self._variants, entries) + [
            f"{name} has another {path}, but ran under the working tree's fixtures"
            for name, variant in self._variants.items()
            if variant.revision
            for path in changed_conftests(self.project, variant.revision)
        ]

    def _open(self, header: ResultHeader, plan: ResultPlan, listener: Listener) -> StoredResult:
        """Return the result to resume, or else a new one. It is locked. Raises `ConfigError`."""
        try:
            Workspace(self.project.workspace).prepare()
            earlier = None
            if self._options.resume:
                earlier = find_unfinished(self._results, header, plan, self.project.root)
            if earlier and not earlier.changed:
                kept = earlier.result.header.model_dump(
                    include={"id", "started_at", "price_source"}
                )
                kept["variant_cautions"] = [*header.variant_cautions, self._resumed(earlier.result)]
                earlier.result.save(header.model_copy(update=kept))
                return earlier.result
            if earlier:
                text = (
                    f"the unfinished result {earlier.result.id} is not resumed, since these have "
                    f"changed: {name_some(earlier.changed)}"
                )
                listener(Notice(NoticeCode.STALE_CACHE, text))
            return self._results.create(header, plan, self.contract.texts.board, self.project.tests)
        except OSError as error:
            raise ConfigError(cannot_write(error)) from None

    def _resumed(self, earlier: StoredResult) -> str:
        """Return the caution for a result whose runs were made by more than one command."""
        return (
            f"This result resumes a command of {earlier.header.started_at[:10]}. If an environment "
            "variable or a service has changed since then, start a new result with "
            f"{self._options.spell('mode')}=full"
        )

    def _make_runs(
        self, execution: Execution, store: ResultStore, versions: dict[str, Version]
    ) -> None:
        """Make the runs that the result lacks. Raises `Stopped` unless all then have a score."""
        header = store.stored.header
        entries = store.stored.plan.entries
        cells = [(entry, number) for number in range(header.replicates) for entry in entries]
        started = EvalStarted(
            header=header,
            runs=len(cells) * len(versions),
            stored_runs=sum(run.is_scored for run in store.runs.values()),
        )
        execution.listener(started)
        evaluator = CachingEvaluator(
            execution,
            store,
            versions.__getitem__,
            baseline=header.variants[0],
            same_provider=False,
            is_duel=False,
            to_replay=store.to_replay,
        )
        if ungraded := SideBySide(evaluator, header.variants, cells).missing:
            first = store.record(ungraded[0])
            raise Stopped(
                StopCode.GRADER_FAILED,
                f"a grader failed on {count(len(ungraded), 'run')}, so there is no pass rate. "
                f"On {first.entry}: {last_line(first.error)}",
            )


def _store_summary(result: EvalResult) -> None:
    """Add to a result's header what the list of results shows."""
    runs = result.store.runs.values()
    summary = {
        "is_finished": result.is_complete,
        "pass_rates": {v.name: v.pass_rate and v.pass_rate.estimate for v in result.variants},
        "usd": Usage.total(usage for run in runs for usage in (run.usage, run.grader_usage)).usd,
        "price_source": result.header.price_source or result.spending.costs.price_source,
    }
    result.store.stored.save(result.header.model_copy(update=summary))
