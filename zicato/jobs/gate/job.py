"""The CI gate: compares the working tree with a commit, and writes no workspace."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from zicato._util.hashing import derive_seed
from zicato._util.redaction import Redactor
from zicato._util.text import last_line, name_some
from zicato.contract.loading import load_contract, read_texts
from zicato.contract.settings import PYPROJECT, Project
from zicato.engine.evaluator import CachingEvaluator, Version
from zicato.engine.events import Event, Listener, Notice, NoticeCode
from zicato.engine.job import Execution, Job, make_scorer
from zicato.engine.options import Options, Spell
from zicato.engine.runner import Runner
from zicato.engine.stops import StopCode, Stopped
from zicato.errors import ConfigError, cannot_write
from zicato.jobs.gate.contract_changes import changed_graders, contract_changes, settings_at
from zicato.jobs.gate.examples import ExampleStore
from zicato.jobs.gate.fixture_changes import changed_conftests
from zicato.jobs.gate.inputs import files_used, hash_files, verdict_key
from zicato.jobs.gate.result import GateResult
from zicato.jobs.gate.sides import Sides, make_sides, obstacles
from zicato.jobs.gate.verdict_cache import Evidence, VerdictCache
from zicato.running.callables import callable_problems
from zicato.running.checkouts.frozen import from_top
from zicato.running.record import Harness
from zicato.source.git import repository_top
from zicato.source.ignore import IgnoreList
from zicato.source.revision import read_revision
from zicato.tournament.cost.estimate import Cost
from zicato.tournament.cost.gate import comparison_cost
from zicato.tournament.holdout import split_board
from zicato.tournament.paired.pairs import Duel, Unfinished
from zicato.tournament.paired.tester import Statistics
from zicato.tournament.regression.comparison import BASE, HEAD, Comparison, compare


@dataclass(frozen=True, kw_only=True)
class GateOptions(Options):
    """What the CI gate can be told."""

    ref: str
    require_improvement: bool = False
    base_python: str | None = None
    cache: Path | None = None
    """The directory in which verdicts are kept."""
    cache_key: str = ""
    """What else must be the same for a kept verdict to be repeated."""
    outputs: Sequence[Path] = ()
    """Files that the caller will write, which are therefore no part of the change."""


@dataclass(frozen=True, kw_only=True)
class GateStarted(Event):
    """The two sides differ, and their runs are about to begin."""

    base: str
    entries: int
    cost: Cost


class Gate(Job[GateResult]):
    """Decides whether the working tree (the head) is worse than a commit (the base)."""

    def __init__(self, project: Project, options: GateOptions) -> None:
        super().__init__(project, load_contract(project, read_texts(project), None), options)
        if problems := list(callable_problems(project)):
            raise ConfigError(*problems)
        self._options = options
        self._cache = _verdict_cache(options)
        self._revision = read_revision(project, options.ref, outputs=options.outputs)
        python = options.base_python and _interpreter(options.base_python, options.spell)
        self._base_harness = Harness.of(settings_at(project, self._revision), python=python)
        self._contract_changes = list(contract_changes(project, self.contract, self._revision))

    def run(self, runner: Runner, listener: Listener) -> GateResult:
        if not runner.entries:
            raise ConfigError("the selection leaves no entry, so the gate has nothing to compare.")
        for warning in self.contract.warnings:
            listener(Notice(NoticeCode.INPUT, warning))
        project = self.project
        revision = self._revision
        execution = Execution(self, runner, listener)
        folder = os.path.relpath(project.root, repository_top(project.root))
        result = GateResult(
            spending=execution.budget.spending(),
            ref=self._options.ref,
            commit=revision.commit,
            is_sample=self.contract.scoring.is_sample,
            require_improvement=self._options.require_improvement,
            selected_entries=len(runner.entries),
            board_entries=len(self.contract.board.entries),
            contract_changes=self._contract_changes,
            not_compared=revision.untracked,
            ignored=[from_top(folder, path) for path in revision.ignored],
        )
        with execution.running():
            sides = make_sides(project, revision, lambda: runner.pool.frozen.siblings)
            self._warn_of_needed_files(sides, listener)
            out_of_reach = [from_top(folder, path) for path in sides.out_of_reach]
            result = replace(result, not_compared=[*revision.untracked, *out_of_reach])
            result = replace(result, shared_settings=self._check_comparable(sides))
            store = ExampleStore(self.seed)
            if not sides.changed and not self._options.base_python:
                result = replace(result, verdict="unchanged")
            else:
                elsewhere = ("../", *(f"{path}/" for path in revision.submodules))
                changed = [path for path in sides.changed if path.startswith(elsewhere)]
                result = replace(result, compared_elsewhere=changed, changed_files=sides.changed)
                result = replace(result, diff=Redactor(os.environ, project.root)(sides.diff()))
                with execution.recording_stops():
                    result = self._decide(result, execution, store, sides)
            # What a grader imports or reads counts too, unless it is the harness under test.
            helpers = store.grader_files - runner.pool.working_source
            graders = changed_graders(project, self.contract, revision, helpers)
            result = replace(result, contract_changes=[*self._contract_changes, *graders])
        return replace(result, spending=execution.budget.spending(), stop=execution.stop)

    def _warn_of_needed_files(self, sides: Sides, listener: Listener) -> None:
        """Say why changed files are compared although `ignore` matches them."""
        ignore = IgnoreList(self.project)
        if needed := [path for path in sides.changed if ignore.lists(path) and path not in ignore]:
            text = (
                f"{self.project.where('ignore')}: does not apply to {name_some(needed)}. Mutable "
                "source, the contract and pytest's own files are always compared."
            )
            listener(Notice(NoticeCode.INPUT, text))

    def _decide(
        self, result: GateResult, execution: Execution, store: ExampleStore, sides: Sides
    ) -> GateResult:
        """Return the result with a verdict, from the cache or from new runs. Raises `Stopped`."""
        if (cache := self._cache) is None:
            comparison = self._compare(execution, store, sides, result.base)
            return self._with_comparison(result, comparison, store)
        root = self.project.root
        key = self._key(execution.runner, sides, cache)
        for made_at, kept in cache.find(key):
            if hash_files(root, kept.files_used) == kept.files_used:
                store.restore(kept.examples, kept.outcomes, kept.grader_files)
                for warning in Counter(kept.warnings).elements():
                    execution.budget.warn(warning)
                result = replace(result, reused_from=made_at)
                return self._with_comparison(result, kept.comparison, store)
        comparison = self._compare(execution, store, sides, result.base)
        redact = Redactor(os.environ, root)
        warnings = execution.budget.spending().warnings
        used = files_used(execution.runner.pool, sides, store.grader_files)
        evidence = Evidence(
            comparison=comparison,
            examples=store.records(),
            outcomes=store.outcomes,
            grader_files=sorted(store.grader_files),
            warnings={redact(text): times for text, times in warnings.items()},
            files_used=used,
        )
        try:
            cache.keep(key, evidence)
        except OSError as error:
            text = f"the verdict was not kept: {cannot_write(error)}"
            execution.listener(Notice(NoticeCode.NOT_WRITTEN, text))
        return self._with_comparison(result, comparison, store)

    def _key(self, runner: Runner, sides: Sides, cache: VerdictCache) -> str:
        """Return the key under which this comparison's verdict is kept."""
        options = self._options
        return verdict_key(
            runner,
            self.contract,
            sides,
            options=[self.seed, options.require_improvement, options.cache_key],
            base_python=self._base_harness.python,
            outputs=[*options.outputs, cache.folder],
        )

    def _check_comparable(self, sides: Sides) -> list[str]:
        """Return a sentence for each setting that both sides share.

        Raises `Stopped` if such a setting is the very thing that changed.
        """
        project = self.project
        revision = self._revision
        if obstacle := next(obstacles(project, revision, sides), None):
            raise Stopped(StopCode.NOT_COMPARABLE, obstacle)
        shared = [
            f"{path} changed, and both sides ran under the working tree's fixtures"
            for path in changed_conftests(project, revision)
        ]
        if "harness_call_llm" in project.flags:
            option = self._options.spell("harness_call_llm")
            written = project.reloaded(harness_call_llm=None)
            if settings_at(written, revision).harness_call_llm != written.settings.harness_call_llm:
                raise Stopped(
                    StopCode.NOT_COMPARABLE,
                    f"{PYPROJECT} changes harness_call_llm, but {option} would "
                    "give both sides the same model. Drop the flag.",
                )
            shared.append(f"{option} applies to both sides, so this does not compare models")
        return shared

    def _compare(
        self, execution: Execution, store: ExampleStore, sides: Sides, base: str
    ) -> Comparison:
        """Run both sides until there is a verdict. Raises `Stopped`."""
        options = self._options
        scorer = make_scorer(self.contract)
        # There is no proposer to hide a holdout from, so every entry counts.
        split = split_board(self.contract.board, execution.runner.entries, holdout=())
        cost = comparison_cost(scorer, split, settle_gain=options.require_improvement)
        execution.listener(GateStarted(base=base, entries=len(split.train), cost=cost))
        if options.caps.runs is not None and options.caps.runs < cost.min_runs:
            raise Stopped(
                StopCode.CAP_TOO_LOW,
                f"{options.spell('max_runs')}={options.caps.runs} is too low for a verdict, which "
                f"takes at least {cost.min_runs:,} runs, so nothing was spent",
            )
        versions = {BASE: Version(sides.base, self._base_harness), HEAD: Version(sides.head)}
        evaluator = CachingEvaluator(
            execution,
            store,
            versions.__getitem__,
            baseline=BASE,
            same_provider=False,
            import_advice="If this change adds the harness, merge it without the gate, which works "
            "from the next change on. If the base needs other packages, give "
            f"{options.spell('base_python')}.",
        )
        duel = Duel(evaluator, scorer, BASE, HEAD)
        seed = derive_seed(self.seed, "gate")
        try:
            return compare(duel, split, seed, Statistics(), settle_gain=options.require_improvement)
        except Unfinished as problem:
            example = "".join(f"\nOn {r.entry}: {last_line(r.error)}" for r in store.crashes()[:1])
            raise Stopped(StopCode.UNFINISHED, f"{problem}{example}") from None

    def _with_comparison(
        self, result: GateResult, comparison: Comparison, store: ExampleStore
    ) -> GateResult:
        """Return the result with the verdict, and with failing runs that explain it."""
        shown = comparison.broken_entries
        if comparison.verdict == "worse" and not shown:
            crashed = sorted(run.entry for run in store.crashes())
            shown = list(dict.fromkeys([*(move.entry for move in comparison.fell), *crashed]))
        entries = self.contract.board.by_id
        return replace(
            result,
            verdict=comparison.verdict,
            comparison=comparison,
            samples=store.samples,
            outcomes=store.outcomes,
            examples=[
                (entries[name], store.misses[name]) for name in shown if name in store.misses
            ],
        )


def _verdict_cache(options: GateOptions) -> VerdictCache | None:
    """Return the cache that the options name, if they name one. Raises `ConfigError`."""
    spell = options.spell
    if not options.cache:
        if options.cache_key:
            raise ConfigError(f"{spell('cache_key')} has no effect without {spell('cache')}.")
        return None
    if any(path.exists() and not path.is_dir() for path in (options.cache, *options.cache.parents)):
        raise ConfigError(f"{spell('cache')}={options.cache}: not a directory.")
    return VerdictCache(options.cache)


def _interpreter(name: str, spell: Spell) -> str:
    """Return the absolute path of a Python that can run the base. Raises `ConfigError`."""
    # Links are not resolved, since a virtual environment's python must be called by its link.
    path = shutil.which(name)
    check = "import sys; sys.exit(sys.version_info < (3, 11))"
    if (
        path is None
        or subprocess.run([path, "-c", check], capture_output=True, check=False).returncode
    ):
        raise ConfigError(
            f"{spell('base_python')}={name}: not a Python 3.11 or later. "
            "Give a path such as venv/bin/python."
        )
    return os.path.abspath(path)
