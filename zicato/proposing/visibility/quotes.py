"""Which files, and which memories, a proposer may be handed."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable

from zicato._util.text import fold
from zicato.contract.board import Entry
from zicato.mutation.surface import Surface
from zicato.source.snapshot import Snapshot

DISTINCTIVE_CHARACTERS = 12


def is_distinctive(folded: str) -> bool:
    """Whether text is unlikely to turn up by chance, as "yes" or "refund" would."""
    coded = any(map(str.isdigit, folded)) and any(map(str.isalpha, folded))
    return len(folded) >= (DISTINCTIVE_CHARACTERS // 2 if coded else DISTINCTIVE_CHARACTERS)


class Quotes:
    """Finds ids, inputs and answers of the `secret` entries, whatever the case or punctuation."""

    def __init__(self, secret: Iterable[Entry], shared_answers: Collection[str] = ()) -> None:
        forms = {
            fold(text)
            for entry in secret
            for text in (entry.id, *entry.said, *entry.giveaways)
            if text not in shared_answers
        }
        self._sought = {form: set(form.split()) for form in forms if is_distinctive(form)}
        self.in_file = functools.lru_cache(4096)(self._in_file)

    def in_text(self, text: str) -> bool:
        folded = f" {fold(text)} "
        words = set(folded.split())
        return any(needs <= words and f" {form} " in folded for form, needs in self._sought.items())

    def _in_file(self, data: bytes) -> bool:
        return bool(self._sought) and self.in_text(data.decode(errors="replace"))


def visible_files(
    snapshot: Snapshot, surface: Surface, used_by_graders: Collection[str], secret: Quotes
) -> dict[str, bytes]:
    """A file with an open point is always shown, since it is what a proposer works on."""
    worked_on = {point.path for point in surface.open_points(snapshot).values()}

    def withheld(path: str, data: bytes) -> bool:
        grades = path in surface.grader_files or path in used_by_graders
        return grades or surface.read(path, data).is_grading or secret.in_file(data)

    return {p: d for p, d in snapshot.files.items() if p in worked_on or not withheld(p, d)}
