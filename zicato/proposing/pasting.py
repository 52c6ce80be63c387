"""Telling a patch that hands the harness the board's answers from one that improves it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from zicato.contract.board import Entry
from zicato.mutation.point import Point
from zicato.mutation.pools import Pool
from zicato.proposing.visibility import is_distinctive
from zicato.text import fold

NEAR = 200
"""Characters between a pasted input and its answer."""
NEXT_TO = 12
"""The same, for an input so short that it may be there by chance."""
SENTENCE_WORDS = 4
A_LIST = 3


class PasteCheck:
    def __init__(self, entries: Iterable[Entry], pools: Mapping[str, Pool]) -> None:
        self._answers: dict[str, set[str]] = {}
        for entry in entries:
            for text in filter(None, map(fold, entry.said)):
                self._answers.setdefault(text, set()).update(filter(None, map(fold, entry.answers)))
        # A pool has no row of the board, though a row may have a short input as a part.
        self._rows = {example.line for pool in pools.values() for example in pool.examples}

    def pastes(self, before: Mapping[str, Point], after: Mapping[str, Point]) -> bool:
        changed = [name for name in after if after[name].content != before[name].content]
        old, new = (self._text(side[name] for name in changed) for side in (before, after))
        hints = 0
        for text, answers in self._answers.items():
            distinctive = is_distinctive(text)
            # Scripts without spaces have no word boundaries to go by.
            sought = text if distinctive and not text.isascii() else f" {text} "
            if sought not in new or sought in old:
                continue
            if not distinctive:
                hints += any(_answered(new, sought, answer, 0, NEXT_TO) for answer in answers)
            elif _gives_away(new, sought, answers):
                return True
            else:
                hints += 1
        return hints >= A_LIST

    def _text(self, points: Iterable[Point]) -> str:
        lines = (line for point in points for line in point.content.split("\n"))
        return f" {fold(' '.join(line for line in lines if line.strip() not in self._rows))} "


def _gives_away(text: str, sought: str, answers: Collection[str]) -> bool:
    if not answers:  # only a grader knows the answer, so the task itself is too much
        return len(sought.split()) >= SENTENCE_WORDS
    return any(_answered(text, sought, answer, NEAR, NEAR) for answer in answers)


def _answered(text: str, sought: str, answer: str, before: int, after: int) -> bool:
    pieces, answer = text.split(sought), answer if not answer.isascii() else f" {answer} "
    ahead = (f" {piece[: after + len(answer)]}" for piece in pieces[1:])
    behind = (f"{piece[-before - len(answer) :]} " for piece in pieces[:-1] if before)
    return any(answer in window for window in (*ahead, *behind))
