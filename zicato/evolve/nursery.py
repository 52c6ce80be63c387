"""The real `Nursery`: it turns proposals into stored generations, or replays an open round's."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from zicato.errors import InfrastructureError
from zicato.evolve.bench import Bench
from zicato.evolve.checkup import Checked
from zicato.evolve.entrants import Entrant
from zicato.evolve.events import Listener
from zicato.evolve.integrity import containment_problem
from zicato.evolve.launcher import Launcher
from zicato.evolve.memory import recall
from zicato.evolve.suite import suite_rule
from zicato.hashing import derive_seed
from zicato.mutation.diff import changed_lines
from zicato.mutation.patches import apply_patches
from zicato.mutation.pools import Pool
from zicato.mutation.proposal import Hypothesis, Patch, Refused, parse_proposal
from zicato.mutation.snapshot import Snapshot
from zicato.proposing.custom import CustomProposer
from zicato.proposing.feedback import build_feedback
from zicato.proposing.request import Exhausted, ProposalRequest, Proposer
from zicato.proposing.search import SearchProposer
from zicato.redaction import Redactor
from zicato.report.text import Line
from zicato.running.host import Host
from zicato.scoring.scalar import Scorer
from zicato.text import one_line, shorten
from zicato.tournament import gate
from zicato.tournament.verdict import Rule
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import Challenger, Experiment, Kin, Round, Slot

ATTEMPTS = 3


def _unargued(idea: str) -> Hypothesis:
    return Hypothesis(core_idea=idea, modulating=[], why="", expected_pass_rate_delta="")


_PLACEBO = _unargued("placebo: the champion, unchanged")


class Nursery:
    def __init__(
        self,
        checked: Checked,
        epoch: Epoch,
        known: Sequence[Kin],
        pools: Mapping[str, Pool],
        scorer: Scorer,
        host: Host,
        launcher: Launcher,
        listener: Listener,
    ) -> None:
        self._surface, self._contract = checked.surface, checked.live.contract
        self._epoch, self._scorer, self._host = epoch, scorer, host
        self._launcher, self._listener = launcher, listener
        self._redact = Redactor(os.environ, host.project.root)
        self._tried = {kin.snapshot: kin.id for kin in reversed(known[: epoch.config.generations])}
        self.snapshot: Callable[[str], Snapshot] = functools.lru_cache(256)(epoch.snapshot)
        spec, usage = host.project.settings.proposer, launcher.ledger.spending.usage["proposer"]
        self.proposer: Proposer = (
            SearchProposer(pools, self._is_new)
            if spec in ("auto", "search")
            else CustomProposer(spec, host, usage)
        )
        self._suite_doubted = False
        self.exhausted = ""
        self.entrants: Sequence[Entrant] = ()
        self.earlier: Sequence[Epoch] = ()

    def begin(self, record: Round, bench: Bench) -> None:
        self._round, self._bench, self._next_slot, self._fork = record, bench, 0, -1
        self.admissions: dict[str, list[Rule]] = {}
        """The rules that each challenger met, or failed, before any run."""
        self._complexities = {record.champion_before: 0}

    def fork(self, parent: str, count: int) -> list[str]:
        born, self._fork = [], self._fork + 1
        for _ in range(count):
            if self._next_slot == len(self._round.slots) and not self._fill_slot(parent):
                break
            slot = self._round.slots[self._next_slot]
            if slot.fork > self._fork:  # the proposer ran dry here, before an interruption
                break
            self._next_slot += 1
            if slot.generation and self._admit(slot.generation):
                born.append(slot.generation)
        return born

    def placebo(self) -> str:
        record = self._round
        if record.placebo is None:
            name = self._store(
                record.champion_before, self.snapshot(record.champion_before), _PLACEBO
            )
            record.placebo = Challenger(id=name, decision="pending", idea=_PLACEBO.core_idea)
            self._epoch.save_round(record)
        return record.placebo.id

    def complexity(self, generation: str) -> int:
        if generation not in self._complexities:
            champion, patches, name = self._round.champion_before, 0, generation
            while name != champion:
                experiment = self._epoch.experiment(name)
                patches += len(experiment.patches)
                name = experiment.parent_generation_id or champion
            lines = changed_lines(self.snapshot(champion), self.snapshot(generation))
            self._complexities[generation] = lines + patches
        return self._complexities[generation]

    def containment(self, generation: str) -> Rule:
        view = self._host.view_folder(self.snapshot(generation).digest)
        problem = containment_problem(self._epoch, generation, self._surface, view)
        blocks = self._scorer.scoring.block_on_containment_violation
        if problem and not blocks:
            self._listener(Line(f"{generation}: containment violation: {problem}", "warning"))
        reason = f"containment_violation: {problem}"
        return gate.rule("containment", not (problem and blocks), reason, problem=problem)

    def _admit(self, generation: str) -> bool:
        experiment, scoring = self._epoch.experiment(generation), self._scorer.scoring
        self._tried.setdefault(experiment.snapshot, generation)
        assert experiment.hypothesis is not None
        idea = one_line(experiment.hypothesis.core_idea, 120)
        self._listener(Line(f"{generation} from {experiment.parent_generation_id}: {idea}"))
        rules = self.admissions[generation] = []
        if not (containment := self.containment(generation)).passed:
            rules.append(containment)
        elif scoring.regression_gate_enabled:
            rules.append(suite_rule(self._host, self.snapshot(generation), scoring))
            if not rules[-1].passed:
                self._doubt_the_suite()
        if scoring.diff_complexity_ceiling:
            rules.append(gate.complexity_rule(self.complexity(generation), scoring))
        return all(rule.passed for rule in rules)

    def _doubt_the_suite(self) -> None:
        if not self._suite_doubted:
            self._suite_doubted, champion = True, self._round.champion_before
            rule = suite_rule(self._host, self.snapshot(champion), self._scorer.scoring)
            if not rule.passed:
                output = rule.numbers["output"][-1000:].strip()
                self._listener(
                    Line(f"The champion fails the suite too, so check it:\n{output}", "warning")
                )

    def _fill_slot(self, parent: str) -> bool:
        slot, self._parent = Slot(parent=parent, fork=self._fork), parent
        waiting = (e for e in self.entrants if e.snapshot.digest not in self._tried)
        if entrant := next(waiting, None):
            hypothesis = _unargued(entrant.idea)
            slot.generation = self._store(parent, entrant.snapshot, hypothesis, entered=True)
        while slot.generation is None and len(slot.refusals) < ATTEMPTS:
            self._launcher.rest()
            if cap := self._launcher.ledger.in_the_way(1):  # a proposal that cannot run is wasted
                raise cap
            try:
                proposal = parse_proposal(self.proposer.propose(self._request(slot)))
                slot.generation = self._store(
                    parent, self._child(proposal.patches), proposal.hypothesis, proposal.patches
                )
            except Refused as refusal:
                slot.refusals.append(self._redact(shorten(str(refusal), 4000)))
            except Exhausted as end:
                self.exhausted = str(end)
                return False
            except InfrastructureError as outage:
                self._launcher.wait_out(self._redact(str(outage)), outage.retry, outage.retry_after)
        if slot.generation is None:
            self._listener(
                Line(f"slot {len(self._round.slots)} is skipped: {slot.refusals[-1]}", "warning")
            )
        self._round.slots.append(slot)
        self._epoch.save_round(self._round)
        return True

    def _child(self, patches: Sequence[Patch]) -> Snapshot:
        if any(self._redact.holds_secret(patch.new_content or "") for patch in patches):
            raise Refused("the patch holds a key, and no key may be stored.")
        child = apply_patches(self.snapshot(self._parent), patches, self._surface)
        if twin := self._tried.get(child.digest):
            raise Refused(f"this is the same candidate as {twin}. Try something else.")
        return child

    def _is_new(self, patches: list[dict[str, Any]]) -> bool:
        try:
            self._child([Patch.model_validate(patch) for patch in patches])
        except Refused:
            return False
        return True

    def _store(
        self,
        parent: str,
        snapshot: Snapshot,
        hypothesis: Hypothesis,
        patches: Sequence[Patch] = (),
        entered: bool = False,
    ) -> str:
        record, placebo = self._round, hypothesis is _PLACEBO
        name = f"v{self._epoch.config.generations + len(record.challengers) + bool(record.placebo)}"
        hypothesis = Hypothesis.model_validate(self._redact(hypothesis.model_dump()))
        experiment = Experiment(
            generation_id=name,
            parent_generation_id=parent,
            round_index=record.round_index,
            snapshot=snapshot.digest,
            placebo=placebo,
            entered=entered,
            hypothesis=hypothesis,
            patches=[
                p.model_copy(update={"rationale": self._redact(p.rationale)}) for p in patches
            ],
        )
        self._epoch.add_generation(experiment, snapshot)
        if not placebo:
            idea = one_line(hypothesis.core_idea)
            record.challengers.append(Challenger(id=name, decision="pending", idea=idea))
        return name

    def _request(self, slot: Slot) -> ProposalRequest:
        config, record = self._epoch.config, self._round
        allowed = not self._scorer.scoring.overfitting.restrict_proposer_visibility
        if allowed and not self.proposer.sees_everything and not config.train_text_shown:
            config.train_text_shown = True
            self._epoch.save()
        units = self._bench.selection_runs.get(slot.parent, {}).values()
        runs = [run for unit in units if (run := self._epoch.runs.read(unit))]
        text = allowed or self.proposer.sees_everything
        return ProposalRequest(
            points=self._surface.open_points(self.snapshot(slot.parent)),
            brief=self._contract.texts.brief,
            round_index=record.round_index,
            slot=len(record.slots),
            feedback=build_feedback(runs, self._contract.board, self._scorer, text),
            memory=recall([self._epoch, *self.earlier]),
            error=slot.refusals[-1] if slot.refusals else None,
            seed=derive_seed(record.seed, len(record.slots), len(slot.refusals)),
        )
