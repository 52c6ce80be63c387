"""Finds text that quotes an entry which a proposer may not see, and withholds files that do."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Collection, Iterable

from zicato._util.text import words_only
from zicato.contract.board import Entry
from zicato.mutation.surface import Surface
from zicato.source.snapshot import Snapshot

DISTINCTIVE_CHARACTERS = 12
"""Shorter text occurs by chance too often. A code of letters and digits needs only half of this."""
_CACHED_FILES = 4096
"""Generations share most of their files, so the results for this many files are remembered."""


def is_distinctive(folded: str) -> bool:
    """Return whether normalized text is unlikely to occur by chance, unlike "yes" or "refund"."""
    is_code = any(map(str.isdigit, folded)) and any(map(str.isalpha, folded))
    return len(folded) >= (DISTINCTIVE_CHARACTERS // 2 if is_code else DISTINCTIVE_CHARACTERS)


class Quotes:
    """Finds ids, inputs and answers of the `secret` entries, whatever the case or punctuation."""

    def __init__(self, secret: Iterable[Entry], shared_answers: Collection[str]) -> None:
        """`shared_answers` are not sought, because they do not identify a secret entry."""
        phrases = {
            words_only(text)
            for entry in secret
            for text in (entry.id, *entry.task_texts, *entry.revealing_texts)
            if text not in shared_answers
        }
        self._seek(phrases)
        self.in_file = functools.lru_cache(_CACHED_FILES)(self._in_file)
        """Like `in_text`, for the bytes of a file."""

    @classmethod
    def of_phrases(cls, phrases: Iterable[str]) -> Quotes:
        """Return a finder of these normalized texts."""
        quotes = cls((), ())
        quotes._seek(phrases)
        return quotes

    def in_text(self, text: str) -> bool:
        """Return whether the text quotes a secret entry."""
        return self.in_folded(words_only(text))

    def in_folded(self, folded: str) -> bool:
        """Like `in_text`, for a text that `words_only` has normalized."""
        padded = f" {folded} "
        present = self._by_rarest_word.keys() & folded.split()
        return any(phrase in padded for word in present for phrase in self._by_rarest_word[word])

    def _seek(self, phrases: Iterable[str]) -> None:
        """Index each phrase by its rarest word, so that few must be searched for in a text."""
        self.phrases = set(filter(is_distinctive, phrases))
        counts = Counter(word for phrase in self.phrases for word in phrase.split())
        self._by_rarest_word: dict[str, list[str]] = {}
        for phrase in self.phrases:
            rarest = min(phrase.split(), key=counts.__getitem__)
            self._by_rarest_word.setdefault(rarest, []).append(f" {phrase} ")

    def _in_file(self, data: bytes) -> bool:
        return bool(self.phrases) and self.in_text(data.decode(errors="replace"))


def visible_files(
    snapshot: Snapshot, surface: Surface, used_by_graders: Collection[str], secret: Quotes
) -> dict[str, bytes]:
    """Return the files that a proposer may read: those that neither grade nor quote a secret.

    A file with a point that may be patched is always included, since the proposer works on it.
    """
    patchable = {point.path for point in surface.patchable_points(snapshot).values()}

    def is_withheld(path: str, data: bytes) -> bool:
        grades = path in surface.grader_files or path in used_by_graders
        return grades or surface.read(path, data).is_grading or secret.in_file(data)

    return {
        path: data
        for path, data in snapshot.files.items()
        if path in patchable or not is_withheld(path, data)
    }
