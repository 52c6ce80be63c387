"""The one duel that can promote: the finalist against the champion, under all the gate's rules."""

from __future__ import annotations

from dataclasses import replace

from zicato.scoring.scalar import Score
from zicato.tournament import gate, holdout
from zicato.tournament.holdout import BoardSplit
from zicato.tournament.paired.pairs import Duel, Pairs, Unfinished, Unreliable
from zicato.tournament.promotion.floors import floor_rule
from zicato.tournament.promotion.gates import MarginGate
from zicato.tournament.promotion.recheck import still_holds
from zicato.tournament.verdict import Rule, Verdict

FINAL = "final"
REPEATED_FINAL = "again"
PLACEBO_DUEL = "placebo"
"""The names of a round's duels. They are part of the stored replicate keys."""


class PromotionTest:
    """Tests a challenger against the champion, on the train entries and then on the holdout.

    With `may_use_cache`, a margin gate uses the champion's stored runs. That is allowed only if
    those runs did not help to choose this challenger.
    """

    def __init__(
        self,
        duel: Duel,
        split: BoardSplit,
        criterion: MarginGate,
        *,
        name: str,
        may_use_cache: bool,
    ) -> None:
        self._duel = duel
        self._split = split
        self._criterion = criterion
        purpose = criterion.purpose(may_use_cache=may_use_cache)
        sequential = criterion.is_sequential
        self.train = Pairs(duel, split.train, purpose, name, part="train", sequential=sequential)
        self._holdout = Pairs(
            duel, split.holdout, purpose, name, part="holdout", sequential=sequential
        )

    def on_train(self) -> Verdict:
        """Return the verdict of the rules for the train entries alone."""
        try:
            return self._criterion.train_verdict(self.train)
        except Unreliable as problem:
            champion, challenger = problem.scores
            return Verdict(
                (unfinished_rule(problem),),
                evidence="no verdict, since many runs failed",
                champion=champion,
                challenger=challenger,
            )
        except Unfinished as problem:
            evidence = "no verdict, since runs are missing"
            return Verdict((unfinished_rule(problem),), evidence=evidence)

    def decide(self, holdout_queries: int) -> Verdict:
        """Apply the rules in turn, and stop at the first that does not pass."""
        verdict = self.on_train()
        if verdict.objection:
            return verdict
        assert verdict.champion is not None
        assert verdict.challenger is not None
        scoring = self._duel.scorer.scoring
        split = self._split
        if split.holdout and scoring.overfitting.ladder.enabled:
            gain = verdict.champion.scalar - verdict.challenger.scalar + verdict.discount
            verdict = verdict.then(holdout.ladder_rule(gain, scoring, holdout_queries))
        try:
            if split.floors and not verdict.objection:
                verdict = verdict.then(floor_rule(self._duel, split.floors))
            if split.holdout and not verdict.objection:
                verdict = verdict.then(self._criterion.holdout_rule(self._holdout))
                champion, challenger = self._holdout.scores()
                verdict = replace(verdict, holdout_champion=champion, holdout_challenger=challenger)
        except Unfinished as problem:
            verdict = verdict.then(unfinished_rule(problem))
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
        on_train = still_holds(self.train, wins)
        on_holdout = still_holds(self._holdout, holds)
        return on_train and on_holdout


def unfinished_rule(cause: Unfinished | str) -> Rule:
    """Return the rule that defers a challenger because some of its runs have no usable score."""
    return Rule("complete", None, f"unfinished duel: {cause}")
