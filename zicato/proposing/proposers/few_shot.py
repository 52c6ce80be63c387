"""Choosing few-shot examples from a pool, by what the parent got wrong."""

from __future__ import annotations

import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from zicato.mutation.markers import is_marker_line
from zicato.mutation.point import Point, bounds
from zicato.mutation.pools import Example, Pool
from zicato.proposing.request import EntryResult

DEFAULT_MOST = 50
_FAILURES_CONSIDERED = 200


class Selection(NamedTuple):
    content: str
    added: int
    removed: int


def reselect(
    point: Point, pool: Pool, results: Sequence[EntryResult], reach: float, rng: random.Random
) -> Selection:
    """`reach`, from 0 to 1, is the share of the failures that one change tries to mend."""
    lines = point.content.split("\n")
    held = [e for line in lines if not is_marker_line(line) and (e := pool.parse(line))]
    low, high = bounds(point)
    fewest, most = int(max(low, 1)), int(max(DEFAULT_MOST, len(held)) if high == math.inf else high)

    failures = [result for result in results if result.passed is False]
    rng.shuffle(failures)
    del failures[_FAILURES_CONSIDERED:]
    held_lines = {example.line for example in held}
    spare = [example for example in pool.examples if example.line not in held_lines]
    likeness = _Likeness([*pool.examples, *held])

    wanted = max(1, round(reach * len(failures)), fewest - len(held))
    added = (
        _remedies(failures, spare, likeness, rng)[: min(wanted, most)] if rng.random() < 0.9 else []
    )
    if not added and spare and rng.random() < 0.5:
        added = [rng.choice(spare)]
    unwanted = max(len(held) + len(added) - most, int(not added or rng.random() < 0.1))
    unwanted = min(unwanted, len(held), max(len(held) + len(added) - fewest, 0))
    removed = _culprits(results, held, likeness, rng)[:unwanted]
    return Selection(_rewrite(point, pool, added, removed), len(added), len(removed))


class _Likeness:
    """Shared words, the rare ones counting most."""

    def __init__(self, examples: Iterable[Example]) -> None:
        self._words = {example: _words(" ".join(example.cells)) for example in examples}
        spread = Counter(word for words in self._words.values() for word in words)
        self._rarity = {word: math.log(1 + len(self._words) / n) for word, n in spread.items()}

    def __call__(self, words: frozenset[str], example: Example) -> float:
        own = self._words[example]
        return sum(self._rarity[word] for word in sorted(own & words)) / math.sqrt(len(own) or 1)


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", text.casefold()))


def _answers(example: Example, answers: Iterable[str]) -> bool:
    return any(answer.strip() in example.cells for answer in answers)


def _remedies(
    failures: Sequence[EntryResult],
    spare: Sequence[Example],
    likeness: _Likeness,
    rng: random.Random,
) -> list[Example]:
    """Rows like the failed inputs, and with their answers. The answers take turns."""
    merit: dict[tuple[str, ...], dict[Example, float]] = defaultdict(lambda: defaultdict(float))
    for failure in failures:
        words = _words(failure.input)
        fitting = [example for example in spare if _answers(example, failure.expected)]
        ranked = sorted(
            fitting or spare,
            key=lambda row: likeness(words, row) * rng.uniform(0.7, 1.3),
            reverse=True,
        )
        for place, example in enumerate(ranked[:3] if fitting else ranked[:1]):
            merit[tuple(failure.expected) if fitting else ()][example] += 0.5**place
    turns = [
        (turn, -rows[example], example)
        for rows in merit.values()
        for turn, example in enumerate(sorted(rows, key=rows.__getitem__, reverse=True))
    ]
    return list(dict.fromkeys(example for *_, example in sorted(turns, key=lambda t: t[:2])))


def _culprits(
    results: Sequence[EntryResult], held: Sequence[Example], likeness: _Likeness, rng: random.Random
) -> list[Example]:
    """Held rows, from the likeliest to have misled the harness to the likeliest to have helped."""
    blame = {example: rng.random() for example in held}
    for result in results:
        words = _words(result.input)
        if echoed := [example for example in held if _answers(example, [result.output])]:
            blame[max(echoed, key=lambda row: likeness(words, row))] += -1 if result.passed else 1
    return sorted(blame, key=blame.__getitem__, reverse=True)


def _rewrite(point: Point, pool: Pool, added: Sequence[Example], removed: Sequence[Example]) -> str:
    """New rows go after the last one, with its indent. Lines that are not rows stay."""
    lines = point.content.split("\n")
    rows = [i for i, line in enumerate(lines) if not is_marker_line(line) and pool.parse(line)]
    filled = [i for i, line in enumerate(lines) if line.strip()]
    end = (rows or filled or [len(lines) - 2])[-1] + 1
    indent = lines[rows[-1]][: -len(lines[rows[-1]].lstrip())] if rows else ""
    kept = [
        line
        for i, line in enumerate(lines[:end])
        if i not in rows or pool.parse(line) not in removed
    ]
    return "\n".join([*kept, *(indent + example.line for example in added), *lines[end:]])
