"""What an audit or a preflight found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from zicato.engine.results import Result
from zicato.tournament import noise
from zicato.workspace.finding import Finding
from zicato.workspace.records import NoiseFloor

Mode = Literal["audit", "preflight"]
Advice = Literal["ok", "warn", "refuse"]


@dataclass(frozen=True)
class Probe:
    """How the board responded to a copy of the champion with one point made worse."""

    point: str
    delta: float | None
    """The copy's loss minus the champion's. None if it only crashed, or made a grader fail."""


@dataclass(frozen=True, kw_only=True)
class AuditResult(Result):
    """The champion's noise and, for a preflight, whether a real change stands out from it."""

    mode: Mode
    epoch: str
    champion: str
    floor: NoiseFloor | None = None
    probes: Sequence[Probe] = ()
    signal: float | None = None
    """The largest change in loss that a probe caused."""
    findings: Sequence[Finding] = ()
    verdict: Advice | None = None

    def as_json(self) -> dict[str, Any]:
        floor = self.floor
        data = {
            "mode": self.mode,
            "epoch": self.epoch,
            "champion": self.champion,
            **super().as_json(),
            "delta_std": floor.delta_std if floor else None,
            "max_abs_delta": floor.max_abs_delta if floor else None,
            "recommended_margin": noise.recommended_margin(floor.delta_std) if floor else None,
            "findings": [asdict(finding) for finding in self.findings],
        }
        if self.mode == "audit":
            return data
        probes = [asdict(probe) for probe in self.probes]
        return data | {"verdict": self.verdict, "signal": self.signal, "probes": probes}
