"""Checks that a proposal gives a source that is valid, honest and new."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from zicato._util.redaction import Redactor
from zicato._util.text import was_shortened
from zicato.mutation.drafts import parse_proposal
from zicato.mutation.patches import apply_patches
from zicato.mutation.proposal import Patch, Proposal, Refused
from zicato.mutation.surface import Surface
from zicato.proposing.visibility.leakage import LeakageCheck
from zicato.source.snapshot import Snapshot

VETOED = "one that the screen vetoed"
"""What a proposer is told in place of a generation's name, if it repeats a vetoed proposal."""


class ProposalValidator:
    """Applies a proposal's patches, and refuses those that must not be run or stored."""

    def __init__(self, surface: Surface, leakage: LeakageCheck | None, redact: Redactor) -> None:
        self._surface = surface
        self._leakage = leakage
        self._redact = redact

    def proposal(self, parent: Snapshot, reply: object) -> Proposal:
        """Return what a proposer returned as one whole patch for each point, or raise `Refused`."""
        return parse_proposal(reply, parent, self._surface)

    def child(self, parent: Snapshot, patches: Sequence[Patch]) -> Snapshot:
        """Return the patched source, or raise `Refused`.

        The reason never names an entry, since the proposer reads it and the entry may be held out.
        """
        if any(self._redact.holds_secret(patch.new_content or "") for patch in patches):
            raise Refused("the patch holds a key, and no key may be stored.")
        child = apply_patches(parent, patches, self._surface)
        before = self._surface.points(parent)
        after = self._surface.points(child)
        for name in (patch.mutation_id for patch in patches):
            if was_shortened(after[name].content) and not was_shortened(before[name].content):
                raise Refused(
                    f'"{name}" was shown shortened, and the patch would lose the rest. '
                    'Edit a part of it with "old_text" and "new_text".'
                )
        if self._leakage and self._leakage.detects_leak(before, after):
            raise Refused(
                "the patch pastes board inputs with their answers, which teaches the harness "
                "nothing. State a general rule, or write examples of your own."
            )
        return child


def require_new(child: Snapshot, tried: Mapping[str, str]) -> None:
    """Raise `Refused` if the source is among those `tried`, which has a name for each digest."""
    if twin := tried.get(child.digest):
        raise Refused(f"this is the same candidate as {twin}. Try something else.")
