"""Applies the rules about a challenger's files: before its first run, and before its promotion."""

from __future__ import annotations

from collections.abc import Callable

from zicato.engine.events import Notice, NoticeCode
from zicato.engine.job import Execution
from zicato.jobs.evolve.checks.integrity import containment_problem, contradiction
from zicato.jobs.evolve.checks.suite import suite_rule
from zicato.jobs.evolve.project_checks import CheckedProject
from zicato.source.snapshot import Snapshot
from zicato.tournament import gate
from zicato.tournament.paired.pairs import Pairs
from zicato.tournament.verdict import Rule, Verdict
from zicato.workspace.epoch import Epoch

_OUTPUT_SHOWN = 1_000
"""The characters from the end of a failing suite's output, where pytest prints its summary."""


class Admission:
    """Checks the challengers of one invocation."""

    def __init__(
        self,
        epoch: Epoch,
        snapshot: Callable[[str], Snapshot],
        checked: CheckedProject,
        execution: Execution,
    ) -> None:
        self._epoch = epoch
        self._snapshot = snapshot
        self._surface = checked.surface
        self._scoring = checked.live.contract.scoring
        self._pool = execution.runner.pool
        self._listener = execution.listener
        self._has_tested_champion = False

    def before_first_run(self, generation: str, complexity: Callable[[str], int]) -> list[Rule]:
        """Return the rules for containment, the project's own tests, and the size of the change."""
        scoring = self._scoring
        rules = []
        if not (containment := self._containment(generation)).passed:
            rules.append(containment)
        elif scoring.regression_gate_enabled:
            rules.append(suite_rule(self._pool, self._snapshot(generation), scoring))
            if not rules[-1].passed:
                self._warn_if_champion_fails_too()
        if scoring.diff_complexity_ceiling:
            rules.append(gate.complexity_rule(complexity(generation), scoring))
        return rules

    def before_promotion(self, train: Pairs, verdict: Verdict) -> list[Rule]:
        """Return the rules that the stored source and the stored runs are those that won."""
        finalist = train.duel.challenger
        problem = contradiction(self._epoch, train, verdict)
        blocks = self._scoring.block_on_gate_contradiction
        if problem and not blocks:
            text = f"{finalist}: gate contradiction: {problem}"
            self._listener(Notice(NoticeCode.INTEGRITY, text))
        reason = f"gate_contradiction: {problem}"
        return [
            self._containment(finalist),
            gate.rule("contradiction", not (problem and blocks), reason, problem=problem),
        ]

    def _containment(self, generation: str) -> Rule:
        """Return the rule that a challenger may differ from its parent only in patched points."""
        problem = containment_problem(self._epoch, generation, self._surface)
        digest = self._snapshot(generation).digest
        if not problem and (path := self._pool.checkouts.rewritten(digest)):
            problem = f"a run rewrote {path}"
        blocks = self._scoring.block_on_containment_violation
        if problem and not blocks:
            text = f"{generation}: containment violation: {problem}"
            self._listener(Notice(NoticeCode.INTEGRITY, text))
        reason = f"containment_violation: {problem}"
        return gate.rule("containment", not (problem and blocks), reason, problem=problem)

    def _warn_if_champion_fails_too(self) -> None:
        """Run the suite on the champion, once, since a broken suite would reject everything."""
        if self._has_tested_champion:
            return
        self._has_tested_champion = True
        rule = suite_rule(self._pool, self._snapshot(self._epoch.config.champion), self._scoring)
        if not rule.passed:
            output = rule.numbers["output"][-_OUTPUT_SHOWN:].strip()
            text = f"The champion fails the suite too, so check it:\n{output}"
            self._listener(Notice(NoticeCode.CHAMPION_FAILS_SUITE, text))
