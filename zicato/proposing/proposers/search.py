"""Proposes without a model, by random search over numbers, enums and few-shot examples.

The weights and probabilities here are judgements. Each trades following the evidence so far
against trying something else. Changing one changes which candidates a given seed produces.
"""

from __future__ import annotations

import logging
import math
import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from zicato._util.text import count
from zicato.mutation.example_pools import Pool
from zicato.mutation.point import Point, as_number, bounds, list_attribute
from zicato.mutation.proposal import Patch
from zicato.proposing.proposers.few_shot import reselect
from zicato.proposing.request import (
    Exhausted,
    MessageLog,
    PastExperiment,
    ProposalRequest,
    ProposerInput,
)
from zicato.tournament.reasons import ReasonCode

logger = logging.getLogger(__name__)

MAX_DRAWS = 200
"""Search gives up after this many draws without a new candidate. A draw costs no run."""
_DRAWS_PER_SIZE = 50
"""After this many draws without a new candidate, search changes one more point at a time.

Single changes come first, because their results are the easiest to explain.
"""
_RECENT_EXPERIMENTS = 12
"""How far back search looks. Older results were probably measured on a different parent."""

_FEW_SHOT_WEIGHT = 16.0
"""Favors few-shot points while entries fail, since only their changes aim at the failures."""
_WEIGHT_DECAY = 0.35
"""Each loss in a row multiplies a point's weight by this, so that other points are tried."""
_MAX_WEIGHT_DECAYS = 4
"""Bounds the decay, so that a point that keeps losing is still tried now and then."""

_FAILURE_SHARE_RANGE = (0.4, 1)
"""The share of the failures that one few-shot change tries to fix is drawn from this range."""
_FAILURE_SHARE_DECAY = 0.6
"""Each loss in a row multiplies that share by this. A smaller change is less likely to harm."""

_STEP_RANGE = (0.05, 1.05)
"""A number's step, as a share of the distance to its bound. Above 1, it reaches the bound."""
_UPWARD_CHANCE_IF_BETTER = 0.8
_UPWARD_CHANCE_IF_WORSE = 0.2
"""The chance of raising a number, by how higher values did. One noisy result rules out neither."""


class _Change(NamedTuple):
    """Holds the patch to one point, with a description for the hypothesis."""

    patch: dict[str, Any]
    description: str


def can_search(point: Point) -> bool:
    """Return whether a point has an example pool, an enum, or both bounds of a number."""
    attributes = point.attributes
    return "examples" in attributes or "enum" in attributes or {"min", "max"} <= attributes.keys()


class SearchProposer:
    """Draws random changes until one gives a candidate that the epoch has not seen."""

    def __init__(self, pools: Mapping[str, Pool]) -> None:
        """`pools` holds the example pool of each few-shot point, by the point's id."""
        self._pools = pools

    def propose(self, inputs: ProposerInput, messages: MessageLog) -> object:
        assert inputs.is_new is not None
        request = inputs.request
        rng = random.Random(request.seed)
        points = [
            point
            for point in request.points.values()
            # A user's candidate can bring a few-shot point whose pool was not loaded.
            if can_search(point) and ("examples" not in point.attributes or point.id in self._pools)
        ]
        weights = [self._weight(point, request) for point in points]
        for draw in range(MAX_DRAWS if points else 0):
            size = 1 + draw // _DRAWS_PER_SIZE
            chosen = rng.choices(points, weights if size == 1 else None, k=size)
            distinct = {point.id: point for point in chosen}.values()
            changes = [self._change(point, request, rng) for point in distinct]
            if inputs.is_new([Patch.model_validate(change.patch) for change in changes]):
                logger.debug("search found a new candidate in %d draws", draw + 1)
                return _proposal(changes, request)
        raise Exhausted(f"search found no untried candidate in {MAX_DRAWS} draws")

    def _weight(self, point: Point, request: ProposalRequest) -> float:
        """Return the relative chance that a point is the one to change."""
        aims_at_failures = point.id in self._pools and request.feedback.failed
        losses = min(_losing_streak(point, request.memory), _MAX_WEIGHT_DECAYS)
        return (_FEW_SHOT_WEIGHT if aims_at_failures else 1.0) * _WEIGHT_DECAY**losses

    def _change(self, point: Point, request: ProposalRequest, rng: random.Random) -> _Change:
        """Draw a change to one point."""
        if pool := self._pools.get(point.id):
            return _change_examples(point, pool, request, rng)
        old = point.content.strip()
        patch: dict[str, Any] = {"mutation_id": point.id}
        new: str | float
        if choices := list_attribute(point, "enum"):
            new = rng.choice([choice for choice in choices if choice != old] or choices)
            patch |= {"op": "set_enum", "new_enum": new}
        else:
            new = _next_number(point, request.memory, rng)
            patch |= {"op": "set_numeric", "new_numeric": new}
        return _Change(patch, f"{point.id}: {old} -> {new}")


def _change_examples(
    point: Point, pool: Pool, request: ProposalRequest, rng: random.Random
) -> _Change:
    """Draw a new selection of examples for a few-shot point."""
    losses = _losing_streak(point, request.memory)
    failure_share = rng.uniform(*_FAILURE_SHARE_RANGE) * _FAILURE_SHARE_DECAY**losses
    selection = reselect(point, pool, request.feedback.results, failure_share, rng)
    numbers = {"add": selection.added, "drop": selection.removed}
    actions = [f"{verb} {count(n, 'example')}" for verb, n in numbers.items() if n]
    patch = {"mutation_id": point.id, "op": "replace", "new_content": selection.content}
    return _Change(patch, f"{' and '.join(actions)} in {point.id}")


def _recent_experiments(point: Point, memory: Sequence[PastExperiment]) -> list[PastExperiment]:
    """Return the recent experiments that patched a point, oldest first."""
    return [
        past
        for past in memory[-_RECENT_EXPERIMENTS:]
        if any(patch["mutation_id"] == point.id for patch in past.patches)
    ]


def _losing_streak(point: Point, memory: Sequence[PastExperiment]) -> int:
    """Return how many changes to a point have lost to the champion since one was promoted."""
    recent = _recent_experiments(point, memory)
    duels = [past for past in recent if past.reason != ReasonCode.NOT_FINALIST]
    decisions = [past.decision for past in reversed(duels)]
    return decisions.index("promoted") if "promoted" in decisions else len(decisions)


def _next_number(point: Point, memory: Sequence[PastExperiment], rng: random.Random) -> int | float:
    """Draw a value within a number's bounds, more often away from values that did worse."""
    low, high = bounds(point)
    current = as_number(point.content) or 0
    upward_chance = 0.5
    for past in _recent_experiments(point, memory):
        tried = next(p.get("new_numeric") for p in past.patches if p["mutation_id"] == point.id)
        if tried is not None and tried != current and past.scalar_delta:
            higher_is_better = (tried > current) == (past.scalar_delta < 0)
            upward_chance = (
                _UPWARD_CHANCE_IF_BETTER if higher_is_better else _UPWARD_CHANCE_IF_WORSE
            )
    goes_up = current <= low or (current < high and rng.random() < upward_chance)
    bound = high if goes_up else low
    value = current + (bound - current) * rng.uniform(*_STEP_RANGE)
    if isinstance(current, int) and low.is_integer() and high.is_integer():
        value = math.ceil(value) if value > current else math.floor(value)
        return int(min(max(value, low), high))
    # Round to the third significant digit of the range, so that the source stays readable.
    digits = 2 - math.floor(math.log10(high - low)) if high > low else 0
    return min(max(round(value, digits), low), high)


def _proposal(changes: Sequence[_Change], request: ProposalRequest) -> dict[str, Any]:
    """Return the changes as a proposal, with a generated hypothesis."""
    feedback = request.feedback
    return {
        "hypothesis": {
            "core_idea": "; ".join(change.description for change in changes),
            "modulating": [change.patch["mutation_id"] for change in changes],
            "why": f"The parent failed {feedback.failed} of {feedback.entries} train entries.",
            # Search can predict only the direction of the change, and not its size.
            "expected_pass_rate_delta": "+" if feedback.failed else "0",
        },
        "patches": [{**change.patch, "rationale": change.description} for change in changes],
    }
