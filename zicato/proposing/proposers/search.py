"""The built-in proposer that needs no model: it moves numbers, enums and few-shot examples."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from zicato._util.text import count
from zicato.mutation.point import Point, as_number, bounds, listed
from zicato.mutation.pools import Pool
from zicato.mutation.proposal import Patch
from zicato.proposing.proposers.few_shot import reselect
from zicato.proposing.request import (
    Exchange,
    Exhausted,
    PastExperiment,
    ProposalRequest,
    ProposerInput,
)
from zicato.tournament.reasons import ReasonCode

TRIES = 200
_RECENT = 12


class Move(NamedTuple):
    patch: dict[str, Any]
    idea: str


def can_search(point: Point) -> bool:
    attributes = point.attributes
    return "examples" in attributes or "enum" in attributes or {"min", "max"} <= attributes.keys()


class SearchProposer:
    def __init__(self, pools: Mapping[str, Pool]) -> None:
        self._pools = pools

    def propose(self, briefing: ProposerInput, exchange: Exchange) -> object:
        request, is_new = briefing.request, briefing.is_new
        assert is_new is not None
        rng = random.Random(request.seed)
        points = [
            point
            for point in request.points.values()
            # A user's candidate can bring a few-shot point whose pool was not loaded.
            if can_search(point) and ("examples" not in point.attributes or point.id in self._pools)
        ]
        weights = [self._promise(point, request) for point in points]
        for attempt in range(TRIES if points else 0):
            # Single changes explain themselves, so combinations come only once those run short.
            chosen = rng.choices(
                points, weights if attempt < TRIES / 4 else None, k=1 + attempt // 50
            )
            moves = [
                self._move(point, request, rng) for point in {p.id: p for p in chosen}.values()
            ]
            if is_new([Patch.model_validate(move.patch) for move in moves]):
                return _proposal(moves, request)
        raise Exhausted(f"search found no untried candidate in {TRIES} draws")

    def _promise(self, point: Point, request: ProposalRequest) -> float:
        """Examples are aimed at the failures, so they come first; any point cools as it loses."""
        aimed = point.id in self._pools and request.feedback.failed
        return (16.0 if aimed else 1.0) * 0.35 ** min(_losing_streak(point, request.memory), 4)

    def _move(self, point: Point, request: ProposalRequest, rng: random.Random) -> Move:
        patch: dict[str, Any] = {"mutation_id": point.id}
        if pool := self._pools.get(point.id):
            reach = rng.uniform(0.4, 1) * 0.6 ** _losing_streak(point, request.memory)
            content, added, removed = reselect(point, pool, request.feedback.results, reach, rng)
            numbers = {"add": added, "drop": removed}
            changes = [f"{verb} {count(n, 'example')}" for verb, n in numbers.items() if n]
            patch |= {"op": "replace", "new_content": content}
            return Move(patch, f"{' and '.join(changes)} in {point.id}")
        old = point.content.strip()
        if choices := listed(point, "enum"):
            choice = rng.choice([choice for choice in choices if choice != old] or choices)
            return Move(
                patch | {"op": "set_enum", "new_enum": choice}, f"{point.id}: {old} -> {choice}"
            )
        number = _next_number(point, request.memory, rng)
        return Move(
            patch | {"op": "set_numeric", "new_numeric": number}, f"{point.id}: {old} -> {number}"
        )


def _history(point: Point, memory: Sequence[PastExperiment]) -> list[PastExperiment]:
    return [
        past
        for past in memory[-_RECENT:]
        if any(p["mutation_id"] == point.id for p in past.patches)
    ]


def _losing_streak(point: Point, memory: Sequence[PastExperiment]) -> int:
    duels = [past for past in _history(point, memory) if past.reason != ReasonCode.NOT_FINALIST]
    decisions = [past.decision for past in reversed(duels)]
    return decisions.index("promoted") if "promoted" in decisions else len(decisions)


def _next_number(point: Point, memory: Sequence[PastExperiment], rng: random.Random) -> int | float:
    """A step of any size, more often away from values that did worse."""
    (low, high), now = bounds(point), as_number(point.content) or 0
    upward = 0.5
    for past in _history(point, memory):
        tried = next(p.get("new_numeric") for p in past.patches if p["mutation_id"] == point.id)
        if tried is not None and tried != now and past.scalar_delta:
            upward = 0.8 if (tried > now) == (past.scalar_delta < 0) else 0.2
    limit = high if now <= low or (now < high and rng.random() < upward) else low
    value = now + (limit - now) * rng.uniform(0.05, 1.05)
    if isinstance(now, int) and low.is_integer() and high.is_integer():
        value = math.ceil(value) if value > now else math.floor(value)
        return int(min(max(value, low), high))
    digits = 2 - math.floor(math.log10(high - low)) if high > low else 0
    return min(max(round(value, digits), low), high)


def _proposal(moves: Sequence[Move], request: ProposalRequest) -> dict[str, Any]:
    feedback = request.feedback
    return {
        "hypothesis": {
            "core_idea": "; ".join(move.idea for move in moves),
            "modulating": [move.patch["mutation_id"] for move in moves],
            "why": f"The parent failed {feedback.failed} of {feedback.entries} train entries.",
            # Search has no forecast of the size, only of the direction.
            "expected_pass_rate_delta": "+" if feedback.failed else "0",
        },
        "patches": [{**move.patch, "rationale": move.idea} for move in moves],
    }
