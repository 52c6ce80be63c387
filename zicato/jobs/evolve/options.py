"""What evolve can be told."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from zicato.contract.loading import Texts
from zicato.engine.options import Options


@dataclass(frozen=True, kw_only=True)
class EvolveOptions(Options):
    """The options of evolve. An audit uses those that choose the epoch."""

    rounds: int | None = None
    """None for one round or, under a cap, for as many as it allows."""
    fast: bool = True
    """Whether a round may reuse the stored runs of earlier rounds."""
    candidates: Sequence[str] = ()
    """The user's own challengers. Each is `WORKTREE` or a git ref."""
    rebase: bool = False
    """Whether to start a new epoch from the working tree."""
    epoch: str | None = None
    """An epoch to go on in, under the contract that it has stored."""
    epoch_name: str | None = None
    auto_epoch: bool = True
    """Whether a changed contract starts a new epoch by itself."""
    structure: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    """These two are written into the `tournament` block of `scoring.json`."""
    draft: Texts | None = None
    """Texts to use in place of the project's contract files."""
