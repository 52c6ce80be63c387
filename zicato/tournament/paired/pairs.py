"""The paired runs of two generations on a slice of the board."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from zicato._util.text import count
from zicato.scoring.loss import Loss
from zicato.scoring.scalar import Score, Scorer
from zicato.tournament.evaluator import Evaluator, Purpose, RunKey
from zicato.tournament.paired.failures import Failures


class Unfinished(Exception):
    """Runs are missing, so there can be no verdict."""


class Unreliable(Unfinished):
    """Too many runs failed on both sides. `scores` are what they came to all the same."""

    def __init__(self, problem: str, scores: tuple[Score, Score]) -> None:
        super().__init__(problem)
        self.scores = scores


class Pair(NamedTuple):
    entry: str
    replicate: int
    champion: Loss
    challenger: Loss


@dataclass
class Duel:
    evaluator: Evaluator
    scorer: Scorer
    champion: str
    challenger: str
    complexity: int = 0
    seconds: float | None = None
    """What is left of the duel's time budget."""


class Pairs:
    """Sweeps are numbered and remembered, so several tests can read the same ones.

    `name` keeps the replicate numbers of different slices and duels apart. `evidence` is for the
    sequential test: both halves of a pair are equally recent. On a board of checks it also lets
    the champion's runs serve several duels. That is unsafe if the provider changes between them,
    so on a sample both runs are fresh.
    """

    def __init__(
        self,
        duel: Duel,
        entries: Sequence[str],
        purpose: Purpose,
        name: str,
        evidence: bool = False,
    ) -> None:
        self.duel, self.entries, self._name = duel, entries, name
        self._purpose, self._evidence = purpose, evidence
        self._shares_runs = evidence and not duel.scorer.scoring.is_sample
        self._by_sweep: dict[tuple[int, str], Pair] = {}
        self.failures = Failures()
        self.sweeps = 0
        """How many have been begun."""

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
        return (index, entry) in self._by_sweep

    def report(self, channel: str) -> bool:
        """Return whether any run so far has a value in this channel."""
        runs = (run for pair in self.all for run in (pair.champion, pair.challenger))
        return any(channel in run.channels for run in runs)

    def sweep(self, index: int, entries: Sequence[str] | None = None) -> list[Pair]:
        """Return a sweep's pairs, of all entries or of some. Runs those that are missing."""
        entries = self.entries if entries is None else entries
        self.fill([index], entries)
        return [self._by_sweep[index, entry] for entry in entries]

    def extend_to(self, sweeps: int) -> None:
        self.fill(range(sweeps), self.entries)

    def fill(self, indexes: Sequence[int], entries: Sequence[str]) -> None:
        """Run, side by side, whatever these sweeps lack of these entries."""
        # Selection's keys are the same for everyone, which is what lets the cache answer.
        prefix = "" if self._purpose == "select" else f"{self._name}/"
        missing = [(i, entry) for i in indexes for entry in entries if not self.has(i, entry)]
        pairs = self._run(self._purpose, [(f"{prefix}{i}", entry) for i, entry in missing])
        self._by_sweep.update(zip(missing, pairs, strict=True))
        self.sweeps = max([self.sweeps, *(index + 1 for index, _ in missing)])

    def again(self, entries: Sequence[str], *keys: str) -> list[Pair]:
        """Fresh pairs for some entries, which stay out of the sweeps and scores."""
        return self._run("guard", [(f"{self._name}/{k}", entry) for k in keys for entry in entries])

    def once_more(self, keys: Mapping[str, str]) -> list[Pair]:
        """Like `again`, with one pair for each entry, under that entry's own key."""
        return self._run("guard", [(f"{self._name}/{key}", entry) for entry, key in keys.items()])

    def scores(self) -> tuple[Score, Score]:
        return score_pairs(self.duel, self.all)

    def describe(self) -> str:
        ran = len({entry for _, entry in self._by_sweep})
        entries = count(ran, "entry", "entries")
        if len(self._by_sweep) == self.sweeps * len(self.entries):
            return f"{count(self.sweeps, 'sweep')} of {entries}"
        return f"{count(len(self._by_sweep), 'pair')} of runs on {entries}"

    def _run(self, purpose: Purpose, wanted: Sequence[tuple[str, str]]) -> list[Pair]:
        """Return a pair for each key and entry."""
        duel, units = self.duel, []
        reuse = self._shares_runs and purpose == "crown"
        for key, group in itertools.groupby(wanted, key=lambda item: item[0]):
            usual = duel.evaluator.replicate(purpose, key, reuse=reuse)
            for _, entry in group:
                number = self._unbroken(purpose, key, entry, usual) if self._evidence else usual
                units += [
                    RunKey(duel.champion, entry, number),
                    RunKey(duel.challenger, entry, number),
                ]
        losses = duel.evaluator.run(units, duel.seconds) if units else {}
        if len(losses) < len(units):
            errors = (duel.evaluator.grading_error(unit) for unit in units if unit not in losses)
            cause = next(filter(None, errors), "the time budget was spent")
            raise Unfinished(
                f"{len(units) - len(losses)} of {len(units)} runs have no score: {cause}"
            )
        if duel.seconds is not None:
            duel.seconds -= sum(loss.channels.get("runtime:", 0.0) for loss in losses.values())
        pairs = [
            Pair(ours.entry, ours.replicate, losses[ours], losses[theirs])
            for ours, theirs in zip(units[::2], units[1::2], strict=True)
        ]
        for entry, _, champion, challenger in pairs:
            self.failures.add(entry, champion, challenger)
        if problem := self.failures.problem():
            raise Unreliable(problem, score_pairs(duel, [*self.all, *pairs]))
        return pairs

    def _unbroken(self, purpose: Purpose, key: str, entry: str, number: int) -> int:
        """A pair that an interruption cut in half is run anew: the provider may have changed."""
        duel, is_old = self.duel, self.duel.evaluator.is_old

        def is_cut(number: int) -> bool:
            ours, theirs = (
                RunKey(duel.champion, entry, number),
                RunKey(duel.challenger, entry, number),
            )
            return is_old(ours) != is_old(theirs)

        while is_cut(number):
            key += "+"
            number = duel.evaluator.replicate(purpose, key)
        return number


def score_pairs(duel: Duel, pairs: Iterable[Pair]) -> tuple[Score, Score]:
    champion: dict[str, list[Loss]] = defaultdict(list)
    challenger: dict[str, list[Loss]] = defaultdict(list)
    for pair in pairs:
        champion[pair.entry].append(pair.champion)
        challenger[pair.entry].append(pair.challenger)
    return duel.scorer.score(champion), duel.scorer.score(challenger, duel.complexity)
