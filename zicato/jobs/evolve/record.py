"""Writes a round to the workspace: its challengers as they come, and then its verdicts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from zicato._util.text import one_line
from zicato.jobs.evolve.hypotheses import check_hypothesis, unexplained
from zicato.mutation.proposal import Hypothesis, Patch
from zicato.scoring.scalar import Score
from zicato.source.snapshot import Snapshot
from zicato.tournament.channels import leading_channel
from zicato.tournament.minimize.saving import saving_in
from zicato.tournament.replicates import Draw
from zicato.tournament.round import RoundConfig, RoundOutcome
from zicato.tournament.verdict import Verdict
from zicato.workspace.epoch import Epoch
from zicato.workspace.journal import journal_section
from zicato.workspace.records import (
    Challenger,
    Experiment,
    Outcome,
    Round,
    Scores,
    Slot,
    SlotSamples,
)
from zicato.workspace.store import Workspace


class RoundRecorder:
    """The only code that changes a `Round`. It goes on with the stored one, if there is one.

    Every step can be repeated after a crash, until the last one of `close` saves the epoch.
    """

    def __init__(
        self, workspace: Workspace, epoch: Epoch, config: RoundConfig, *, fast: bool
    ) -> None:
        self._workspace = workspace
        self._epoch = epoch
        stored = epoch.round(config.index)
        self.is_resumed = stored is not None
        self.record = stored or Round(
            round_index=config.index,
            champion_before=config.champion,
            champion_after=config.champion,
            champion_eval_mode="fast" if fast else "full",
            seed=config.seed,
            allowance=config.allowance,
        )

    def add_challenger(
        self,
        parent: str,
        snapshot: Snapshot,
        hypothesis: Hypothesis,
        *,
        patches: Sequence[Patch] = (),
        samples: SlotSamples | None = None,
        entered: bool = False,
        recombines: Sequence[str] = (),
    ) -> str:
        """Store a new generation as a pending challenger, and return its name."""
        experiment = self._next_experiment(parent, snapshot, hypothesis)
        experiment.patches = list(patches)
        experiment.entered = entered
        experiment.recombines = list(recombines)
        kept = samples if samples and samples.is_worth_storing else None
        self._epoch.add_generation(experiment, snapshot, samples=kept)
        name = experiment.generation_id
        idea = one_line(hypothesis.core_idea)
        self.record.challengers.append(Challenger(id=name, decision="pending", idea=idea))
        return name

    def add_slot(self, slot: Slot) -> None:
        """Store a slot, which a resumed round will then not ask the proposer to fill again."""
        record = self.record
        record.slots.append(slot)
        self._epoch.save_round(record)
        if slot.generation:  # the generation's folder has the samples now
            self._epoch.drop_slot_samples(record.round_index, len(record.slots) - 1)

    def add_placebo(self, champion: Snapshot) -> str:
        """Store a copy of the champion, unless the round has one, and return its name."""
        record = self.record
        if record.placebo is None:
            idea = "placebo: the champion, unchanged"
            experiment = self._next_experiment(record.champion_before, champion, unexplained(idea))
            experiment.placebo = True
            self._epoch.add_generation(experiment, champion)
            record.placebo = Challenger(id=experiment.generation_id, decision="pending", idea=idea)
            self._epoch.save_round(record)
        return record.placebo.id

    def save_open(self, *, champion_ran: bool) -> None:
        """Store the round as it stands, with its challengers still pending."""
        record = self.record
        epoch = self._epoch
        if champion_ran and record.champion_eval_mode == "fast":
            record.champion_eval_mode = "fast-degraded"
        if record.slots:
            epoch.save_round(record)
            self._workspace.update_lineage(
                epoch, [epoch.experiment(c.id) for c in record.challengers]
            )

    def close(self, outcome: RoundOutcome, replicates: Mapping[str, Draw]) -> None:
        """Store the verdicts, the scores and the journal, and move the epoch on."""
        record = self.record
        epoch = self._epoch
        record.replicates = dict(replicates)
        record.matches = outcome.field.matches
        ranks = {name: rank for rank, name in enumerate(outcome.standings, 1)}
        record.challengers.sort(key=lambda challenger: ranks.get(challenger.id, len(ranks) + 1))
        experiments = []
        for challenger in record.challengers:
            verdict = outcome.verdicts[challenger.id]
            experiments.append(self._store_verdict(challenger, verdict, ranks.get(challenger.id)))
            if verdict.decision == "promoted":
                record.champion_after = challenger.id
        if record.placebo and outcome.placebo:
            experiments.append(self._store_verdict(record.placebo, outcome.placebo, None))
        if epoch.scores(record.champion_before) is None and outcome.opening.entries:
            epoch.save_scores(record.champion_before, Scores(train=outcome.opening))
        epoch.save_round(record)
        epoch.add_to_journal(journal_section(record, experiments))
        config = epoch.config
        config.champion = record.champion_after
        config.rounds = record.round_index + 1
        config.generations += len(experiments)
        config.vetoed += [digest for slot in record.slots for digest in slot.vetoed]
        config.holdout_queries += outcome.queried_holdout
        self._workspace.update_lineage(epoch, experiments)
        epoch.save()

    def _next_experiment(
        self, parent: str, snapshot: Snapshot, hypothesis: Hypothesis
    ) -> Experiment:
        """Return the experiment of a new generation, under the next free name."""
        record = self.record
        number = self._epoch.config.generations + len(record.challengers) + bool(record.placebo)
        return Experiment(
            generation_id=f"v{number}",
            parent_generation_id=parent,
            round_index=record.round_index,
            snapshot=snapshot.digest,
            hypothesis=hypothesis,
        )

    def _store_verdict(
        self, challenger: Challenger, verdict: Verdict, rank: int | None
    ) -> Experiment:
        """Put a verdict into the round, and store it in the generation's folder."""
        record = self.record
        epoch = self._epoch
        before = verdict.champion
        after = verdict.challenger
        _summarize(challenger, verdict, epoch.scoring.promote_margin)
        experiment = epoch.experiment(challenger.id)
        experiment.outcome = Outcome(
            tournament_decision=verdict.decision,
            reason=verdict.reason,
            evidence=verdict.evidence,
            champion=record.champion_before,
            scalar=challenger.scalar,
            champion_scalar=challenger.champion_scalar,
            scalar_score_delta=after.scalar - before.scalar if before and after else None,
            holdout_scalar=_scalar(verdict.holdout_challenger),
            holdout_champion_scalar=_scalar(verdict.holdout_champion),
            rules=list(verdict.rules),
            structure=epoch.scoring.tournament.structure,
            final_rank=rank,
            match_record=[match for match in record.matches if challenger.id in match.scalars],
            champion_eval_mode=record.champion_eval_mode,
        )
        if experiment.hypothesis and before and after:
            check_hypothesis(experiment.outcome, experiment.hypothesis, before, after)
        if after:
            scores = Scores(
                train=after,
                champion=before,
                holdout=verdict.holdout_challenger,
                holdout_champion=verdict.holdout_champion,
            )
            epoch.save_scores(challenger.id, scores)
        epoch.save_experiment(experiment)
        return experiment


def _summarize(challenger: Challenger, verdict: Verdict, margin: float) -> None:
    """Copy into a round's entry for a challenger what the tables of results need."""
    before = verdict.champion
    after = verdict.challenger
    challenger.decision = verdict.decision
    challenger.reason = verdict.reason
    challenger.code = verdict.code
    challenger.evidence = verdict.evidence
    challenger.decided_by = verdict.decided_by
    challenger.saving = saving_in(verdict.rules)
    challenger.scalar = _scalar(after)
    challenger.champion_scalar = _scalar(before)
    challenger.pass_rate = _pass_rate(after)
    challenger.champion_pass_rate = _pass_rate(before)
    leading = before and after and leading_channel(before, after, margin)
    challenger.leading_channel = leading.name if leading else ""
    sides = (before, after, verdict.holdout_champion, verdict.holdout_challenger)
    challenger.fallbacks = sorted({note for side in sides if side for note in side.fallbacks})


def _scalar(score: Score | None) -> float | None:
    return score.scalar if score else None


def _pass_rate(score: Score | None) -> float | None:
    return score.mean_score if score and score.entry_scores else None
