"""The rules that a challenger must meet before any run is spent on it."""

from __future__ import annotations

from collections.abc import Callable

from zicato.contract.scoring import Scoring
from zicato.engine.events import Listener
from zicato.jobs.evolve.checks.integrity import containment_problem
from zicato.jobs.evolve.checks.suite import suite_rule
from zicato.mutation.surface import Surface
from zicato.report.terminal.text import Line
from zicato.running.server_pool import ServerPool
from zicato.source.snapshot import Snapshot
from zicato.tournament import gate
from zicato.tournament.verdict import Rule
from zicato.workspace.epoch import Epoch


class Admission:
    def __init__(
        self,
        epoch: Epoch,
        snapshot: Callable[[str], Snapshot],
        surface: Surface,
        scoring: Scoring,
        pool: ServerPool,
        listener: Listener,
    ) -> None:
        self._epoch, self._snapshot, self._surface = epoch, snapshot, surface
        self._scoring, self._pool, self._listener = scoring, pool, listener
        self._suite_doubted = False

    def rules(self, generation: str, complexity: Callable[[str], int]) -> list[Rule]:
        rules, scoring = [], self._scoring
        if not (containment := self.containment(generation)).passed:
            rules.append(containment)
        elif scoring.regression_gate_enabled:
            rules.append(suite_rule(self._pool, self._snapshot(generation), scoring))
            if not rules[-1].passed:
                self._doubt_the_suite()
        if scoring.diff_complexity_ceiling:
            rules.append(gate.complexity_rule(complexity(generation), scoring))
        return rules

    def containment(self, generation: str) -> Rule:
        problem = containment_problem(self._epoch, generation, self._surface)
        if not problem and (
            path := self._pool.checkouts.rewritten(self._snapshot(generation).digest)
        ):
            problem = f"a run rewrote {path}"
        blocks = self._scoring.block_on_containment_violation
        if problem and not blocks:
            self._listener(Line(f"{generation}: containment violation: {problem}", "warning"))
        reason = f"containment_violation: {problem}"
        return gate.rule("containment", not (problem and blocks), reason, problem=problem)

    def _doubt_the_suite(self) -> None:
        if self._suite_doubted:
            return
        self._suite_doubted = True
        rule = suite_rule(self._pool, self._snapshot(self._epoch.config.champion), self._scoring)
        if not rule.passed:
            output = rule.numbers["output"][-1000:].strip()
            warning = f"The champion fails the suite too, so check it:\n{output}"
            self._listener(Line(warning, "warning"))
