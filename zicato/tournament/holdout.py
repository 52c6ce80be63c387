"""Splits a board into train entries and a holdout, and limits how often the holdout is asked.

Each answer tells a proposer a little about the holdout. The limit is a form of the Ladder of Blum
and Hardt (2015): only a large enough gain on the train entries earns a query.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from zicato._util.hashing import digest
from zicato.contract.board import HOLDOUT_TAG, Board
from zicato.contract.scoring import Overfitting, Scoring
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament.verdict import Rule


@dataclass(frozen=True)
class BoardSplit:
    """The entries of a board, by the part that they play in a duel."""

    train: Sequence[str]
    holdout: Sequence[str] = ()
    floors: Mapping[str, float] = field(default_factory=dict)
    """The `min_pass_rate` of each entry that has one."""


def split_board(board: Board, entries: Iterable[str], holdout: Collection[str]) -> BoardSplit:
    """Split some entries of a board, and put each part in hash order."""
    chosen = sorted(entries)
    held = set(holdout)
    floors = {name: rate for name in chosen if (rate := board.by_id[name].min_pass_rate)}
    return BoardSplit(hash_order(n for n in chosen if n not in held), hash_order(held), floors)


def hash_order(entries: Iterable[str], *, salt: str = "") -> list[str]:
    """Return the entries in a fixed order that does not depend on their order in the file."""
    return sorted(entries, key=lambda entry: digest([salt, entry]))


def tagged(board: Board) -> list[str]:
    """Return the entries that the user has tagged as holdout."""
    return [entry.id for entry in board.entries if HOLDOUT_TAG in map(str.lower, entry.tags)]


def choose_holdout(
    board: Board, overfitting: Overfitting, epoch: str, *, seen: Collection[str] = ()
) -> list[str]:
    """Return the holdout of an epoch. Entries that a proposer has `seen` are chosen last."""
    if not overfitting.enabled:
        return []
    if chosen := tagged(board):
        return sorted(chosen)
    size = len(board.entries)
    if size < max(overfitting.min_board_size_for_split, 2) or not overfitting.holdout_fraction:
        return []
    order = hash_order(board.by_id, salt=f"holdout/{epoch if overfitting.rotate_holdout else ''}")
    order.sort(key=lambda entry: entry in seen)
    return sorted(order[: min(max(round(overfitting.holdout_fraction * size), 1), size - 1)])


def ladder_is_spent(scoring: Scoring, spent: int) -> bool:
    return scoring.overfitting.ladder.enabled and spent >= scoring.overfitting.ladder.budget


LADDER_SPENT = (
    "the holdout has been used as often as overfitting.ladder.budget allows. Start a new "
    "epoch with `zicato epoch new NAME`, ideally with new entries, or raise that budget"
)


def ladder_rule(gain: float | None, scoring: Scoring, spent: int) -> Rule:
    """Return the rule that a gain must earn a query of the holdout, and that one must be left.

    `gain` is None if a saving has earned the query.
    """
    ladder = scoring.overfitting.ladder
    threshold = scoring.promote_margin if ladder.threshold is None else ladder.threshold
    needed = threshold + ladder.noise_scale
    numbers = {"gain": gain, "needed": needed, "spent": spent, "budget": ladder.budget}
    if ladder_is_spent(scoring, spent):
        return Rule("ladder", None, f"ladder: {LADDER_SPENT}", numbers)
    if gain is not None and gain < needed - FLOAT_TOLERANCE:
        reason = (
            f"ladder: a train gain of {gain:.3g} is less than the {needed:g} that is needed to try "
            "the holdout. Combine it with another gain, or lower overfitting.ladder.threshold"
        )
        return Rule("ladder", None, reason, numbers)
    return Rule("ladder", True, "", numbers)
