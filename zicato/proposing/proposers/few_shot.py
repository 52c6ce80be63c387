"""Selects few-shot examples from a pool, according to the entries that the parent failed.

The probabilities here are judgements. They make most changes follow the failures, and leave
enough chance that the same feedback gives different candidates.
"""

from __future__ import annotations

import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from zicato.mutation.example_pools import Example, Pool
from zicato.mutation.point import Point, bounds
from zicato.mutation.source_text import is_marker_line
from zicato.proposing.request import EntryResult

DEFAULT_MAX_EXAMPLES = 50
"""The limit for a point that has no `max`. Each example makes every run more expensive."""
_MAX_FAILURES = 200
"""Bounds the time of one selection, which ranks the pool once for each failure."""

_TARGETED_ADD_CHANCE = 0.9
"""How often a change adds examples that resemble the failures. Otherwise it explores."""
_RANDOM_ADD_CHANCE = 0.5
"""How often a change without such examples swaps in a random one, and does not only remove."""
_EXTRA_REMOVAL_CHANCE = 0.1
"""How often a change that adds examples also removes one, so that harmful ones do not stay."""

_SIMILARITY_JITTER = (0.7, 1.3)
"""A random factor on each similarity, so that the ranking of close examples varies."""
_VOTES_PER_FAILURE = 3
"""A failure votes for this many examples that have its answer, so one can serve many failures."""
_VOTE_DECAY = 0.5
"""Each further vote of a failure weighs this much less, so that its closest example leads."""


class Selection(NamedTuple):
    """Holds a point's new content, and the numbers of examples that were added and removed."""

    content: str
    added: int
    removed: int


def reselect(
    point: Point,
    pool: Pool,
    results: Sequence[EntryResult],
    failure_share: float,
    rng: random.Random,
) -> Selection:
    """Return a few-shot point with examples added or removed, within its `min` and `max`.

    `failure_share`, from 0 to 1, is the share of the failed entries that the change tries to fix.
    """
    lines = point.content.split("\n")
    current = [e for line in lines if not is_marker_line(line) and (e := pool.parse(line))]
    low, high = bounds(point)
    minimum = int(max(low, 1))
    maximum = max(DEFAULT_MAX_EXAMPLES, len(current)) if high == math.inf else int(high)

    failures = [result for result in results if result.passed is False]
    rng.shuffle(failures)
    del failures[_MAX_FAILURES:]
    current_lines = {example.line for example in current}
    unused = [example for example in pool.examples if example.line not in current_lines]
    similarity = _Similarity([*pool.examples, *current])

    added: list[Example] = []
    if rng.random() < _TARGETED_ADD_CHANCE:
        wanted = max(1, round(failure_share * len(failures)), minimum - len(current))
        added = _rank_additions(failures, unused, similarity, rng)[: min(wanted, maximum)]
    if not added and unused and rng.random() < _RANDOM_ADD_CHANCE:
        added = [rng.choice(unused)]

    total = len(current) + len(added)
    removes_one = not added or rng.random() < _EXTRA_REMOVAL_CHANCE
    removals = max(total - maximum, int(removes_one))
    removals = min(removals, len(current), max(total - minimum, 0))
    removed = _rank_removals(results, current, similarity, rng)[:removals]
    return Selection(_rewrite(point, pool, added, removed), len(added), len(removed))


class _Similarity:
    """Scores an example by the words that it shares with an input. Rare words count most."""

    def __init__(self, examples: Iterable[Example]) -> None:
        self._words = {example: _words(" ".join(example.cells)) for example in examples}
        frequency = Counter(word for words in self._words.values() for word in words)
        self._rarity = {word: math.log(1 + len(self._words) / n) for word, n in frequency.items()}

    def __call__(self, words: frozenset[str], example: Example) -> float:
        own = self._words[example]
        # Sorting fixes the order of the sum, so that rounding is the same in every process.
        return sum(self._rarity[word] for word in sorted(own & words)) / math.sqrt(len(own) or 1)


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", text.casefold()))


def _has_answer(example: Example, answers: Iterable[str]) -> bool:
    return any(answer.strip() in example.cells for answer in answers)


def _rank_additions(
    failures: Sequence[EntryResult],
    unused: Sequence[Example],
    similarity: _Similarity,
    rng: random.Random,
) -> list[Example]:
    """Return examples that resemble the failed inputs and have their answers, the best first.

    The best example for each answer comes before the second best for any answer.
    """
    votes: dict[tuple[str, ...], dict[Example, float]] = defaultdict(lambda: defaultdict(float))
    for failure in failures:
        words = _words(failure.input)
        with_answer = [example for example in unused if _has_answer(example, failure.expected)]
        ranked = sorted(
            with_answer or unused,
            key=lambda example: similarity(words, example) * rng.uniform(*_SIMILARITY_JITTER),
            reverse=True,
        )
        answer = tuple(failure.expected) if with_answer else ()
        for rank, example in enumerate(ranked[: _VOTES_PER_FAILURE if with_answer else 1]):
            votes[answer][example] += _VOTE_DECAY**rank
    ranking = [
        (rank, -totals[example], example)
        for totals in votes.values()
        for rank, example in enumerate(sorted(totals, key=totals.__getitem__, reverse=True))
    ]
    ranking.sort(key=lambda item: item[:2])
    return list(dict.fromkeys(example for _, _, example in ranking))


def _rank_removals(
    results: Sequence[EntryResult],
    current: Sequence[Example],
    similarity: _Similarity,
    rng: random.Random,
) -> list[Example]:
    """Return the current examples, from the likeliest to have misled the harness to the least.

    Each output is attributed to the example that has it as an answer and is closest to the input.
    """
    blame = {example: rng.random() for example in current}  # a random start breaks ties
    for result in results:
        words = _words(result.input)
        if with_output := [example for example in current if _has_answer(example, [result.output])]:
            closest = max(with_output, key=lambda example: similarity(words, example))
            blame[closest] += -1 if result.passed else 1
    return sorted(blame, key=blame.__getitem__, reverse=True)


def _rewrite(point: Point, pool: Pool, added: Sequence[Example], removed: Sequence[Example]) -> str:
    """Return the point's new content. Lines that are not examples stay as they are.

    New examples go after the last example, with its indentation.
    """
    lines = point.content.split("\n")
    rows = [i for i, line in enumerate(lines) if not is_marker_line(line) and pool.parse(line)]
    indent = ""
    if rows:
        last = lines[rows[-1]]
        indent = last[: -len(last.lstrip())]
        end = rows[-1] + 1
    elif not_blank := [i for i, line in enumerate(lines) if line.strip()]:
        end = not_blank[-1] + 1
    else:
        end = len(lines) - 1
    kept = [
        line
        for i, line in enumerate(lines[:end])
        if i not in rows or pool.parse(line) not in removed
    ]
    return "\n".join([*kept, *(indent + example.line for example in added), *lines[end:]])
