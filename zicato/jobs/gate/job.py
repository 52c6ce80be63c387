"""`--zicato-gate`: the working tree against a commit. It stores nothing."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from zicato._util.hashing import derive_seed
from zicato._util.text import count, last_line
from zicato.contract.loading import Contract, load_contract, read_texts
from zicato.contract.settings import PYPROJECT, Project
from zicato.engine.budget import Stopped
from zicato.engine.evaluator import CachingEvaluator
from zicato.engine.events import Listener
from zicato.engine.job import NO_VERDICT, Job, Options, make_scorer
from zicato.errors import ConfigError
from zicato.jobs.gate.contract_changes import contract_changes, settings_at, test_files, touched
from zicato.jobs.gate.fixture_changes import changed_conftests
from zicato.jobs.gate.sides import Sides, make_sides, obstacles
from zicato.report import gate
from zicato.report.gate import GateSummary
from zicato.report.runs import succeeded
from zicato.report.terminal.text import Line, run_range
from zicato.running.callables import callable_problems
from zicato.running.checkouts.frozen import from_top
from zicato.running.record import Harness, RunRecord
from zicato.source.git import repository_top
from zicato.source.revision import read_revision
from zicato.source.snapshot import Snapshot
from zicato.tournament.evaluator import Purpose, RunKey
from zicato.tournament.holdout import hash_order
from zicato.tournament.paired.pairs import Duel, Unfinished
from zicato.tournament.paired.tester import Statistics
from zicato.tournament.promotion.final import BoardSplit
from zicato.tournament.regression.comparison import BASE, HEAD, compare, comparison_cost
from zicato.tournament.replicates import Draws, ReplicateAllocator

BLOCKED = 1


@dataclass(frozen=True, kw_only=True)
class GateOptions(Options):
    ref: str
    require_improvement: bool = False
    base_python: str | None = None
    outputs: Sequence[Path] = ()


class _Unstored:
    """No earlier run is evidence, so only what explains the verdict is kept, and in memory."""

    def __init__(self, seed: int) -> None:
        self.allocator, self.runs = ReplicateAllocator(Draws(), seed), self
        self.misses: dict[str, RunRecord] = {}
        self.samples: dict[tuple[str, ...], list[RunRecord]] = {}
        self.grader_files: set[str] = set()

    def read(self, unit: RunKey, kind: str = "loss") -> RunRecord | None:
        return None

    def has(self, unit: RunKey) -> bool:
        return False

    def number(self, purpose: Purpose, key: str, reuse: bool) -> int:
        return self.allocator.number(purpose, key)

    def save(self) -> None:
        pass

    def drop_kept(self) -> None:
        pass

    def store(self, record: RunRecord, snapshot: Snapshot) -> None:
        self.grader_files.update(record.grader_imported, record.grader_read)
        kept = self.samples.setdefault((record.generation, record.entry), [])
        if succeeded(record) not in map(succeeded, kept):
            kept.append(record)
        if record.generation == HEAD and record.passed is False:
            self.misses.setdefault(record.entry, record)


def whole_board(contract: Contract, entries: Sequence[str]) -> BoardSplit:
    """The gate has no proposer to hide a holdout from."""
    floors = {
        name: rate for name in sorted(entries) if (rate := contract.board.by_id[name].min_pass_rate)
    }
    return BoardSplit(hash_order(entries), floors=floors)


class Gate(Job):
    summary: GateSummary
    status_at_cap = NO_VERDICT

    def __init__(self, project: Project, options: GateOptions) -> None:
        super().__init__(options)
        self.project, self._options = project, options
        self.contract = load_contract(project, read_texts(project), None)
        if problems := list(callable_problems(project)):
            raise ConfigError(*problems)
        self._revision = revision = read_revision(project, options.ref, options.outputs)
        python = options.base_python and _interpreter(options.base_python)
        self._base = Harness.of(settings_at(project, revision), python)
        self.summary = GateSummary(
            self.ledger.spending,
            ref=options.ref,
            commit=revision.commit,
            not_compared=list(revision.untracked),
            is_sample=self.contract.scoring.is_sample,
            contract_changes=list(contract_changes(project, self.contract, revision)),
        )

    def select(self, entries: Sequence[str]) -> None:
        if not entries:
            raise ConfigError("the selection leaves no entry, so the gate has nothing to compare.")
        self._slices, size = whole_board(self.contract, entries), len(self.contract.board.entries)
        if len(entries) < size:
            self.summary.selection = (
                f"Only {len(entries)} of the board's {size} entries were selected"
            )

    def open(self, listener: Listener) -> None:
        for warning in self.contract.warnings:
            listener(Line(warning, "warning"))

    def lines(self, width: int, verbose: bool) -> Iterator[Line]:
        return gate.gate_lines(self.summary)

    def work(self) -> None:
        summary, options, store = self.summary, self._options, _Unstored(self.seed)
        sides = make_sides(self.project, self._revision, lambda: self.pool.frozen.siblings)
        place = os.path.relpath(self.project.root, repository_top(self.project.root))
        summary.not_compared += [from_top(place, path) for path in sides.out_of_reach]
        self._check_that_the_sides_can_differ(sides)
        if not sides.changed and not options.base_python:
            summary.verdict = "unchanged"
        else:
            try:
                self._compare(store, sides)
            except Unfinished as gap:
                crashed = (run for run in store.misses.values() if run.status != "completed")
                example = next((f"\nOn {r.entry}: {last_line(r.error)}" for r in crashed), "")
                raise Stopped(f"{gap}{example}") from None
            finally:
                self._name_changed_graders(store.grader_files)
        passes = ["better"]
        if not options.require_improvement:
            passes += ["unchanged", "no_regression_shown"]
        summary.exit_status = 0 if summary.verdict in passes else BLOCKED

    def _check_that_the_sides_can_differ(self, sides: Sides) -> None:
        project, revision = self.project, self._revision
        if obstacle := next(obstacles(project, revision, sides), None):
            raise Stopped(obstacle)
        self.summary.shared_settings += [
            f"{path} changed, and both sides ran under the working tree's fixtures"
            for path in changed_conftests(project, revision)
        ]
        if "harness_call_llm" in project.flags:
            written = project.reloaded(harness_call_llm=None)
            if settings_at(written, revision).harness_call_llm != written.settings.harness_call_llm:
                raise Stopped(
                    f"{PYPROJECT} changes harness_call_llm, but --zicato-harness-call-llm would "
                    "give both sides the same model. Drop the flag."
                )
            self.summary.shared_settings.append(
                "--zicato-harness-call-llm applies to both sides, so this does not compare models"
            )

    def _compare(self, store: _Unstored, sides: Sides) -> None:
        summary, scorer = self.summary, make_scorer(self.contract)
        settle_gain = self._options.require_improvement
        cost = comparison_cost(scorer, self._slices, settle_gain)
        entries = count(len(self._slices.train), "entry", "entries")
        self.listener(Line(f"zicato: the working tree against {summary.base}, on {entries}"))
        elsewhere = ("../", *(f"{path}/" for path in self._revision.submodules))
        summary.compared_elsewhere = [path for path in sides.changed if path.startswith(elsewhere)]
        self.listener(Line(f"zicato: a verdict costs {run_range(cost)}"))
        if (cap := self.ledger.caps.runs) is not None and cap < cost.min_runs:
            raise Stopped(f"--zicato-max-runs={cap} cannot buy a verdict, so nothing was spent")

        snapshots = {BASE: sides.base, HEAD: sides.head}
        bench = CachingEvaluator(
            self.launcher, store, snapshots.__getitem__, BASE, {BASE: self._base}, is_gate=True
        )
        seed = derive_seed(self.seed, "gate")
        result = compare(
            Duel(bench, scorer, BASE, HEAD), self._slices, seed, settle_gain, Statistics()
        )
        summary.verdict, summary.comparison, summary.samples = result.verdict, result, store.samples
        board = self.contract.board
        shown = result.broken_entries
        if result.verdict == "worse" and not shown:
            crashed = [entry for entry, run in store.misses.items() if run.status != "completed"]
            shown = list(dict.fromkeys([*(move.entry for move in result.fell), *sorted(crashed)]))
        summary.examples = [(board.by_id[e], store.misses[e]) for e in shown if e in store.misses]

    def _name_changed_graders(self, imported: set[str]) -> None:
        root = self.project.root
        named = {
            os.path.relpath(file, root)
            for files in self.contract.sources.values()
            for file in files
        }
        # What a grader imports or reads counts too, unless it is the harness under test.
        helpers = imported - self.pool.working_source
        tests = test_files(self.project, self._revision)  # already named
        tests = touched(self.project, self._revision, tests)
        if changed := sorted(touched(self.project, self._revision, named | helpers) - tests):
            self.summary.contract_changes.append(f"Graders changed: {', '.join(changed)}")


def _interpreter(name: str) -> str:
    # Not resolved, since a virtual environment's python is a link that must be called as such.
    path = shutil.which(name)
    check = "import sys; sys.exit(sys.version_info < (3, 11))"
    if (
        path is None
        or subprocess.run([path, "-c", check], capture_output=True, check=False).returncode
    ):
        raise ConfigError(
            f"--zicato-base-python={name}: not a Python 3.11 or later. "
            "Give a path such as venv/bin/python."
        )
    return os.path.abspath(path)
