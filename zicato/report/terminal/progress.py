"""What the terminal and the hooks are told of a round that has closed."""

from __future__ import annotations

from collections.abc import Iterator

from zicato.engine.events import DuelDecided, Event, Promoted, RoundFinished
from zicato.report.terminal.text import Line, match_lines
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import PLACEBO_CROWNED, Round


def round_news(epoch: Epoch, record: Round, finalist: str | None) -> Iterator[Event]:
    index, before, after = record.round_index, record.champion_before, record.champion_after
    yield from map(Line, match_lines(record))
    if record.placebo and record.placebo.reason == PLACEBO_CROWNED:
        yield Line(f"ALARM: {PLACEBO_CROWNED}. Recent promotions may be luck.", "bad")
    if duel := next((c for c in record.challengers if c.id == finalist), None):
        yield Line(
            f"{duel.id} {duel.decision}: {duel.evidence}", "plain" if duel.reason else "good"
        )
        if duel.reason:
            yield Line(f"  {duel.reason}")
        fields = duel.model_dump(include={"decision", "reason", "scalar", "champion_scalar"})
        yield DuelDecided(
            epoch=epoch.id, round_index=index, champion=before, challenger=duel.id, **fields
        )
    if after != before:
        parent = epoch.experiment(after).parent_generation_id or before
        yield Promoted(id=after, epoch=epoch.id, parent=parent, round_index=index)
    yield RoundFinished(
        epoch=epoch.id,
        round_index=index,
        champion_before=before,
        champion_after=after,
        challengers=tuple(challenger.id for challenger in record.challengers),
    )
