"""Splitting a board, and the Ladder that rations looks at its holdout."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from zicato._util.hashing import digest
from zicato.contract.board import HOLDOUT_TAG, Board
from zicato.contract.scoring import Overfitting, Scoring
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament.verdict import Rule


def hash_order(entries: Iterable[str], salt: str = "") -> list[str]:
    """An order that the board file's own does not affect."""
    return sorted(entries, key=lambda entry: digest([salt, entry]))


def tagged(board: Board) -> list[str]:
    return [entry.id for entry in board.entries if HOLDOUT_TAG in map(str.lower, entry.tags)]


def choose_holdout(
    board: Board, overfitting: Overfitting, epoch: str, seen: Collection[str] = ()
) -> list[str]:
    """`seen` are entries whose text a proposer has read. They are chosen last."""
    if not overfitting.enabled:
        return []
    if chosen := tagged(board):
        return sorted(chosen)
    size = len(board.entries)
    if size < max(overfitting.min_board_size_for_split, 2) or not overfitting.holdout_fraction:
        return []
    order = hash_order(board.by_id, f"holdout/{epoch if overfitting.rotate_holdout else ''}")
    order.sort(key=lambda entry: entry in seen)
    return sorted(order[: min(max(round(overfitting.holdout_fraction * size), 1), size - 1)])


def ladder_is_spent(scoring: Scoring, spent: int) -> bool:
    return scoring.overfitting.ladder.enabled and spent >= scoring.overfitting.ladder.budget


LADDER_SPENT = (
    "the holdout has answered all the queries of its budget. Start a new epoch "
    "(`zicato epoch new NAME`), ideally with new entries, or raise overfitting.ladder.budget"
)


def ladder_rule(gain: float, scoring: Scoring, spent: int) -> Rule:
    ladder = scoring.overfitting.ladder
    threshold = scoring.promote_margin if ladder.threshold is None else ladder.threshold
    needed = threshold + ladder.noise_scale
    numbers = {"gain": gain, "needed": needed, "spent": spent, "budget": ladder.budget}
    if ladder_is_spent(scoring, spent):
        return Rule("ladder", None, f"ladder: {LADDER_SPENT}", numbers)
    if gain < needed - FLOAT_TOLERANCE:
        reason = (
            f"ladder: a train gain of {gain:.3g} is under the {needed:g} that earns a holdout "
            "query. Combine it with another gain, or lower overfitting.ladder.threshold"
        )
        return Rule("ladder", None, reason, numbers)
    return Rule("ladder", True, "", numbers)
