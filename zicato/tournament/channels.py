"""Finds the channel, if any, that moved the loss more than the pass rate did."""

from __future__ import annotations

from dataclasses import dataclass

from zicato.scoring.scalar import Score
from zicato.stats.constants import FLOAT_TOLERANCE


@dataclass(frozen=True)
class ChannelChange:
    """How one channel differs between two versions."""

    channel: str
    before: float
    after: float
    """The channel's mean per run, without its weight."""
    loss: float
    """What the change adds to the loss."""

    @property
    def name(self) -> str:
        return self.channel.removesuffix(":")


def channel_change(before: Score, after: Score, channel: str) -> ChannelChange:
    """Return how a channel differs between two scores."""
    return ChannelChange(
        channel,
        before.channel_means.get(channel, 0.0),
        after.channel_means.get(channel, 0.0),
        after.namespace_aggregates[channel] - before.namespace_aggregates[channel],
    )


def leading_channel(before: Score, after: Score, margin: float) -> ChannelChange | None:
    """Return the channel that moved most, if that is enough to outweigh or cancel the pass rate."""
    changes = [channel_change(before, after, name) for name in before.namespace_aggregates]
    largest = max(changes, key=lambda change: abs(change.loss))
    needed = max(margin, abs(after.pass_term - before.pass_term) - margin)
    return largest if abs(largest.loss) >= max(needed - FLOAT_TOLERANCE, FLOAT_TOLERANCE) else None
