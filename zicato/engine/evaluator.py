"""The real `Evaluator`: a unit comes from the store if it is there, and from the runner if not."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from zicato._util.text import last_line
from zicato.engine.budget import Stopped
from zicato.engine.scheduler import CONTROL_TRIES, Scheduler, Work
from zicato.running.record import BASELINE_IMPORT_SECONDS, Harness, RunRecord, RunRequest, run_seed
from zicato.scoring.loss import Loss
from zicato.source.snapshot import Snapshot
from zicato.tournament.evaluator import Purpose, RunKey
from zicato.tournament.replicates import Draw, ReplicateAllocator

SHORTEST_IMPORT_SECONDS = 10.0
IMPORT_FACTOR = 10


class Stored(Protocol):
    def read(self, unit: RunKey, kind: str = "loss") -> RunRecord | None: ...

    def has(self, unit: RunKey) -> bool: ...


class Store(Protocol):
    allocator: ReplicateAllocator

    @property
    def runs(self) -> Stored: ...

    def number(self, purpose: Purpose, key: str, reuse: bool) -> int: ...

    def save(self) -> None: ...

    def drop_kept(self) -> None: ...

    def store(self, record: RunRecord, snapshot: Snapshot) -> None: ...


class CachingEvaluator:
    def __init__(
        self,
        launcher: Scheduler,
        store: Store,
        snapshot: Callable[[str], Snapshot],
        champion: str,
        harnesses: Mapping[str, Harness] | None = None,
        *,
        is_gate: bool = False,
    ) -> None:
        self._is_gate = is_gate
        self._harnesses = harnesses or {}
        self._launcher, self._store, self._snapshot = launcher, store, snapshot
        self._made: set[RunKey] = set()
        self._losses: dict[RunKey, Loss] = {}
        self._warm: set[str] = set()
        self._import_seconds = BASELINE_IMPORT_SECONDS
        self.begin(champion)

    def begin(self, champion: str) -> None:
        """Start on a round, forgetting the last one's losses."""
        # As old runs, crashes and timeouts are not paired with a later challenger's runs.
        self._made -= {unit for unit, loss in self._losses.items() if not loss.completed}
        self._champion, self._champion_works = champion, False
        self._losses = {}
        self._ungraded: dict[RunKey, str] = {}
        self._batch = os.urandom(4).hex()
        self._batches: dict[RunKey, str] = {}
        self.champion_ran = False
        self.selection_runs: dict[str, dict[str, RunKey]] = {}
        """For each generation, a run of each entry, which proposers may learn from."""

    def replicate(self, purpose: Purpose, key: str, reuse: bool = False) -> int:
        return self._store.number(purpose, key, reuse)

    def is_old(self, unit: RunKey) -> bool:
        return unit not in self._made and self._store.runs.has(unit)

    def made_together(self, first: RunKey, second: RunKey) -> bool:
        return self._batches[first] == self._batches[second] != ""

    def run_again(self, units: Sequence[RunKey]) -> Mapping[RunKey, Loss]:
        fresh: dict[RunKey, Loss] = {}

        def accept(record: RunRecord) -> bool:
            self.champion_ran |= record.generation == self._champion
            if record.scored:
                fresh[RunKey(record.generation, record.entry, record.replicate)] = record.loss
            return True

        self._launcher.launch(
            map(self._order, units), accept, functools.partial(self._controls, units)
        )
        return fresh

    def drop_stored(self) -> None:
        self._store.drop_kept()

    def grading_error(self, unit: RunKey) -> str:
        if unit not in self._ungraded:
            return ""
        return f"grading error on {unit.entry}: {self._ungraded[unit]}"

    def run(self, units: Sequence[RunKey], seconds: float | None = None) -> Mapping[RunKey, Loss]:
        self._launcher.check()
        units = list(dict.fromkeys(units))
        todo = [unit for unit in units if not self._recall(unit)]
        # Marked tests go by module and class, whose fixtures are then set up once for all.
        todo.sort(key=lambda unit: unit.entry.partition("[")[0].rpartition("::")[0])
        spent = sum(self._losses[u].channels.get("runtime:", 0) for u in units if u in self._losses)
        # A champion that cannot run at all is a broken set-up, and nothing of it may be cached.
        failures: list[RunRecord] = []

        def accept(record: RunRecord) -> bool:
            nonlocal spent
            spent += record.runtime_ms / 1000
            record.purpose = self._draw(record.replicate).purpose
            record.batch = self._batch
            is_champion = record.generation == self._champion
            self.champion_ran |= is_champion
            if is_champion and record.scored and record.status != "completed":
                failures.append(record)
                if record.status == "import_failed" and not self._champion_works:
                    return False  # every other run would be paid for in vain
            else:
                self._keep(record)
            while failures and self._champion_works:
                self._keep(failures.pop())
            if is_champion and record.status == "ungraded":
                raise Stopped(
                    f"grading error on {record.entry}: {record.error}\nFix the grader, "
                    "and run again."
                )
            return seconds is None or spent < seconds

        if todo and (seconds is None or spent < seconds):
            self._store.save()
            self._retire_all_but({unit.generation for unit in units})
            controls = functools.partial(self._controls, todo)
            self._launcher.launch(map(self._order, todo), accept, controls)
        if failures:
            first = min(
                failures, key=lambda r: todo.index(RunKey(r.generation, r.entry, r.replicate))
            )
            raise Stopped(
                f"no run of {first.generation} completed, so there is nothing to compare with. "
                f"The first, on {first.entry}:\n{first.error}{self._advice(first)}"
            )
        for unit in units:
            if unit in self._losses and self._draw(unit.replicate).purpose == "select":
                self.selection_runs.setdefault(unit.generation, {}).setdefault(unit.entry, unit)
        return {unit: self._losses[unit] for unit in units if unit in self._losses}

    def _advice(self, failed: RunRecord) -> str:
        if not (self._is_gate and failed.status == "import_failed"):
            return ""
        return (
            "\nIf this change adds the harness, merge it without the gate, which works from the "
            "next change on. If the base needs other packages, give --zicato-base-python."
        )

    def _controls(self, todo: Sequence[RunKey], failed: RunRecord) -> list[Work]:
        """Return runs that would succeed if the service that `failed` uses were working.

        A head may use another provider than its base, so in the gate only its own runs can tell.
        """
        if self._is_gate and failed.is_unavailable:
            return []
        sides = [failed.generation, *([] if self._is_gate else [self._champion])]
        completed = [unit for unit, loss in self._losses.items() if loss.completed]
        for side in sides:
            known = (u for u in reversed(completed) if u.generation == side)
            if unit := next((u for u in known if u[:2] != (failed.generation, failed.entry)), None):
                return [self._order(unit)]
        others = {unit.entry: unit.replicate for unit in todo if unit.entry != failed.entry}
        untried = [RunKey(sides[-1], entry, number) for entry, number in others.items()]
        return [self._order(unit) for unit in untried[:: 1 + len(untried) // CONTROL_TRIES]]

    def _draw(self, replicate: int) -> Draw:
        return self._store.allocator.by_number[replicate]

    def _recall(self, unit: RunKey) -> bool:
        if unit in self._losses or unit in self._ungraded:
            return True
        record = self._store.runs.read(unit)
        if record is None and unit.generation != self._champion:
            # A grader may break on just the bad outputs, and a second try would hide them.
            record = self._store.runs.read(unit, "ungraded")
        if record:
            self._note(record)
            self._launcher.ledger.spending.cached += 1
        return record is not None

    def _keep(self, record: RunRecord) -> None:
        self._store.store(record, self._snapshot(record.generation))
        self._made.add(self._note(record))

    def _note(self, record: RunRecord) -> RunKey:
        unit = RunKey(record.generation, record.entry, record.replicate)
        if record.scored:
            self._losses[unit] = record.loss
            self._batches[unit] = record.batch
        else:
            self._ungraded[unit] = last_line(record.error)
        if record.generation == self._champion and record.status == "completed":
            self._champion_works = True
            self._import_seconds = max(
                SHORTEST_IMPORT_SECONDS, IMPORT_FACTOR * record.import_ms / 1000
            )
        return unit

    def _order(self, unit: RunKey) -> Work:
        snapshot = self._snapshot(unit.generation)
        seed = run_seed(self._draw(unit.replicate).seed, unit.entry, unit.replicate)
        seconds = (
            BASELINE_IMPORT_SECONDS if unit.generation == self._champion else self._import_seconds
        )
        harness = self._harnesses.get(unit.generation)
        return RunRequest(*unit, seed, snapshot.digest, seconds, harness=harness), snapshot

    def _retire_all_but(self, generations: set[str]) -> None:
        """Stop the servers of eliminated generations."""
        wanted = {self._snapshot(name).digest for name in generations | {self._champion}}
        if generations != {self._champion}:
            for digest in self._warm - wanted:
                self._launcher.runner.retire(digest)
            self._warm &= wanted
        self._warm |= wanted
