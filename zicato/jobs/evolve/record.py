"""Writing down a round's decisions. Every step can be repeated, until the last one closes it."""

from __future__ import annotations

from collections.abc import Mapping

from zicato.jobs.evolve.hypotheses import check_hypothesis
from zicato.scoring.scalar import Score
from zicato.tournament.channels import leading_channel
from zicato.tournament.round import RoundOutcome
from zicato.tournament.verdict import Rule, Verdict
from zicato.workspace.epoch import Epoch
from zicato.workspace.journal import journal_section
from zicato.workspace.records import PLACEBO_CROWNED, Challenger, Experiment, Outcome, Round, Scores
from zicato.workspace.store import Workspace


def settle(
    workspace: Workspace,
    epoch: Epoch,
    record: Round,
    played: RoundOutcome,
    admissions: Mapping[str, list[Rule]],
) -> None:
    field, config, champion = played.field, epoch.config, record.champion_before
    record.matches = field.matches
    ranks = {name: rank for rank, name in enumerate(played.standings, 1)}
    record.challengers.sort(key=lambda challenger: ranks.get(challenger.id, len(ranks) + 1))
    experiments = []
    for challenger in record.challengers:
        if error := field.ungraded.get(challenger.id):
            verdict = Verdict([Rule("complete", None, f"unfinished duel: {error}")])
        elif challenger.id == played.finalist and played.verdict:
            verdict = played.verdict
        else:
            rules = [_not_finalist(challenger.id, played)]
            verdict = Verdict(rules, challenger=field.scores.get(challenger.id))
        verdict.rules[:0] = admissions.get(challenger.id, [])
        experiments.append(_decide(epoch, record, challenger, verdict, ranks.get(challenger.id)))
        if challenger.decision == "promoted":
            record.champion_after = challenger.id
    if record.placebo and played.placebo:
        verdict = played.placebo[1]
        if verdict.objection is None:
            verdict.rules.append(Rule("placebo", False, PLACEBO_CROWNED))
        experiments.append(_decide(epoch, record, record.placebo, verdict, None))
    if epoch.scores(champion) is None and played.opening.entries:
        epoch.save_scores(champion, Scores(train=played.opening))

    epoch.save_round(record)
    epoch.add_to_journal(journal_section(record, experiments))
    config.champion, config.rounds = record.champion_after, record.round_index + 1
    config.generations += len(experiments)
    config.vetoed += [digest for slot in record.slots for digest in slot.vetoed]
    config.holdout_queries += bool(played.crowning and played.crowning.queried_holdout)
    workspace.index(epoch, experiments)
    epoch.save()


def _not_finalist(name: str, played: RoundOutcome) -> Rule:
    lost = [m.stage for m in played.field.matches if name in m.scalars and name not in m.winners]
    where = f"lost at {lost[-1]}" if lost else "was not put forward"
    rival = f"; {played.finalist} met the champion" if played.finalist else ""
    return Rule("tournament", False, f"not the finalist: {where}{rival}")


def _scalar(score: Score | None) -> float | None:
    return score.scalar if score else None


def _pass_rate(score: Score | None) -> float | None:
    return score.mean_score if score and score.entry_scores else None


def _decide(
    epoch: Epoch, record: Round, challenger: Challenger, verdict: Verdict, rank: int | None
) -> Experiment:
    before, after = verdict.champion, verdict.challenger
    challenger.decision, challenger.reason = verdict.decision, verdict.reason
    challenger.evidence, challenger.decided_by = verdict.evidence, verdict.decided_by
    challenger.scalar, challenger.champion_scalar = _scalar(after), _scalar(before)
    challenger.pass_rate, challenger.champion_pass_rate = _pass_rate(after), _pass_rate(before)
    leading = before and after and leading_channel(before, after, epoch.scoring.promote_margin)
    challenger.leading_channel = leading.name if leading else ""
    sides = (before, after, verdict.holdout_champion, verdict.holdout_challenger)
    challenger.fallbacks = sorted({note for side in sides if side for note in side.fallbacks})

    experiment = epoch.experiment(challenger.id)
    outcome = experiment.outcome = Outcome(
        tournament_decision=verdict.decision,
        reason=verdict.reason,
        evidence=verdict.evidence,
        champion=record.champion_before,
        scalar=challenger.scalar,
        champion_scalar=challenger.champion_scalar,
        scalar_score_delta=after.scalar - before.scalar if before and after else None,
        holdout_scalar=_scalar(verdict.holdout_challenger),
        holdout_champion_scalar=_scalar(verdict.holdout_champion),
        rules=verdict.rules,
        structure=epoch.scoring.tournament.structure,
        final_rank=rank,
        match_record=[match for match in record.matches if challenger.id in match.scalars],
        champion_eval_mode=record.champion_eval_mode,
    )
    if experiment.hypothesis and before and after:
        check_hypothesis(outcome, experiment.hypothesis, before, after)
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
