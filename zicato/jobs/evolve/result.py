"""What one invocation of evolve achieved."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from zicato.engine.results import ExitStatus, Result
from zicato.engine.stops import CAPS, StopCode
from zicato.jobs.evolve.change import UnappliedChange
from zicato.tournament.gain import Gain, Improvement
from zicato.workspace.finding import Finding
from zicato.workspace.records import Round

NORMAL_ENDS = CAPS | {
    StopCode.HOLDOUT_SPENT,
    StopCode.NO_CHALLENGER,
    StopCode.NO_ROOM,
    StopCode.NO_TOKENS,
}
"""The reasons to stop that are no failure: there is just nothing more to do, or to do it with."""


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """What the fresh runs at the end of an evolve showed."""

    improvement: Improvement | None = None
    """The champion against the user's source, however many invocations lie between them."""
    is_earlier: bool = False
    """Whether an earlier invocation measured `improvement`."""
    gain: Gain | None = None
    """The fall in loss during this invocation alone."""
    missing_because: str = ""
    """Why one of the two is missing, although it was due."""


@dataclass(frozen=True, kw_only=True)
class EvolveResult(Result):
    """The rounds that were played, and how the champion changed."""

    epoch: str
    first_champion: str
    champion: str
    source: str
    """The generation that the user's own source is."""
    is_sample: bool
    rounds: Sequence[Round] = ()
    measurement: Measurement = field(default_factory=Measurement)
    findings: Sequence[Finding] = ()
    change: str = ""
    """The diff from the first champion to the last."""
    growth: tuple[int, int] | None = None
    """The number of characters in the mutation points of those two."""
    unapplied: UnappliedChange = field(default_factory=UnappliedChange)

    @property
    def exit_status(self) -> ExitStatus:
        is_normal = self.stop is not None and self.stop.code in NORMAL_ENDS
        return ExitStatus.OK if is_normal else super().exit_status

    @property
    def can_resume(self) -> bool:
        """Whether the same command would go on with work that this invocation left unfinished."""
        if self.stop and self.stop.code in (StopCode.INTERRUPTED, StopCode.OUTAGE):
            return True
        return self.is_round_open

    @property
    def is_round_open(self) -> bool:
        """Whether the last round stopped before every challenger was decided."""
        return any(c.decision == "pending" for record in self.rounds for c in record.challengers)

    def as_json(self) -> dict[str, Any]:
        measured = self.measurement
        rate = measured.improvement and measured.improvement.pass_rate
        saving = measured.improvement and measured.improvement.saving
        return {
            "mode": "evolve",
            "pass_rate": rate and rate.as_json(),
            "saving": saving and asdict(saving),
            "epoch": self.epoch,
            "champion": self.champion,
            **super().as_json(),
            "rounds": [record.as_json() for record in self.rounds],
            "gain": measured.gain and asdict(measured.gain),
            "prompt_growth": self.growth and {"before": self.growth[0], "after": self.growth[1]},
            "findings": [asdict(finding) for finding in self.findings],
        }
