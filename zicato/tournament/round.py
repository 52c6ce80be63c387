"""Plays one round: a structure chooses a finalist, and the gate decides whether to promote it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

from zicato.contract.scoring import Scoring
from zicato.scoring.scalar import Losses, Score, Scorer
from zicato.stats.tolerance import fewest_pairs
from zicato.tournament.challengers import ChallengerSource
from zicato.tournament.evaluator import Evaluator
from zicato.tournament.field import Allowance, Field, Standings, Structure
from zicato.tournament.holdout import BoardSplit
from zicato.tournament.minimize.amounts import require_measurable
from zicato.tournament.minimize.ranking import RelativeSpending
from zicato.tournament.paired.pairs import Duel
from zicato.tournament.paired.tester import Statistics
from zicato.tournament.promotion.final import (
    FINAL,
    PLACEBO_DUEL,
    REPEATED_FINAL,
    PromotionTest,
    unfinished_rule,
)
from zicato.tournament.promotion.floors import FLOOR_RUNS
from zicato.tournament.promotion.gates import MarginGate, RatingsGate, SequentialGate
from zicato.tournament.promotion.sample_gate import SampleGate
from zicato.tournament.promotion.saving_final import SavingFinal, SavingGate
from zicato.tournament.verdict import Rule, Verdict

MOST_FOR_GAIN = 0.25
"""The largest share of a round's runs to reserve for measuring a gain, in place of finding one."""
USUAL_HOLDOUT_SWEEPS = 3
USUAL_PLACEBO_SWEEPS = 5
"""How many sweeps to reserve for these two sequential tests. Most end within that many."""
QUALITY_SHARE = 0.5
"""The share of a round's runs to keep for the final under `minimize`, which takes many."""
_PLACEBO_WON = "placebo crowned: the gate would have promoted a copy of the champion"


@dataclass(frozen=True)
class RoundConfig:
    """Everything that a round's decisions depend on, except its runs and its challengers."""

    scorer: Scorer
    split: BoardSplit
    structure: Callable[[], Structure]
    champion: str
    _: KW_ONLY
    baseline: str = "v0"
    """The generation that the epoch began with, whose quality `minimize` must keep."""
    index: int = 0
    seed: int = 0
    holdout_queries: int = 0
    """How often earlier rounds have asked the holdout."""
    noise_floor: float | None = None
    allowance: Allowance | None = None
    statistics: Statistics = field(default_factory=Statistics)
    candidates_per_slot: int = 1
    """The most proposals that one slot can send to the screen. Only the cost depends on it."""


@dataclass(frozen=True, kw_only=True)
class RoundOutcome:
    """What a round decided."""

    field: Field
    opening: Score
    """The champion's score on one sweep of the train entries."""
    standings: Sequence[str]
    """The challengers that ran, best first."""
    finalist: str | None
    final: PromotionTest | None
    verdicts: Mapping[str, Verdict]
    """The verdict on each challenger, whether or not it ran."""
    placebo: Verdict | None

    @property
    def verdict(self) -> Verdict | None:
        """The verdict on the finalist."""
        return self.verdicts[self.finalist] if self.finalist else None

    @property
    def queried_holdout(self) -> bool:
        return self.verdict is not None and self.verdict.holdout_challenger is not None


def allowance(scoring: Scoring, split: BoardSplit, runs: int, gain_runs: int) -> Allowance:
    """Return a round's allowance of `runs`, with a reserve for what follows the final's sweeps.

    The reserve is enough for a usual duel. The cap cuts off an unusual one, which can be resumed.
    """
    replicates = scoring.tournament.resolved.replicates
    holdout_sweeps = USUAL_HOLDOUT_SWEEPS if scoring.is_sequential else replicates
    placebo_sweeps = USUAL_PLACEBO_SWEEPS if scoring.is_sequential else replicates
    reserved = 2 * holdout_sweeps * len(split.holdout) + FLOOR_RUNS * len(split.floors)
    if scoring.is_sequential and scoring.guards_each_entry:
        reserved += len(split.train)
    if scoring.overfitting.random_baseline_every_n:
        reserved += 2 * placebo_sweeps * len(split.train)
    if gain_runs <= MOST_FOR_GAIN * runs:
        reserved += gain_runs
    if not scoring.minimize:
        return Allowance(runs, reserved)
    # The saving takes a sweep, and the test of quality begins with a cautious one.
    least = 2 * (fewest_pairs(scoring.quality_tolerance) + 2 * len(split.train))
    return Allowance(runs, reserved, max(least, round(QUALITY_SHARE * runs)))


def play_round(config: RoundConfig, evaluator: Evaluator, source: ChallengerSource) -> RoundOutcome:
    """Play a round, and return its verdicts. The same config, runs and challengers repeat them.

    Raises `Unmeasurable`.
    """
    champion = config.champion
    contest = Field(
        evaluator,
        source,
        config.scorer,
        champion=champion,
        entries=config.split.train,
        allowance=config.allowance,
    )
    # Proposers learn from these runs, and a champion that cannot run is found before any proposal.
    first_runs = _first_sweep(contest, champion)
    contest.score(champion, first_runs)
    opening = contest.scores[champion]
    if what := config.scorer.scoring.minimize:
        require_measurable(what, ((entry, runs[0]) for entry, runs in first_runs.items()))
        _rank_by_spending(config, contest, first_runs)
    standings = _play_structure(config, contest)
    order = standings.order
    criterion = _choose_gate(config, first_runs, most_sweeps=standings.final_sweeps)
    # Runs that chose a challenger must never test it.
    may_use_cache = all(key.generation == champion for key in contest.asked)

    placebo = None
    every = config.scorer.scoring.overfitting.random_baseline_every_n
    if every and (config.index + 1) % every == 0 and contest.challengers:
        duel = Duel(evaluator, config.scorer, champion, source.placebo())
        placebo = PromotionTest(
            duel, config.split, criterion, name=PLACEBO_DUEL, may_use_cache=may_use_cache
        ).on_train()
        if placebo.objection is None:
            placebo = placebo.then(Rule("placebo", False, _PLACEBO_WON))

    finalist = order[0] if order and order[0] not in contest.ungraded else None
    final = None
    verdicts = {}
    if finalist:
        duel = Duel(
            evaluator,
            config.scorer,
            champion,
            finalist,
            complexity=source.complexity(finalist),
            seconds=standings.final_seconds,
        )
        final, verdict = _play_final(duel, config, criterion, may_use_cache=may_use_cache)
        if verdict.objection is None:
            verdict = verdict.then(*source.integrity_rules(final.train, verdict))
        verdicts[finalist] = verdict
    admissions = source.admission_rules()
    for name in dict.fromkeys([*contest.challengers, *admissions]):
        verdict = verdicts.get(name) or _eliminated(name, contest, finalist)
        verdicts[name] = replace(verdict, rules=(*admissions.get(name, ()), *verdict.rules))
    return RoundOutcome(
        field=contest,
        opening=opening,
        standings=[*order, *(name for name in contest.challengers if name not in order)],
        finalist=finalist,
        final=final,
        verdicts=verdicts,
        placebo=placebo,
    )


def _first_sweep(contest: Field, generation: str) -> Losses:
    return contest.losses([generation], [(entry, 0) for entry in contest.entries])[generation]


def _rank_by_spending(config: RoundConfig, contest: Field, first_runs: Losses) -> None:
    """Make the structure look for a saving. The baseline runs only if something is ranked."""

    @functools.cache
    def ranking() -> RelativeSpending:
        return RelativeSpending(config.scorer, first_runs, _first_sweep(contest, config.baseline))

    contest.rank_by = lambda losses: ranking()(losses)


def _play_structure(config: RoundConfig, contest: Field) -> Standings:
    """Let the structure rank its challengers, and check what it returns."""
    decided = config.structure().play(contest)
    standings = decided if isinstance(decided, Standings) else Standings(decided)
    order = list(dict.fromkeys(standings.order))
    if stray := [name for name in order if name not in contest.challengers]:
        raise ValueError(f"the structure ranked {stray[0]!r}, which it did not fork")
    return replace(standings, order=order)


def _play_final(
    duel: Duel, config: RoundConfig, criterion: MarginGate, *, may_use_cache: bool
) -> tuple[PromotionTest, Verdict]:
    """Decide the final. If a promotion rests on runs that no longer repeat, play it once more."""
    for name in (FINAL, REPEATED_FINAL):
        final: PromotionTest
        if isinstance(criterion, SavingGate):
            final = SavingFinal(duel, config.split, criterion, name=name)
        else:
            is_cached = may_use_cache and name == FINAL
            final = PromotionTest(duel, config.split, criterion, name=name, may_use_cache=is_cached)
        verdict = final.decide(config.holdout_queries)
        if name == REPEATED_FINAL:
            note = "both sides ran again, since earlier runs gave other results when repeated"
            verdict = replace(verdict, evidence=f"{verdict.evidence}; {note}")
        if verdict.objection or final.stands_on_fresh_runs():
            return final, verdict
        duel.evaluator.drop_stored()
    reason = "unfinished duel: the champion's runs changed each time that they were checked"
    return final, verdict.then(Rule("recheck", None, reason))


def _eliminated(name: str, contest: Field, finalist: str | None) -> Verdict:
    """Return the verdict on a challenger that did not reach the final."""
    if error := contest.ungraded.get(name):
        return Verdict((unfinished_rule(error),))
    lost = [m.stage for m in contest.matches if name in m.scalars and name not in m.winners]
    where = f"lost at {lost[-1]}" if lost else "was not put forward"
    rival = f"; {finalist} met the champion" if finalist else ""
    rule = Rule("tournament", False, f"not the finalist: {where}{rival}")
    return Verdict((rule,), challenger=contest.scores.get(name))


def _choose_gate(config: RoundConfig, opening: Losses, *, most_sweeps: int | None) -> MarginGate:
    """Return the gate that the scoring asks for. `most_sweeps` limits one that can stop early."""
    scoring = config.scorer.scoring
    if scoring.minimize:
        # A deferral would waste a long test. One that a cap cuts off can be resumed.
        sweeps = scoring.sequential_gate.max_sweeps
        return SavingGate(
            scoring,
            config.seed,
            config.statistics,
            sweeps,
            baseline=config.baseline,
            opening=opening,
        )
    params = scoring.tournament.resolved
    kind: type[MarginGate]
    if scoring.is_sequential:
        kind = SampleGate if scoring.is_sample else SequentialGate
        sweeps = scoring.sequential_gate.max_sweeps
    elif params.promote_confidence_threshold is not None:
        kind = RatingsGate
        sweeps = params.promote_confidence_replicates
    else:
        kind = MarginGate
        sweeps = params.replicates
    if most_sweeps and not scoring.by_margin_alone:
        sweeps = min(sweeps, most_sweeps)
    return kind(scoring, config.seed, config.statistics, sweeps, noise_floor=config.noise_floor)
