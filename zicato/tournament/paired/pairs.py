"""The paired runs of two versions on some entries of the board."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

from zicato._util.text import count
from zicato.scoring.loss import Loss
from zicato.scoring.scalar import Score, Scorer
from zicato.tournament.evaluator import Cell, Evaluator, RunKey, SideBySide
from zicato.tournament.paired.failures import Failures
from zicato.tournament.replicates import Purpose, ReplicateKey

_MOST_EXPECTED = 64
"""More pairs than this would not find an idle slot at any usual concurrency."""


class Unfinished(Exception):
    """Runs are missing, so there can be no verdict."""


class Unreliable(Unfinished):
    """Too many runs failed on both sides. `scores` are the scores that they gave."""

    def __init__(self, problem: str, scores: tuple[Score, Score]) -> None:
        super().__init__(problem)
        self.scores = scores


class Pair(NamedTuple):
    """One run of each side, on the same entry and with the same seed."""

    entry: str
    replicate: int
    champion: Loss
    challenger: Loss


@dataclass
class Duel:
    """Two versions that are being compared. In the CI gate, the base is the champion."""

    evaluator: Evaluator
    scorer: Scorer
    champion: str
    challenger: str
    _: KW_ONLY
    complexity: int = 0
    """The size of the challenger's change."""
    seconds: float | None = None
    """What is left of the duel's time budget."""


class Pairs:
    """Runs pairs on request, and remembers them by sweep, so that several tests can share them.

    A sweep is one pair for each entry. `name` and `part` keep the replicate numbers of different
    duels apart. `sequential` is for a sequential test, which needs both runs of a pair to be
    equally recent. On a board of checks it also lets the champion's runs serve several duels. That
    is unsafe if the provider changes between them, so on a sample, and under `minimize`, both runs
    are fresh. Only with `looks_ahead` is the evaluator told which pairs to expect.
    """

    def __init__(
        self,
        duel: Duel,
        entries: Sequence[str],
        purpose: Purpose,
        name: str,
        *,
        part: Literal["", "train", "holdout"] = "",
        sequential: bool = False,
        looks_ahead: bool = False,
    ) -> None:
        self.duel = duel
        self.entries = entries
        self.failures = Failures()
        self.sweeps = 0
        """How many sweeps have been begun."""
        self._rerun_key = ReplicateKey("guard", 0, name, part)
        # The keys of `select` runs are the same in every duel, so the cache can answer them.
        self._sweep_key = (
            ReplicateKey(purpose, 0)
            if purpose == "select"
            else ReplicateKey(purpose, 0, name, part)
        )
        self._sequential = sequential
        self._looks_ahead = looks_ahead
        scoring = duel.scorer.scoring
        self._shares_runs = sequential and not (scoring.is_sample or scoring.minimize)
        self._by_sweep: dict[tuple[int, str], Pair] = {}

    @property
    def all(self) -> list[Pair]:
        """Every pair of every sweep, in the order in which they were first asked for."""
        return list(self._by_sweep.values())

    @property
    def whole_sweeps(self) -> list[Pair]:
        """The pairs of the sweeps that have every entry, which are the ones to estimate from.

        The other sweeps rerun only entries that differed. That would shrink differences that were
        luck, but not the ties that were, and so pull the estimate towards no change.
        """
        sizes = Counter(index for index, _ in self._by_sweep)
        return [pair for (i, _), pair in self._by_sweep.items() if sizes[i] == len(self.entries)]

    def has(self, index: int, entry: str) -> bool:
        """Return whether this sweep already has a pair for the entry."""
        return (index, entry) in self._by_sweep

    def has_channel(self, channel: str) -> bool:
        """Return whether any run so far has a value in this channel."""
        runs = (run for pair in self.all for run in (pair.champion, pair.challenger))
        return any(channel in run.channels for run in runs)

    def sweep(self, index: int, *, entries: Sequence[str] | None = None) -> list[Pair]:
        """Return a sweep's pairs, of all entries or of some, and run those that are missing."""
        return self.at([(index, entry) for entry in (self.entries if entries is None else entries)])

    def at(self, places: Sequence[tuple[int, str]]) -> list[Pair]:
        """Return the pair for each sweep and entry, and run all that are missing at once."""
        missing = sorted((p for p in places if not self.has(*p)), key=lambda place: place[0])
        pairs = self._run([(self._sweep_key._replace(position=i), entry) for i, entry in missing])
        self._by_sweep.update(zip(missing, pairs, strict=True))
        self.sweeps = max([self.sweeps, *(index + 1 for index, _ in missing)])
        return [self._by_sweep[place] for place in places]

    def extend_to(self, sweeps: int) -> None:
        """Run whatever the first `sweeps` sweeps lack."""
        self.at([(index, entry) for index in range(sweeps) for entry in self.entries])

    def rerun_to_check_determinism(self, entries: Sequence[str], times: int) -> list[Pair]:
        """Return fresh pairs for these entries. They stay out of the sweeps and the scores."""
        keys = [self._rerun_key._replace(check="steady", position=n) for n in range(times)]
        return self._run([(key, entry) for key in keys for entry in entries])

    def rerun_suspects(self, reruns: Mapping[str, int]) -> list[Pair]:
        """Return one fresh pair for each entry, given how many such reruns it has had.

        They stay out of the sweeps and the scores.
        """
        key = self._rerun_key._replace(check="entry")
        return self._run([(key._replace(position=n), entry) for entry, n in reruns.items()])

    def expect(self, places: Iterable[tuple[int, str]]) -> None:
        """Say which pairs of the sweeps will probably be wanted after the next request."""
        key = self._sweep_key
        self._expect((key._replace(position=i), e) for i, e in places if not self.has(i, e))

    def expect_reruns(self, reruns: Iterable[tuple[int, str]]) -> None:
        """Do what `expect` does, for the pairs of `rerun_suspects`."""
        key = self._rerun_key._replace(check="entry")
        self._expect((key._replace(position=n), entry) for n, entry in reruns)

    def _expect(self, wanted: Iterable[tuple[ReplicateKey, str]]) -> None:
        if not self._looks_ahead:
            return
        duel = self.duel
        duel.evaluator.expect(
            [
                RunKey(side, entry, duel.evaluator.replicate(key))
                for key, entry in itertools.islice(wanted, _MOST_EXPECTED)
                for side in (duel.champion, duel.challenger)
            ]
        )

    def scores(self) -> tuple[Score, Score]:
        """Return the scores of the champion and the challenger, over all sweeps."""
        return score_pairs(self.duel, self.all)

    def describe(self) -> str:
        """Return how much was run, such as "3 sweeps of 50 entries"."""
        ran = len({entry for _, entry in self._by_sweep})
        entries = count(ran, "entry", "entries")
        if len(self._by_sweep) == self.sweeps * len(self.entries):
            return f"{count(self.sweeps, 'sweep')} of {entries}"
        return f"{count(len(self._by_sweep), 'pair')} of runs on {entries}"

    def _run(self, wanted: Sequence[tuple[ReplicateKey, str]]) -> list[Pair]:
        """Return a pair for each key and entry. Raises `Unfinished`."""
        duel = self.duel
        cells: list[Cell] = []
        for key, group in itertools.groupby(wanted, key=lambda item: item[0]):
            reuse = self._shares_runs and key.purpose == "crown"
            usual = duel.evaluator.replicate(key, reuse=reuse)
            for _, entry in group:
                number = self._whole_pair_number(key, entry, usual) if self._sequential else usual
                cells.append((entry, number))
        sides = duel.champion, duel.challenger
        alternate = duel.scorer.scoring.minimize is not None
        runs = SideBySide(duel.evaluator, sides, cells, seconds=duel.seconds, alternate=alternate)
        if runs.missing:
            raise Unfinished(
                f"{len(runs.missing)} of {len(runs.keys)} runs have no score: "
                f"{runs.why_incomplete()}"
            )
        if duel.seconds is not None:
            duel.seconds -= sum(loss.channels.get("runtime:", 0.0) for loss in runs.losses.values())
        pairs = [
            Pair(first.entry, first.replicate, runs.losses[first], runs.losses[second])
            for first, second in zip(runs.keys[::2], runs.keys[1::2], strict=True)
        ]
        for entry, _, champion, challenger in pairs:
            self.failures.add(entry, champion, challenger)
        if problem := self.failures.problem():
            raise Unreliable(problem, score_pairs(duel, [*self.all, *pairs]))
        return pairs

    def _whole_pair_number(self, key: ReplicateKey, entry: str, number: int) -> int:
        """Return `number`, or a new one if an interruption left only one run of its pair.

        The provider may have changed since that run was made.
        """
        duel = self.duel

        def is_half(number: int) -> bool:
            champion = duel.evaluator.is_old(RunKey(duel.champion, entry, number))
            return champion != duel.evaluator.is_old(RunKey(duel.challenger, entry, number))

        while is_half(number):
            key = key._replace(restarts=key.restarts + 1)
            number = duel.evaluator.replicate(key)
        return number


def score_pairs(duel: Duel, pairs: Iterable[Pair]) -> tuple[Score, Score]:
    """Return the scores of the champion and the challenger on these pairs."""
    champion: dict[str, list[Loss]] = defaultdict(list)
    challenger: dict[str, list[Loss]] = defaultdict(list)
    for pair in pairs:
        champion[pair.entry].append(pair.champion)
        challenger[pair.entry].append(pair.challenger)
    return duel.scorer.score(champion), duel.scorer.score(challenger, duel.complexity)
