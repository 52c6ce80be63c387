"""The one duel that can promote: a finalist against the champion, through the whole gate."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from zicato._util.text import name_some
from zicato.scoring.scalar import Score
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament import gate, holdout
from zicato.tournament.evaluator import RunKey
from zicato.tournament.paired.pairs import Duel, Pairs, Unfinished, Unreliable
from zicato.tournament.promotion.gates import MarginGate
from zicato.tournament.promotion.recheck import still_holds
from zicato.tournament.verdict import Rule, Verdict

FLOOR_RUNS = 10


@dataclass(frozen=True)
class BoardSplit:
    train: Sequence[str]
    holdout: Sequence[str] = ()
    floors: Mapping[str, float] = field(default_factory=dict)
    """Each entry's `min_pass_rate`."""


class PromotionTest:
    """`cached` lets a margin gate use selection's runs, if they did not choose this challenger."""

    def __init__(
        self, duel: Duel, split: BoardSplit, reading: MarginGate, cached: bool, name: str
    ) -> None:
        self._duel, self._slices, self._reading = duel, split, reading
        purpose, evidence = reading.purpose(cached), reading.is_sequential
        self.train = Pairs(duel, split.train, purpose, f"{name}/train", evidence)
        self._holdout = Pairs(duel, split.holdout, purpose, f"{name}/holdout", evidence)
        self.queried_holdout = False

    def on_train(self) -> Verdict:
        try:
            return self._reading.judge(self.train)
        except Unreliable as gap:
            return Verdict([_unfinished(gap)], "no verdict, since many runs failed", *gap.scores)
        except Unfinished as gap:
            return Verdict([_unfinished(gap)], "no verdict, since runs are missing")

    def decide(self, holdout_queries: int) -> Verdict:
        verdict, scoring = self.on_train(), self._duel.scorer.scoring
        if verdict.objection:
            return verdict
        assert verdict.champion is not None
        assert verdict.challenger is not None
        gain = verdict.champion.scalar - verdict.challenger.scalar + verdict.discount
        steps: list[Callable[[], Rule]] = []
        if self._slices.holdout and scoring.overfitting.ladder.enabled:
            steps.append(lambda: holdout.ladder_rule(gain, scoring, holdout_queries))
        if self._slices.floors:
            steps.append(lambda: floor_rule(self._duel, self._slices.floors))
        if self._slices.holdout:
            steps.append(lambda: self._confirm(verdict))
        for step in steps:
            try:
                verdict.rules.append(step())
            except Unfinished as gap:
                verdict.rules.append(_unfinished(gap))
            if verdict.objection:
                break
        return verdict

    def stands_on_fresh_runs(self) -> bool:
        """Return whether a promotion stands when the stored runs that decide it are made again."""
        scoring = self._duel.scorer.scoring

        def wins(parent: Score, child: Score) -> bool:
            return all(rule.passed for rule in gate.score_rules(parent, child, scoring))

        def holds(parent: Score, child: Score) -> bool:
            return bool(gate.holdout_rule(parent, child, scoring).passed)

        if not scoring.by_margin_alone:  # the other gates do not rest on single runs
            return True
        on_train, on_holdout = still_holds(self.train, wins), still_holds(self._holdout, holds)
        return on_train and on_holdout

    def _confirm(self, verdict: Verdict) -> Rule:
        rule = self._reading.confirm(self._holdout)
        self.queried_holdout = True
        verdict.holdout_champion, verdict.holdout_challenger = self._holdout.scores()
        return rule


def floor_rule(duel: Duel, floors: Mapping[str, float]) -> Rule:
    """On runs of its own: those that won the duel are the lucky ones."""
    numbers = [duel.evaluator.replicate("guard", f"floor/{index}") for index in range(FLOOR_RUNS)]
    units = [RunKey(duel.challenger, entry, number) for number in numbers for entry in floors]
    losses = duel.evaluator.run(units)
    if absent := [unit for unit in units if unit not in losses]:
        raise Unfinished(f"a floor could not be checked: {duel.evaluator.grading_error(absent[0])}")
    rates = {
        entry: sum(bool(losses[unit].passed) for unit in units if unit.entry == entry) / FLOOR_RUNS
        for entry in floors
    }
    below = [
        f"{entry} ({rates[entry]:.0%} of {FLOOR_RUNS} runs, floor {floor:.0%})"
        for entry, floor in floors.items()
        if rates[entry] < floor - FLOAT_TOLERANCE
    ]
    reason = f"min_pass_rate: {name_some(below, 3)}"
    return gate.rule("floors", not below, reason, pass_rates=rates, floors=dict(floors))


def _unfinished(gap: Unfinished) -> Rule:
    return Rule("complete", None, f"unfinished duel: {gap}")
