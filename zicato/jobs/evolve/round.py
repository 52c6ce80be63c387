"""One round of evolve, from its stored state to its stored verdicts."""

from __future__ import annotations

import logging

from zicato.engine.cache import RunCache
from zicato.engine.evaluator import CachingEvaluator
from zicato.engine.stops import StopCode, Stopped
from zicato.jobs.evolve import events
from zicato.jobs.evolve.challengers.factory import ChallengerFactory, ChallengerSetup
from zicato.jobs.evolve.plan import Plan
from zicato.jobs.evolve.record import RoundRecorder
from zicato.tournament.minimize.amounts import Unmeasurable
from zicato.tournament.round import RoundConfig, play_round
from zicato.workspace.records import Round

logger = logging.getLogger(__name__)


class EvolveRound:
    """Gives the deciding code real runs and real challengers, and stores what it decides.

    An interrupted round is resumed by playing it again. Its seed, slots and replicate numbers are
    stored, so it takes the same course, and every finished run comes from the cache.
    """

    def __init__(
        self,
        plan: Plan,
        config: RoundConfig,
        setup: ChallengerSetup,
        evaluator: CachingEvaluator,
        cache: RunCache,
    ) -> None:
        self._config = config
        self._spell = plan.options.spell
        self._evaluator = evaluator
        self._cache = cache
        self._epoch = setup.epoch
        self._listener = setup.listener
        self._recorder = RoundRecorder(plan.workspace, setup.epoch, config, fast=plan.options.fast)
        self._challengers = ChallengerFactory(setup, self._recorder, evaluator)

    @property
    def record(self) -> Round:
        return self._recorder.record

    def play(self) -> None:
        """Play the round and close it. Raises `Stopped` if it is cut off or stays empty."""
        recorder = self._recorder
        self._listener(events.RoundStarted(index=self._config.index, resumed=recorder.is_resumed))
        try:
            outcome = play_round(self._config, self._evaluator, self._challengers)
        except Unmeasurable as problem:
            raise Stopped(
                StopCode.UNFINISHED,
                f'scoring.json has "minimize": "{self._config.scorer.scoring.minimize}", but '
                f"{problem}. If you edit the harness, go on with {self._spell('rebase')}.",
            ) from None
        finally:
            recorder.save_open(champion_ran=self._evaluator.baseline_ran)
        if not self.record.slots:
            if exhausted := self._challengers.exhausted:
                raise Stopped(StopCode.NO_CHALLENGER, exhausted)
            raise Stopped(
                StopCode.NO_ROOM, "too few runs are left under the limit for another round"
            )
        for name, verdict in outcome.verdicts.items():
            logger.debug("%s: %s (%s)", name, verdict.decision, verdict.code or "no objection")
        recorder.close(outcome, self._cache.allocator.draws.open)
        self._cache.close_round(promoted=self.record.champion_after != self.record.champion_before)
        self._announce(outcome.finalist)

    def _announce(self, finalist: str | None) -> None:
        """Tell the listener how the round ended."""
        record = self.record
        epoch = self._epoch
        before = record.champion_before
        after = record.champion_after
        self._listener(events.RoundClosed(record=record, finalist=finalist))
        if challenger := next((c for c in record.challengers if c.id == finalist), None):
            decided = events.DuelDecided(
                epoch=epoch.id,
                round_index=record.round_index,
                champion=before,
                challenger=challenger.id,
                decision=challenger.decision,
                reason=challenger.reason,
                scalar=challenger.scalar,
                champion_scalar=challenger.champion_scalar,
            )
            self._listener(decided)
        if after != before:
            parent = epoch.experiment(after).parent_generation_id or before
            self._listener(
                events.Promoted(
                    id=after, epoch=epoch.id, parent=parent, round_index=record.round_index
                )
            )
        finished = events.RoundFinished(
            epoch=epoch.id,
            round_index=record.round_index,
            champion_before=before,
            champion_after=after,
            challengers=tuple(challenger.id for challenger in record.challengers),
        )
        self._listener(finished)
