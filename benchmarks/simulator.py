"""Boards with known pass chances, on which the shipped deciding code is played without pytest."""

import functools
import json
import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from zicato.contract.board import Board, Entry
from zicato.contract.scoring import Scoring
from zicato.scoring.loss import Loss
from zicato.scoring.scalar import Scorer
from zicato.tournament.allocator import Allocator, Draws
from zicato.tournament.arena import Unit
from zicato.tournament.crowning import Slices
from zicato.tournament.dry import DryArena, DryNursery
from zicato.tournament.gain import Gain, gain_runs, gain_sweeps, measure_gain
from zicato.tournament.holdout import choose_holdout
from zicato.tournament.pairs import Duel
from zicato.tournament.round import Played, Terms, allowance, play_round
from zicato.tournament.structures import STRUCTURES

PASS, MISS = Loss(1.0), Loss(0.0)
CRASH = Loss(0.0, completed=False, channels={"failure:": 60.0})
LOGITS_PER_POINT = 0.131
NO_HOLDOUT = {"overfitting": {"enabled": False}}
SEQUENTIAL = {**NO_HOLDOUT, "sequential_gate": {"enabled": True}}


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


def board_logits(rng: np.random.Generator, size: int) -> np.ndarray:
    """35% of entries nearly always pass, 35% nearly never, and 30% are toss-ups."""
    sure = round(0.35 * size)
    chances = [rng.beta(40, 1, sure), rng.beta(1, 40, sure), rng.beta(2, 2, size - 2 * sure)]
    chance = rng.permutation(np.concatenate(chances)).clip(1e-6, 1 - 1e-6)
    return np.log(chance / (1 - chance))


def shifted(logits: np.ndarray, points: float) -> np.ndarray:
    """Every entry moved by the same logits, so that the mean pass chance moves by `points`."""
    target, low, high = sigmoid(logits).mean() + points / 100, -20.0, 20.0
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if sigmoid(logits + middle).mean() < target else (low, middle)
    return logits + low if points else logits


def edited(logits: np.ndarray, rng: np.random.Generator, kind: str) -> np.ndarray:
    """What one proposal does: it is `mixed`, `harmful` or `zero`."""
    if kind == "zero":
        return logits
    child = logits + LOGITS_PER_POINT * (rng.normal(-1, 3) if kind == "mixed" else -2)
    child[rng.choice(len(child), 10, replace=False)] += rng.normal(0, 1, 10)
    return child


@functools.cache
def _contract(size: int, scoring: str, unequal: bool) -> tuple[Scorer, Slices]:
    wanted = {"kind": "equals", "spec": ""}
    weights = [[1, 1, 2, 10][n % 4] if unequal else 1 for n in range(size)]
    rows = [
        {"id": str(n), "input": "", "expectation": wanted, "weight": w}
        for n, w in enumerate(weights)
    ]
    board, rules = (
        Board(list(map(Entry.model_validate, rows))),
        Scoring.model_validate_json(scoring),
    )
    holdout = choose_holdout(board, rules.overfitting, "e0")
    return Scorer(rules, board), Slices([e for e in board.by_id if e not in holdout], holdout)


class OverBudget(Exception):
    pass


@dataclass
class World:
    """One trial. `child` makes a challenger's logits from its parent's."""

    seed: int
    scoring: dict
    size: int = 50
    child: Callable[[np.ndarray, np.random.Generator], np.ndarray] = lambda logits, _: logits
    variant: str = ""
    """`even` (all at 70%), `continuous`, `weighted`, or `crashes` (one run in a hundred)."""
    proposals: float = math.inf
    logits: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.rng, self._coin = np.random.default_rng(self.seed), random.Random(self.seed)
        self.scorer, self.slices = _contract(
            self.size, json.dumps(self.scoring), self.variant == "weighted"
        )
        self.arena = DryArena(Allocator(Draws(), self.seed), self._draw)
        self._nursery = DryNursery(1, self._born)
        self._chances: dict[str, list[float]] = {}
        self.champion, self.rounds, self._limit = "v0", 0, math.inf
        even = np.full(self.size, math.log(0.7 / 0.3))
        self.add("v0", even if self.variant == "even" else board_logits(self.rng, self.size))

    @property
    def runs(self) -> int:
        return len(self.arena.losses)

    def add(self, name: str, logits: np.ndarray) -> None:
        self.logits[name], self._chances[name] = logits, sigmoid(logits).tolist()

    def true_gain(self, name: str | None = None) -> float:
        return float(
            (sigmoid(self.logits[name or self.champion]) - sigmoid(self.logits["v0"])).mean()
        )

    def terms(self, runs: int | None = None, reserve: int = 0) -> Terms:
        scoring = self.scorer.scoring
        return Terms(
            self.scorer,
            self.slices,
            STRUCTURES[scoring.tournament.structure],
            self.champion,
            index=self.rounds,
            seed=self.seed * 1000 + self.rounds,
            allowance=None if runs is None else allowance(scoring, self.slices, runs, reserve),
        )

    def play(self, runs: int | None = None, reserve: int = 0) -> Played:
        self.add(DryNursery.PLACEBO, self.logits[self.champion])
        played = play_round(self.terms(runs, reserve), self.arena, self._nursery)
        promoted = bool(played.verdict and played.verdict.decision == "promoted")
        self.arena.allocator.close_round(promoted)
        self.champion, self.rounds = played.finalist if promoted else self.champion, self.rounds + 1
        return played

    def evolve(self, cap: int) -> Gain | None:
        """As `--zicato-max-runs` does: rounds until the cap, which keeps room for the gain."""
        reserve, self._limit = gain_runs(self.size, cap), cap
        try:
            while self.play(cap - self.runs, reserve).field.challengers:
                if self.champion != "v0" and self.runs + reserve <= cap:
                    self._limit = cap - reserve
        except OverBudget:
            pass
        self._limit = cap
        affordable = self.runs + 2 * gain_sweeps(cap) * self.size <= cap
        return self.gain(gain_sweeps(cap)) if self.champion != "v0" and affordable else None

    def gain(self, sweeps: int) -> Gain:
        duel = Duel(self.arena, self.scorer, "v0", self.champion)
        return measure_gain(duel, list(self.scorer.weights), self.slices.holdout, sweeps)

    def _born(self, name: str, parent: str) -> bool:
        if self.proposals < 1:
            return False
        self.proposals -= 1
        self.add(name, self.child(self.logits[parent], self.rng))
        return True

    def _draw(self, unit: Unit) -> Loss:
        if len(self.arena.losses) >= self._limit:
            raise OverBudget
        chance = self._chances[unit.generation][int(unit.entry)]
        if self.variant == "crashes" and self._coin.random() < 0.01:
            return CRASH
        if self.variant == "continuous":
            return Loss(self._coin.betavariate(0.1 + 6 * chance, 6.1 - 6 * chance))
        return PASS if self._coin.random() < chance else MISS
