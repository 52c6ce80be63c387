"""What one invocation did, and its form as `--zicato-json`."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from zicato.running.record import Usage
from zicato.tournament.gain import Gain, Improvement
from zicato.workspace.health import Finding
from zicato.workspace.records import Round

_CHALLENGER_KEYS = {"id", "decision", "reason", "scalar", "champion_scalar", "evidence"}


@dataclass
class Spending:
    executed: int = 0
    cached: int = 0
    retried: int = 0
    for_gain: int = 0
    ungraded: int = 0
    warnings: Counter[str] = field(default_factory=Counter)
    """How many runs or proposals gave each."""
    usage: dict[str, Usage] = field(
        default_factory=lambda: {role: Usage() for role in ("harness", "graders", "proposer")}
    )

    @property
    def tokens(self) -> int:
        return sum(usage.tokens for usage in self.usage.values())

    @property
    def calls(self) -> int:
        return sum(usage.calls for usage in self.usage.values())

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": {
                key: getattr(self, key) for key in ("executed", "cached", "retried", "for_gain")
            },
            "grading_errors": self.ungraded,
            "usage": {
                "calls": self.calls,
                "tokens": self.tokens,
                **{role: usage.model_dump() for role, usage in self.usage.items()},
            },
        }


@dataclass
class Summary:
    """The part that every mode has."""

    spending: Spending
    exit_status: int = 0
    stopped: str = ""
    """Why the work ended early, if it did."""

    def as_json(self) -> dict[str, Any]:
        return {**self.spending.as_json(), "stopped": self.stopped or None}


@dataclass(kw_only=True)
class EvolveSummary(Summary):
    epoch: str
    first_champion: str
    champion: str
    is_sample: bool
    source: str = ""
    """The generation that the user's own source is."""
    rounds: list[Round] = field(default_factory=list)
    improvement: Improvement | None = None
    is_measured_earlier: bool = False
    """Whether `improvement` is an earlier invocation's."""
    gain: Gain | None = None
    no_gain_because: str = ""
    findings: list[Finding] = field(default_factory=list)
    change: str = ""
    """The diff from the first champion to the last."""
    growth: tuple[int, int] | None = None
    """The characters in the mutation points of those two."""
    report: Path | None = None

    def as_json(self) -> dict[str, Any]:
        rate = self.improvement and self.improvement.pass_rate
        return {
            "mode": "evolve",
            "pass_rate": rate and rate.as_json(),
            "epoch": self.epoch,
            "champion": self.champion,
            **super().as_json(),
            "rounds": [round_as_json(record) for record in self.rounds],
            "gain": self.gain and asdict(self.gain),
            "prompt_growth": self.growth and {"before": self.growth[0], "after": self.growth[1]},
            "findings": [asdict(finding) for finding in self.findings],
        }


def round_as_json(record: Round) -> dict[str, Any]:
    return {
        "round_index": record.round_index,
        "champion_before": record.champion_before,
        "champion_after": record.champion_after,
        "champion_eval_mode": record.champion_eval_mode,
        "challengers": [c.model_dump(include=_CHALLENGER_KEYS) for c in record.challengers],
        "proposals": sum(slot.proposals for slot in record.slots),
        "refusals": [refusal for slot in record.slots for refusal in slot.refusals],
        "skipped_slots": [
            {"slot": number, "reason": slot.refusals[-1]}
            for number, slot in enumerate(record.slots)
            if slot.generation is None
        ],
        "placebo": record.placebo and record.placebo.model_dump(include=_CHALLENGER_KEYS),
        "matches": [asdict(match) for match in record.matches],
    }
