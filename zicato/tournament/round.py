"""One round: a structure picks a finalist, and the gate alone can crown it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from zicato.contract.scoring import Scoring
from zicato.scoring.scalar import Score, Scorer
from zicato.tournament.evaluator import ChallengerSource, Evaluator
from zicato.tournament.field import Allowance, Field, Structure
from zicato.tournament.paired.pairs import Duel
from zicato.tournament.paired.tester import Statistics
from zicato.tournament.promotion.final import FLOOR_RUNS, BoardSplit, PromotionTest
from zicato.tournament.promotion.gates import MarginGate, RatingsGate, SequentialGate
from zicato.tournament.promotion.sample_gate import SampleGate
from zicato.tournament.verdict import Rule, Verdict

MOST_FOR_GAIN = 0.25
"""Of a round's runs. A smaller cap is better spent on finding a gain than on measuring it."""


@dataclass(frozen=True)
class RoundConfig:
    """Everything but runs and challengers that a round's decisions depend on."""

    scorer: Scorer
    split: BoardSplit
    structure: Callable[[], Structure]
    champion: str
    index: int = 0
    seed: int = 0
    holdout_queries: int = 0
    noise_floor: float | None = None
    allowance: Allowance | None = None
    statistics: Statistics = field(default_factory=Statistics)
    candidates_per_slot: int = 1
    """The most that the screen can be given. Only the cost depends on it."""


def allowance(scoring: Scoring, split: BoardSplit, runs: int, gain_runs: int) -> Allowance:
    """The reserve is for a usual duel. An unusual one is cut off by the cap, and resumed."""
    sequential, replicates = scoring.is_sequential, scoring.tournament.resolved.replicates
    holdout_sweeps, placebo_sweeps = (3, 5) if sequential else (replicates, replicates)
    reserved = 2 * holdout_sweeps * len(split.holdout) + FLOOR_RUNS * len(split.floors)
    if sequential and scoring.guards_each_entry:
        reserved += len(split.train)
    if scoring.overfitting.random_baseline_every_n:
        reserved += 2 * placebo_sweeps * len(split.train)
    if gain_runs <= MOST_FOR_GAIN * runs:
        reserved += gain_runs
    return Allowance(runs, reserved)


@dataclass
class RoundOutcome:
    field: Field
    opening: Score
    """The champion's, on one sweep of the train slice."""
    standings: list[str]
    finalist: str | None = None
    verdict: Verdict | None = None
    crowning: PromotionTest | None = None
    placebo: tuple[str, Verdict] | None = None


def play_round(terms: RoundConfig, evaluator: Evaluator, nursery: ChallengerSource) -> RoundOutcome:
    scoring, champion = terms.scorer.scoring, terms.champion
    contest = Field(evaluator, nursery, terms.scorer, champion, terms.split.train, terms.allowance)
    # Proposers learn from these runs, and a champion that cannot run is found before any proposal.
    contest.scalars([champion], replicates=1)
    opening = contest.scores[champion]
    order = list(dict.fromkeys(terms.structure().play(contest)))
    if stray := [name for name in order if name not in contest.challengers]:
        raise ValueError(f"the structure ranked {stray[0]!r}, which it did not fork")
    played = RoundOutcome(
        contest, opening, order + [name for name in contest.challengers if name not in order]
    )

    reading = _choose_gate(terms)
    if contest.final_sweeps and not scoring.by_margin_alone:
        reading = replace(reading, sweeps=min(reading.sweeps, contest.final_sweeps))
    # Runs that chose a challenger never test it.
    cached = all(unit.generation == champion for unit in contest.asked)

    every = scoring.overfitting.random_baseline_every_n
    if every and (terms.index + 1) % every == 0 and contest.challengers:
        duel = Duel(evaluator, terms.scorer, champion, nursery.placebo())
        verdict = PromotionTest(duel, terms.split, reading, cached, "placebo").on_train()
        played.placebo = duel.challenger, verdict
    if order and order[0] not in contest.ungraded:
        played.finalist = order[0]
        complexity = nursery.complexity(order[0])
        duel = Duel(evaluator, terms.scorer, champion, order[0], complexity, contest.final_seconds)
        played.crowning, played.verdict = _crown(duel, terms, reading, cached)
    return played


def _crown(
    duel: Duel, terms: RoundConfig, reading: MarginGate, cached: bool
) -> tuple[PromotionTest, Verdict]:
    """Decide the final. If a promotion's runs do not hold when they are checked, do so afresh."""
    for name in ("final", "again"):
        crowning = PromotionTest(duel, terms.split, reading, cached and name == "final", name)
        verdict = crowning.decide(terms.holdout_queries)
        if name == "again":
            verdict.evidence += "; both sides ran again, since earlier runs no longer held"
        if verdict.objection or crowning.stands_on_fresh_runs():
            return crowning, verdict
        duel.evaluator.drop_stored()
    reason = "unfinished duel: the champion's runs changed each time that they were checked"
    verdict.rules.append(Rule("recheck", None, reason))
    return crowning, verdict


def _choose_gate(terms: RoundConfig) -> MarginGate:
    scoring, seed, statistics = terms.scorer.scoring, terms.seed, terms.statistics
    params = scoring.tournament.resolved
    if scoring.is_sequential:
        kind = SampleGate if scoring.is_sample else SequentialGate
        return kind(scoring, seed, statistics, scoring.sequential_gate.max_sweeps)
    if params.promote_confidence_threshold is not None:
        return RatingsGate(scoring, seed, statistics, params.promote_confidence_replicates)
    return MarginGate(scoring, seed, statistics, params.replicates, terms.noise_floor)
