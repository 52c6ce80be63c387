"""The `Evaluator` of real jobs: it takes a run from the store if it can, and makes it if not."""

from __future__ import annotations

import copy
import functools
import logging
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from zicato._util.text import last_line
from zicato.engine.events import RunFinished
from zicato.engine.job import Execution
from zicato.engine.runner import Work
from zicato.engine.scheduler import CONTROL_TRIES, Accept
from zicato.engine.stops import StopCode, Stopped
from zicato.running.record import BASELINE_IMPORT_SECONDS, Harness, RunRecord, RunRequest, run_seed
from zicato.scoring.loss import Loss
from zicato.source.snapshot import Snapshot
from zicato.tournament.evaluator import RunKey
from zicato.tournament.replicates import Draw, ReplicateKey

logger = logging.getLogger(__name__)

SHORTEST_IMPORT_SECONDS = 10.0
IMPORT_FACTOR = 10
"""A challenger may take this many times as long to import as the baseline, and at least 10 s.

That is generous to a busy machine, and still ends an import that hangs.
"""
_USUAL_REMEDY = "Fix that, or take the entry off the board."


@dataclass(frozen=True)
class Version:
    """A version of the harness that can be run: its source, and how to call it."""

    snapshot: Snapshot
    harness: Harness | None = None
    """None if it is called as the project's settings say."""


class RunStore(Protocol):
    """Where an evaluator keeps its runs and its replicate numbers."""

    def read(self, key: RunKey, *, or_ungraded: bool = False) -> RunRecord | None:
        """Return a stored run. With `or_ungraded`, that may be one on which a grader failed."""

    def write(self, record: RunRecord, snapshot: Snapshot) -> None:
        """Keep a run of this snapshot."""

    def number(self, key: ReplicateKey, *, reuse: bool) -> int:
        """Return the replicate number for a key, as `ReplicateAllocator.number` does."""

    def draw(self, number: int) -> Draw:
        """Return the purpose and the seed of a replicate number."""

    def save_numbers(self) -> None:
        """Make the numbers that were handed out last. This comes before any run under them."""

    def stop_reusing(self) -> None:
        """Give later rounds new numbers, so that they find none of the runs stored so far."""


@dataclass
class _Round:
    """What an evaluator knows about the runs of one round."""

    baseline: str
    batch: str = field(default_factory=lambda: os.urandom(4).hex())
    """A random name that is stored with each run, to tell later which were made together."""
    baseline_completed: bool = False
    losses: dict[RunKey, Loss] = field(default_factory=dict)
    batches: dict[RunKey, str] = field(default_factory=dict)
    grading_errors: dict[RunKey, str] = field(default_factory=dict)
    needed: list[RunKey] = field(default_factory=list)
    """The runs that `will_need` has named, and that nothing has tried to make yet."""


class CachingEvaluator:
    """Runs named versions for every job, and pays for no run twice.

    The `baseline` is the version that the others are compared with. If it cannot run, the job
    stops, and `import_advice` is added to the message if it cannot even be imported. With
    `same_provider`, its runs can also show whether another version's errors are an outage.

    Unless `is_duel`, all the versions are the user's own. Then any that cannot be imported stops
    the job, and a grader's error does not. `to_replay` gives the earlier record, if there is one,
    whose replies a run should grade.
    """

    def __init__(
        self,
        execution: Execution,
        store: RunStore,
        versions: Callable[[str], Version],
        *,
        baseline: str,
        same_provider: bool = True,
        import_advice: str = "",
        is_duel: bool = True,
        to_replay: Callable[[RunKey], RunRecord | None] = lambda key: None,
    ) -> None:
        self.baseline_ran = False
        """Whether a run of the baseline was made in this round, and not taken from the store."""
        self.selection_runs: dict[str, dict[str, RunKey]] = {}
        """For each version, one `select` run of each entry, which proposers may learn from."""
        self._execution = execution
        self._store = store
        self._versions = versions
        self._same_provider = same_provider
        self._import_advice = import_advice
        self._is_duel = is_duel
        self._to_replay = to_replay
        self._round = _Round(baseline)
        self._made: set[RunKey] = set()
        self._expected: Sequence[RunKey] = ()
        self._longest_ms: dict[str, float] = {}
        """For each entry, the longest run that this job has made."""
        self._imported_snapshots: set[str] = set()
        self._import_seconds = BASELINE_IMPORT_SECONDS

    def for_next_round(self, baseline: str) -> CachingEvaluator:
        """Return an evaluator that knows what this one has made, but holds none of its losses."""
        following = copy.copy(self)
        following.baseline_ran = False
        following.selection_runs = {}
        following._round = _Round(baseline)
        # Crashes and timeouts count as old, so that they are not paired with later runs.
        failed = {key for key, loss in self._round.losses.items() if not loss.completed}
        following._made = self._made - failed
        return following

    def replicate(self, key: ReplicateKey, *, reuse: bool = False) -> int:
        return self._store.number(key, reuse=reuse)

    def expect(self, keys: Sequence[RunKey]) -> None:
        self._expected = keys

    def will_need(self, keys: Sequence[RunKey]) -> None:
        self._round.needed += keys

    def run_needed(self) -> None:
        """Make the runs that `will_need` has named, while a proposer is at work.

        The proposer may keep a server busy that the harness uses too. So a timeout ends this, and
        that run is made again when it is asked for.
        """
        if self._execution.runner.slots > 1 and (missing := self._take_needed()):
            self._make(missing, math.inf, keep_timeouts=False)

    def is_old(self, key: RunKey) -> bool:
        return key not in self._made and self._store.read(key) is not None

    def made_together(self, first: RunKey, second: RunKey) -> bool:
        return self._round.batches[first] == self._round.batches[second] != ""

    def drop_stored(self) -> None:
        self._store.stop_reusing()

    def grading_error(self, key: RunKey) -> str:
        if key not in self._round.grading_errors:
            return ""
        return f"grading error on {key.entry}: {self._round.grading_errors[key]}"

    def run(self, keys: Sequence[RunKey], *, seconds: float | None = None) -> Mapping[RunKey, Loss]:
        self._execution.scheduler.raise_if_stopped()
        losses = self._round.losses
        keys = list(dict.fromkeys(keys))
        missing = [key for key in keys if not self._load(key)]
        logger.debug("asked for %d runs, of which %d must be made", len(keys), len(missing))
        spent = sum(losses[key].channels.get("runtime:", 0) for key in keys if key in losses)
        seconds_left = (math.inf if seconds is None else seconds) - spent
        if missing and seconds_left > 0:
            missing = list(dict.fromkeys([*missing, *self._take_needed()]))
            self._retire_all_but({key.generation for key in (*keys, *missing)})
            self._make(missing, seconds_left)
        self._expected = ()
        for key in keys:
            if key in losses and self._store.draw(key.replicate).purpose == "select":
                self.selection_runs.setdefault(key.generation, {}).setdefault(key.entry, key)
        return {key: losses[key] for key in keys if key in losses}

    def run_again(self, keys: Sequence[RunKey]) -> Mapping[RunKey, Loss]:
        fresh: dict[RunKey, Loss] = {}

        def accept(record: RunRecord) -> bool:
            if record.scored:
                fresh[record.key] = record.loss
            return True

        self._schedule(keys, accept)
        return fresh

    def _take_needed(self) -> list[RunKey]:
        """Return the runs that `will_need` has named and that are not stored, and forget them."""
        needed, self._round.needed = self._round.needed, []
        return [key for key in dict.fromkeys(needed) if not self._load(key)]

    def _in_starting_order(self, keys: Sequence[RunKey], *, is_timed: bool) -> list[RunKey]:
        """Put the longest entries first, unless a limit may leave some of these runs unmade.

        Run times vary, so they must not decide which runs are made.
        """
        may_be_cut = is_timed or self._execution.budget.limit_exceeded_by(later=len(keys))
        if not may_be_cut and len(keys) > self._execution.runner.slots > 1:
            keys = sorted(keys, key=lambda key: -self._longest_ms.get(key.entry, 0))
        return sorted(keys, key=_fixture_scope)

    def _make(self, keys: Sequence[RunKey], seconds: float, *, keep_timeouts: bool = True) -> None:
        """Make and store these runs, until their run times add up to `seconds`."""
        self._store.save_numbers()
        keys = self._in_starting_order(keys, is_timed=seconds < math.inf)
        current = self._round
        # A baseline that cannot run at all is a broken set-up, and none of that may be cached.
        failures: list[RunRecord] = []

        def accept(record: RunRecord) -> bool:
            nonlocal seconds
            if record.status == "timeout" and not keep_timeouts:
                return False
            seconds -= record.runtime_ms / 1000
            record.purpose = self._store.draw(record.replicate).purpose
            record.batch = current.batch
            is_baseline = record.generation == current.baseline
            if record.status == "import_failed" and not self._is_duel:
                raise Stopped(
                    StopCode.BASELINE_FAILED,
                    f"the harness of {record.generation} cannot be imported:\n{record.error}",
                )
            if is_baseline and record.scored and record.status != "completed":
                failures.append(record)
                if record.status == "import_failed" and not current.baseline_completed:
                    return False  # every other run would be paid for in vain
            else:
                self._keep(record)
            is_ungraded_baseline = is_baseline and record.status == "ungraded"
            current.baseline_completed |= is_ungraded_baseline and not self._is_duel
            while failures and current.baseline_completed:
                self._keep(failures.pop())
            if is_ungraded_baseline and self._is_duel:
                raise Stopped(
                    StopCode.GRADER_FAILED,
                    f"grading error on {record.entry}: {record.error}\n"
                    "Fix the grader, and run again.",
                )
            return seconds > 0

        self._schedule(keys, accept)
        if failures:
            first = min(failures, key=lambda record: keys.index(record.key))
            advice = self._import_advice if first.status == "import_failed" else ""
            use = "compare with" if self._is_duel else "score"
            raise Stopped(
                StopCode.BASELINE_FAILED,
                f"no run of {first.generation} completed, so there is nothing to {use}. "
                f"The first, on {first.entry}:\n{first.error}" + (advice and f"\n{advice}"),
            )

    def _schedule(self, keys: Sequence[RunKey], accept: Accept) -> None:
        """Have the scheduler make these runs, and check and announce each before `accept`."""
        execution = self._execution

        def check_and_accept(record: RunRecord) -> bool:
            if record.status == "missing":
                name = self._work(record.key).request.name
                raise Stopped(
                    StopCode.RUN_MISSING,
                    f"{name} has no result, so there can be no verdict: "
                    f"{record.error}\n{record.remedy or _USUAL_REMEDY}",
                )
            execution.tree_watch.check(record.grader_read)
            execution.listener(finished_event(record))
            longest = self._longest_ms.get(record.entry, 0)
            self._longest_ms[record.entry] = max(longest, record.runtime_ms)
            self.baseline_ran |= record.generation == self._round.baseline
            return accept(record)

        execution.tree_watch.check(at_once=True)
        controls = functools.partial(self._controls, keys)
        expected = (self._work(key) for key in self._expected if key not in self._round.losses)
        execution.scheduler.run(
            map(self._work, keys), check_and_accept, controls=controls, expected=expected
        )

    def _controls(self, wanted: Sequence[RunKey], failed: RunRecord) -> list[Work]:
        """Return runs that would succeed if the service that `failed` uses were working.

        The best is one that has already completed. Otherwise, they are runs of other entries.
        """
        if failed.is_unavailable and not self._same_provider:
            return []
        sides = [failed.generation, *([self._round.baseline] if self._same_provider else [])]
        completed = [key for key, loss in reversed(self._round.losses.items()) if loss.completed]
        for side in sides:
            for key in completed:
                if key.generation == side and key[:2] != (failed.generation, failed.entry):
                    return [self._work(key)]
        others = {key.entry: key.replicate for key in wanted if key.entry != failed.entry}
        untried = [RunKey(sides[-1], entry, number) for entry, number in others.items()]
        return [self._work(key) for key in untried[:: 1 + len(untried) // CONTROL_TRIES]]

    def _load(self, key: RunKey) -> bool:
        """Return whether the run's result is known, after looking for it in the store."""
        if key in self._round.losses or key in self._round.grading_errors:
            return True
        # A grader may fail on just a challenger's bad replies, and a second try would hide them.
        record = self._store.read(key, or_ungraded=key.generation != self._round.baseline)
        if record:
            self._remember(record)
            self._execution.budget.cached += 1
        return record is not None

    def _keep(self, record: RunRecord) -> None:
        self._store.write(record, self._versions(record.generation).snapshot)
        self._made.add(record.key)
        self._remember(record)

    def _remember(self, record: RunRecord) -> None:
        """Keep a run's loss, or its grading error, for the rest of the round."""
        current = self._round
        key = record.key
        if record.scored:
            current.losses[key] = record.loss
            current.batches[key] = record.batch
        else:
            current.grading_errors[key] = last_line(record.error)
        if record.generation == current.baseline and record.status == "completed":
            current.baseline_completed = True
            self._import_seconds = max(
                SHORTEST_IMPORT_SECONDS, IMPORT_FACTOR * record.import_ms / 1000
            )

    def _work(self, key: RunKey) -> Work:
        """Return the request for a run, with the source that it runs."""
        version = self._versions(key.generation)
        is_challenger = self._is_duel and key.generation != self._round.baseline
        earlier = self._to_replay(key)
        request = RunRequest(
            *key,
            seed=run_seed(self._store.draw(key.replicate).seed, key.entry, key.replicate),
            snapshot=version.snapshot.digest,
            import_seconds=self._import_seconds if is_challenger else BASELINE_IMPORT_SECONDS,
            harness=version.harness,
            replay=earlier.model_dump_json() if earlier else "",
        )
        return Work(request, version.snapshot)

    def _retire_all_but(self, names: set[str]) -> None:
        """Stop the fork servers of challengers that have been eliminated."""
        baseline = self._round.baseline
        wanted = self._digests({*names, baseline})
        if names != {baseline}:
            for digest in self._imported_snapshots - wanted:
                self._execution.runner.retire(digest)
            self._imported_snapshots &= wanted
        self._imported_snapshots |= wanted

    def _digests(self, names: Iterable[str]) -> set[str]:
        return {self._versions(name).snapshot.digest for name in names}


def _fixture_scope(key: RunKey) -> str:
    """Return a marked test's module and class. Running those together sets fixtures up once."""
    return key.entry.partition("[")[0].rpartition("::")[0]


def finished_event(record: RunRecord) -> RunFinished:
    """Return the event that announces a run."""
    return RunFinished(
        generation=record.generation,
        entry_id=record.entry,
        replicate=record.replicate,
        status=record.status,
        passed=record.passed,
        score=record.score,
        final_output=record.final_output,
        runtime_ms=record.runtime_ms,
        tokens=record.usage.tokens,
        usd=record.usage.usd,
    )
