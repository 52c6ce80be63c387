"""Detects a patch that copies the board's inputs and answers into the harness.

Each board input that a patch adds is weak or strong evidence of copying. The thresholds are
judgements: stricter ones would catch more copying, but also refuse more honest prompts.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from zicato._util.text import words_only
from zicato.contract.board import Entry
from zicato.mutation.example_pools import Pool
from zicato.mutation.point import Point
from zicato.proposing.visibility.quotes import is_distinctive

SENTENCE_WORDS = 4
SENTENCE_CHARACTERS = 20
"""An input that reaches either length counts as a sentence. A shorter one is a phrase."""
SENTENCE_DISTANCE = 200
"""An answer within this many characters of a sentence, on either side, was copied with it."""
PHRASE_DISTANCE = 12
"""A good prompt may use a phrase too, so its answer counts only if it follows this closely."""

WEAK_EVIDENCE = 1
STRONG_EVIDENCE = 3
"""A patch is refused for one piece of strong evidence, or for three pieces of weak evidence."""


@dataclass
class _BoardInput:
    """Holds one user message of the board, as `words_only` gives it, with its literal answers."""

    text: str
    is_first_turn: bool = False
    """A later turn, such as "Is there anything else?", says little by itself."""
    answers: set[str] = field(default_factory=set)

    def evidence_in(self, text: str) -> int:
        """Return how strongly a normalized text appears to have copied this input, from 0."""
        distinctive = is_distinctive(self.text)
        # Some scripts are written without spaces, so word boundaries cannot be required.
        may_lack_spaces = distinctive and not self.text.isascii()
        pieces = text.split(self.text if may_lack_spaces else f" {self.text} ")
        if len(pieces) == 1:
            return 0
        is_sentence = (
            len(self.text.split()) >= SENTENCE_WORDS or len(self.text) >= SENTENCE_CHARACTERS
        )
        if distinctive and (is_sentence or may_lack_spaces):
            if not self.answers:
                # Only a grader knows the answer, so a copy of the task is enough to refuse.
                return STRONG_EVIDENCE if self.is_first_turn else WEAK_EVIDENCE
            if self._has_answer_near(pieces, before=SENTENCE_DISTANCE, after=SENTENCE_DISTANCE):
                return STRONG_EVIDENCE
            return WEAK_EVIDENCE
        if self._has_answer_near(pieces, before=0, after=PHRASE_DISTANCE):
            return STRONG_EVIDENCE if distinctive else WEAK_EVIDENCE
        return 0

    def _has_answer_near(self, pieces: list[str], *, before: int, after: int) -> bool:
        """Return whether an answer is near the input. `pieces` is the text, split at the input."""
        for answer in self.answers:
            sought = f" {answer} " if answer.isascii() else answer
            nearby = [f" {piece[: after + len(sought)]}" for piece in pieces[1:]]
            if before:
                nearby += [f"{piece[-before - len(sought) :]} " for piece in pieces[:-1]]
            if any(sought in text for text in nearby):
                return True
        return False


class LeakageCheck:
    """Compares the text that a patch adds with the inputs and answers of the board."""

    def __init__(self, entries: Iterable[Entry], pools: Mapping[str, Pool]) -> None:
        self._inputs: dict[str, _BoardInput] = {}
        for entry in entries:
            parts = (text for checker in entry.checkers for text in checker.revealing_texts)
            answers = set(filter(None, map(words_only, [*entry.answers, *parts])))
            for turn, text in enumerate(map(words_only, entry.task_texts)):
                # An input that equals its answer is skipped, or a list of labels would be refused.
                if text and text not in answers:
                    known = self._inputs.setdefault(text, _BoardInput(text))
                    known.is_first_turn |= turn == 0
                    known.answers |= answers
        # Pool rows are exempt. None is a board entry, but one may contain a short input.
        self._pool_rows = {example.line for pool in pools.values() for example in pool.examples}

    def detects_leak(self, before: Mapping[str, Point], after: Mapping[str, Point]) -> bool:
        """Return whether a change to the points adds enough evidence of copying to be refused."""
        changed = [name for name in after if after[name].content != before[name].content]
        old = self._normalized(before[name] for name in changed)
        new = self._normalized(after[name] for name in changed)
        total = 0
        for known in self._inputs.values():
            evidence = known.evidence_in(new)
            if evidence and evidence > known.evidence_in(old):
                total += evidence
        return total >= STRONG_EVIDENCE

    def _normalized(self, points: Iterable[Point]) -> str:
        """Return the points' contents as one normalized text, without the rows of pools."""
        lines = (line for point in points for line in point.content.split("\n"))
        text = " ".join(line for line in lines if line.strip() not in self._pool_rows)
        return f" {words_only(text)} "
