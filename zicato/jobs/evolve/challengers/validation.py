"""Whether a proposal gives a candidate that is worth a run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from zicato._util.redaction import Redactor
from zicato._util.text import holds_a_gap
from zicato.mutation.patches import apply_patches
from zicato.mutation.proposal import Patch, Refused
from zicato.mutation.surface import Surface
from zicato.proposing.visibility.leakage import LeakageCheck
from zicato.source.snapshot import Snapshot

VETOED = "one that the screen vetoed"


class ProposalValidator:
    def __init__(self, surface: Surface, pasting: LeakageCheck | None, redact: Redactor) -> None:
        self._surface, self._pasting, self._redact = surface, pasting, redact

    def child(self, parent: Snapshot, patches: Sequence[Patch]) -> Snapshot:
        """Raises `Refused`, with a reason that names no entry, since it may be held out."""
        if any(self._redact.holds_secret(patch.new_content or "") for patch in patches):
            raise Refused("the patch holds a key, and no key may be stored.")
        child = apply_patches(parent, patches, self._surface)
        before, after = self._surface.points(parent), self._surface.points(child)
        for name in (patch.mutation_id for patch in patches):
            if holds_a_gap(after[name].content) and not holds_a_gap(before[name].content):
                raise Refused(f'"{name}" was shown shortened, and the patch would lose the rest.')
        if self._pasting and self._pasting.pastes(before, after):
            raise Refused(
                "the patch pastes board inputs with their answers, which teaches the harness "
                "nothing. State a general rule, or write examples of your own."
            )
        return child


def require_new(child: Snapshot, tried: Mapping[str, str]) -> Snapshot:
    """`tried` names the epoch's candidates by their digests."""
    if twin := tried.get(child.digest):
        raise Refused(f"this is the same candidate as {twin}. Try something else.")
    return child
