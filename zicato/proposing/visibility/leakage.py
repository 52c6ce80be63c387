"""Telling a patch that hands the harness the board's answers from one that improves it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from zicato._util.text import fold
from zicato.contract.board import Entry
from zicato.mutation.point import Point
from zicato.mutation.pools import Pool
from zicato.proposing.visibility.quotes import is_distinctive

NEAR = 200
"""Characters between a pasted sentence and its answer, on either side."""
NEXT_TO = 12
"""The same for a phrase, which a good prompt may use too. Its answer must follow it."""
SENTENCE_WORDS, SENTENCE_CHARACTERS = 4, 20

HINT, PROOF = 1, 3
"""Three hints weigh as much as one proof."""


@dataclass
class _Input:
    text: str
    opens_a_task: bool = False
    """A later turn, such as "Is there anything else?", says little by itself."""
    answers: set[str] = field(default_factory=set)

    def weight(self, text: str) -> int:
        distinctive = is_distinctive(self.text)
        # Scripts without spaces have no word boundaries to go by.
        unspaced = distinctive and not self.text.isascii()
        if len(pieces := text.split(self.text if unspaced else f" {self.text} ")) == 1:
            return 0
        long = len(self.text.split()) >= SENTENCE_WORDS or len(self.text) >= SENTENCE_CHARACTERS
        if distinctive and (long or unspaced):
            # Where only a grader knows the answer, the task itself is too much.
            answered = self._answered(pieces, NEAR, NEAR) if self.answers else self.opens_a_task
            return PROOF if answered else HINT
        if self._answered(pieces, 0, NEXT_TO):
            return PROOF if distinctive else HINT
        return 0

    def _answered(self, pieces: list[str], before: int, after: int) -> bool:
        for answer in (f" {a} " if a.isascii() else a for a in self.answers):
            ahead = (f" {piece[: after + len(answer)]}" for piece in pieces[1:])
            behind = (f"{piece[-before - len(answer) :]} " for piece in pieces[:-1] if before)
            if any(answer in window for window in (*ahead, *behind)):
                return True
        return False


class LeakageCheck:
    def __init__(self, entries: Iterable[Entry], pools: Mapping[str, Pool]) -> None:
        self._inputs: dict[str, _Input] = {}
        for entry in entries:
            answers = set(filter(None, map(fold, entry.answers)))
            for turn, text in enumerate(map(fold, entry.said)):
                if text and text not in answers:  # or a list of labels would count
                    known = self._inputs.setdefault(text, _Input(text))
                    known.opens_a_task |= turn == 0
                    known.answers |= answers
        # A pool has no row of the board, though a row may have a short input as a part.
        self._rows = {example.line for pool in pools.values() for example in pool.examples}

    def pastes(self, before: Mapping[str, Point], after: Mapping[str, Point]) -> bool:
        changed = [name for name in after if after[name].content != before[name].content]
        old, new = (self._text(side[name] for name in changed) for side in (before, after))
        weights = ((known, known.weight(new)) for known in self._inputs.values())
        return sum(w for known, w in weights if w and w > known.weight(old)) >= PROOF

    def _text(self, points: Iterable[Point]) -> str:
        lines = (line for point in points for line in point.content.split("\n"))
        text = " ".join(line for line in lines if line.strip() not in self._rows)
        return f" {fold(text)} "
