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
from zicato.tournament.cost.simulation import SimulatedChallengers, SimulatedEvaluator
from zicato.tournament.evaluator import RunKey
from zicato.tournament.gain import Gain, gain_runs, measure_gain, measure_pass_rate
from zicato.tournament.holdout import BoardSplit, choose_holdout
from zicato.tournament.paired.pairs import Duel
from zicato.tournament.paired.tester import Statistics
from zicato.tournament.pass_rate import PassRate
from zicato.tournament.regression.comparison import Comparison, compare
from zicato.tournament.replicates import Draws, ReplicateAllocator
from zicato.tournament.round import RoundConfig, RoundOutcome, allowance, play_round
from zicato.tournament.structures import STRUCTURES

PASS, MISS = Loss(1.0), Loss(0.0)
CRASH = Loss(0.0, completed=False, channels={"failure:": 60.0})
LOGITS_PER_POINT = 0.16
EASE_SD, FIT_SD = 5.0, 3.5
EDITS = {"small edits": 0.93, "rewrites": 0.4}
"""How much of its parent's fit a child keeps. A task's chance moves with an SD of 0.13 and 0.33."""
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


def new_agent(rng: np.random.Generator, size: int) -> np.ndarray:
    """Return the three parts of each task's logit: skill, the task's ease, and the prompt's fit."""
    return np.array([np.zeros(size), rng.normal(0, EASE_SD, size), rng.normal(0, FIT_SD, size)])


def edited(agent: np.ndarray, rng: np.random.Generator, keep: float) -> np.ndarray:
    """Return the agent after an edit, which moves its skill and keeps only some of its fit.

    The fit that is drawn anew breaks some tasks and fixes others, and does nothing on average.
    """
    skill, ease, fit = agent
    fit = keep * fit + math.sqrt(1 - keep**2) * rng.normal(0, FIT_SD, len(fit))
    return np.array([skill + LOGITS_PER_POINT * rng.normal(-1, 3), ease, fit])


def rate_on_new_tasks(agent: np.ndarray) -> float:
    nodes, weights = np.polynomial.hermite_e.hermegauss(120)
    return float(np.average(sigmoid(agent[0, 0] + math.hypot(EASE_SD, FIT_SD) * nodes), 0, weights))


def pass_chances(logits: np.ndarray) -> np.ndarray:
    """`logits` has one for each task, or a row for each of their parts."""
    return sigmoid(np.atleast_2d(logits).sum(axis=0))


def logits_of(chances: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(chances) - np.log(1 - chances)


@functools.cache
def _contract(size: int, scoring: str, unequal: bool) -> tuple[Scorer, BoardSplit]:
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
    return Scorer(rules, board), BoardSplit([e for e in board.by_id if e not in holdout], holdout)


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
    """`even` (all at 70%), `continuous`, `weighted`, `crashes` (1% of runs) or `tokens`."""
    proposals: float = math.inf
    start: Callable[[np.random.Generator, int], np.ndarray] = board_logits
    extra_tokens: int = 0
    """What each run of a challenger uses more than the first champion's, under `tokens`."""
    logits: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.rng, self._coin = np.random.default_rng(self.seed), random.Random(self.seed)
        self.scorer, self.split = _contract(
            self.size, json.dumps(self.scoring), self.variant == "weighted"
        )
        self.evaluator = SimulatedEvaluator(ReplicateAllocator(Draws(), self.seed), self._draw)
        self._source = SimulatedChallengers(create=self._create)
        self._chances: dict[str, list[float]] = {}
        self.champion, self.rounds, self._limit, self._queries = "v0", 0, math.inf, 0
        even = np.full(self.size, math.log(0.7 / 0.3))
        self.add("v0", even if self.variant == "even" else self.start(self.rng, self.size))

    @property
    def runs(self) -> int:
        return len(self.evaluator.losses)

    def add(self, name: str, logits: np.ndarray) -> None:
        self.logits[name], self._chances[name] = logits, pass_chances(logits).tolist()

    def true_gain(self, name: str | None = None) -> float:
        """On the board's own entries."""
        return float(np.mean(self._chances[name or self.champion]) - np.mean(self._chances["v0"]))

    def gain_on_new_tasks(self) -> float:
        """Of a world that began with `new_agent`."""
        return rate_on_new_tasks(self.logits[self.champion]) - rate_on_new_tasks(self.logits["v0"])

    def config(self, runs: int | None = None, reserve: int = 0) -> RoundConfig:
        scoring = self.scorer.scoring
        return RoundConfig(
            self.scorer,
            self.split,
            STRUCTURES[scoring.tournament.structure],
            self.champion,
            index=self.rounds,
            seed=self.seed * 1000 + self.rounds,
            holdout_queries=self._queries,
            allowance=None if runs is None else allowance(scoring, self.split, runs, reserve),
        )

    def play(self, runs: int | None = None, reserve: int = 0) -> RoundOutcome:
        self.add(SimulatedChallengers.PLACEBO, self.logits[self.champion])
        played = play_round(self.config(runs, reserve), self.evaluator, self._source)
        promoted = bool(played.verdict and played.verdict.decision == "promoted")
        self.evaluator.allocator.close_round(promoted=promoted)
        self._queries += played.queried_holdout
        self.champion, self.rounds = played.finalist if promoted else self.champion, self.rounds + 1
        return played

    def evolve(self, cap: int) -> bool:
        """Play rounds as `--zicato-max-runs` does. Return whether a gain can still be measured."""
        reserve, self._limit = gain_runs(self.scorer.scoring, self.size, cap), cap
        try:
            while self.play(cap - self.runs, reserve).field.challengers:
                if self.champion != "v0" and self.runs + reserve <= cap:
                    self._limit = cap - reserve
        except OverBudget:
            pass
        self._limit = cap
        return self.champion != "v0" and self.runs + reserve <= cap

    def gain(self, sweeps: int) -> Gain:
        return measure_gain(self._from_the_start(), self._board, self.split.holdout, sweeps)

    def pass_rate(self, sweeps: int = 1) -> PassRate:
        duel = self._from_the_start()
        return measure_pass_rate(duel, self._board, self.split.holdout, sweeps).pass_rate

    def gate(self, head: np.ndarray) -> Comparison:
        """Put the CI gate to this head, with the first champion as its base."""
        self.add("v1", head)
        duel = Duel(self.evaluator, self.scorer, "v0", "v1")
        return compare(duel, BoardSplit(self._board), self.seed, Statistics(), settle_gain=False)

    @property
    def _board(self) -> list[str]:
        return list(self.scorer.weights)

    def _from_the_start(self) -> Duel:
        return Duel(self.evaluator, self.scorer, "v0", self.champion)

    def _create(self, name: str, parent: str) -> bool:
        if self.proposals < 1:
            return False
        self.proposals -= 1
        self.add(name, self.child(self.logits[parent], self.rng))
        return True

    def _draw(self, key: RunKey) -> Loss:
        if len(self.evaluator.losses) >= self._limit:
            raise OverBudget
        chance = self._chances[key.generation][int(key.entry)]
        if self.variant == "crashes" and self._coin.random() < 0.01:
            return CRASH
        if self.variant == "continuous":
            return Loss(self._coin.betavariate(0.1 + 6 * chance, 6.1 - 6 * chance))
        passed = self._coin.random() < chance
        if self.variant == "tokens":
            tokens = 6_000 + round(2_000 * self._coin.lognormvariate(0, 0.5))
            tokens += self.extra_tokens * (key.generation != "v0")
            return Loss(float(passed), channels={"cost:": tokens})
        return PASS if passed else MISS
