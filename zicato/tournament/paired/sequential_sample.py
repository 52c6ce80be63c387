"""The sequential test on a sample, which reruns only the entries that can still tell something."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from zicato.stats.constants import FLOAT_TOLERANCE, STEADY_SWEEPS
from zicato.tournament.paired.conclusion import PROMISING_Z, Conclusion
from zicato.tournament.paired.differences import Differences
from zicato.tournament.paired.measures import Measure
from zicato.tournament.paired.pairs import Pairs

WHOLE_SWEEPS = frozenset(3**power for power in range(7))
"""The sweeps that run every entry. In the others, an entry that has always tied is skipped."""
MIN_GAIN_FACTOR = 0.6
"""Scales `min_gain`. Skipped entries count as ties, so a gain looks smaller than it is."""
EXACT_REPEATS = 5
"""Pairs that must repeat for a harness to count as deterministic. Coins do so once in 1,024."""
CONCLUSIVE_TIES = 20
"""On a board of this size, a first sweep in which every entry ties ends the test."""
LARGE_BOARD = 200
LOOKS_PER_SWEEP = 5
LARGEST_LOOK = 100
"""From `LARGE_BOARD` entries up, the test also looks within a sweep, and so can stop there.

On 1,000 entries that cuts the runs for an identical challenger from 2,990 to 827, and the power
against a change of 3 to 7 points from 98% to 93%.
"""

State = Literal["win", "futile", "undecided"]


@dataclass(frozen=True, kw_only=True)
class Question:
    """Whether the challenger's loss by `measure` is lower (`sign` 1) or higher (`sign` -1)."""

    measure: Measure
    sign: int
    alpha: float
    min_gain: float
    unit: float
    sweeps: int
    seed: int
    task_z: float | None = None
    """Give up once reruns cannot bring the task z up to this."""
    only_if_promising: bool = False
    """Pay for further runs only while a win looks near."""


@dataclass(frozen=True)
class Answer(Conclusion):
    """The conclusion of a test on a sample."""

    task_z: float
    """How far the entries agree on the direction. See `Differences.task_z`."""


def ask(pairs: Pairs, question: Question) -> Answer:
    """Run pairs until the question is answered, or its sweeps are used up."""
    return _Sweeps(pairs, question).answer()


def look_size(entries: int) -> int:
    """Return how many pairs are run between two looks at the evidence."""
    return entries if entries < LARGE_BOARD else min(LARGEST_LOOK, entries // LOOKS_PER_SWEEP)


class _Sweeps:
    """The state of one test while it runs."""

    def __init__(self, pairs: Pairs, question: Question) -> None:
        # numpy takes a tenth of a second to import, and many commands do not need it.
        from zicato.stats.sign_flip import SignFlipTest

        self._pairs = pairs
        self._question = question
        self._seen = Differences(question.measure, question.sign)
        self._test = SignFlipTest(
            alpha=question.alpha,
            min_gain=MIN_GAIN_FACTOR * question.min_gain,
            unit=question.unit,
            seed=question.seed,
        )
        self._sweep = 0
        self._is_deterministic = False

    def answer(self) -> Answer:
        """Read sweeps until the test decides, or no further sweep is allowed or worth its cost."""
        state: State = "undecided"
        while state == "undecided" and self._sweep < self._question.sweeps:
            self._sweep += 1
            entries = self._entries_to_run()
            if not self._is_worth_running(entries):
                self._sweep -= 1
                break
            state = self._read_sweep(entries)
        return Answer(
            state=state,
            sweeps=self._sweep,
            shift=self._seen.mean,
            z=self._test.z,
            clipped=self._test.clipped,
            steady=self._is_deterministic,
            seed=self._question.seed,
            task_z=self._seen.task_z,
        )

    def _entries_to_run(self) -> Sequence[str]:
        # The choice does not depend on which side is which, so the test's alpha still holds.
        return self._pairs.entries if self._sweep in WHOLE_SWEEPS else self._untied()

    def _untied(self) -> list[str]:
        return [entry for entry in self._pairs.entries if not self._seen.is_tied(entry)]

    def _is_worth_running(self, entries: Sequence[str]) -> bool:
        """Return whether to read this sweep. One that another test has paid for always is."""
        if not self._question.only_if_promising or self._sweep == 1:
            return True
        is_paid = all(self._pairs.has(self._sweep - 1, entry) for entry in entries)
        return is_paid or self._test.z >= PROMISING_Z

    def _read_sweep(self, entries: Sequence[str]) -> State:
        """Run and read the current sweep, and return what the test then says."""
        size = len(self._pairs.entries)
        index = self._sweep - 1
        for group, covered in self._looks(entries):
            losses = self._seen.add(self._pairs.sweep(index, entries=group))
            read = index * size + covered
            state = self._test.look(*losses, read, read / (size * self._question.sweeps))
            if state != "open":
                break
        if state == "win":
            return "win"
        leads = self._seen.mean > FLOAT_TOLERANCE
        if self._sweep == 1 and covered == size and (leads or state == "open"):
            if not (differing := self._untied()):
                return "futile" if size >= CONCLUSIVE_TIES else "undecided"
            if self._repeat_exactly(differing):
                self._is_deterministic = True
                return "win" if leads else "futile"
        if state == "futile" or (self._sweep >= STEADY_SWEEPS and self._is_hopeless()):
            return "futile"
        return "undecided"

    def _looks(self, entries: Sequence[str]) -> Iterator[tuple[list[str], int]]:
        """Yield a sweep's entries in groups, each with how much of the board has then been read.

        Pairs that another test has paid for join the next group, since waiting for them is free.
        """
        board = self._pairs.entries
        wanted = set(entries)
        most = look_size(len(board))
        group: list[str] = []
        unpaid = 0
        for covered, entry in enumerate(board):
            if entry in wanted:
                if not self._pairs.has(self._sweep - 1, entry):
                    if unpaid == most:
                        yield group, covered
                        group = []
                        unpaid = 0
                    unpaid += 1
                group.append(entry)
        yield group, len(board)

    def _repeat_exactly(self, entries: Sequence[str]) -> bool:
        """Rerun the entries on which the sides differ, and return whether every pair repeats.

        These entries are never skipped, so if the test goes on, its next sweeps use the same pairs.
        """
        reruns = range(1, 1 + math.ceil(EXACT_REPEATS / len(entries)))
        return all(
            self._seen.repeats(self._pairs.sweep(index, entries=entries)) for index in reruns
        )

    def _is_hopeless(self) -> bool:
        """Return whether more reruns can no longer change the answer."""
        needed = self._question.task_z
        return not self._seen.have_varied or not (needed is None or self._seen.could_reach(needed))
