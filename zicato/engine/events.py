"""What a job tells its listener. The four dataclasses are what the pluggy hooks receive."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from zicato.report.terminal.text import Line


@dataclass(frozen=True, kw_only=True)
class RunFinished:
    generation: str
    entry_id: str
    replicate: int
    status: str
    passed: bool | None
    score: float | None
    final_output: str
    runtime_ms: float


@dataclass(frozen=True, kw_only=True)
class DuelDecided:
    epoch: str
    round_index: int
    champion: str
    challenger: str
    decision: str
    reason: str
    scalar: float | None
    champion_scalar: float | None


@dataclass(frozen=True, kw_only=True)
class Promoted:
    id: str
    epoch: str
    parent: str
    round_index: int


@dataclass(frozen=True, kw_only=True)
class RoundFinished:
    epoch: str
    round_index: int
    champion_before: str
    champion_after: str
    challengers: tuple[str, ...]


Event = Line | RunFinished | DuelDecided | Promoted | RoundFinished
Listener = Callable[[Event], None]
