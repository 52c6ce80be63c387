"""Follows a running job, and says in one line how far it is."""

from __future__ import annotations

from collections import defaultdict
from statistics import fmean

from zicato._util import clock
from zicato._util.text import count
from zicato.engine.events import Event, RunFinished, SpendChanged
from zicato.jobs.audit.job import AuditStarted
from zicato.jobs.eval.job import EvalStarted
from zicato.jobs.evolve.events import EvolveStarted, MeasuringGain, RoundStarted
from zicato.jobs.gate.job import GateStarted
from zicato.report.estimate import duration
from zicato.report.money import dollars
from zicato.report.pass_rates import percent

_RUNS_BEFORE_ESTIMATE = 5
"""Fewer runs say little about a pass rate, or about the time that is left."""
_VERSIONS_SHOWN = 4


class JobStatus:
    """Counts runs and dollars, and estimates the pass rates and the time that is left."""

    def __init__(self) -> None:
        self.runs = 0
        self._expected = 0
        self._bound = ""
        """Says how `_expected` is meant: exactly, "about" or "at most"."""
        self._usd: float | None = None
        self._problems = 0
        self._scores: dict[str, list[float]] = defaultdict(list)
        self._started = clock.now()

    def note(self, event: Event) -> None:
        match event:
            case RunFinished():
                self.runs += 1
                self._problems += event.status != "completed"
                if event.score is not None:
                    self._scores[event.generation].append(event.score)
            case SpendChanged():
                self._usd = event.usd
            case EvalStarted():
                self._expect(event.runs - event.stored_runs, "")
            case AuditStarted():
                self._expect(event.runs, "")
            case GateStarted():
                self._expect(event.cost.typical_runs, "about ")
            case EvolveStarted() if event.max_runs:
                self._expect(event.max_runs, "at most ")
            case EvolveStarted() if event.rounds:
                self._expect(event.rounds * event.cost.typical_runs + event.gain_runs, "about ")
            case RoundStarted() | MeasuringGain():
                self._scores.clear()

    def line(self) -> str:
        """Return the runs, the dollars, the time left, and the share of runs that have passed."""
        left = self._expected - self.runs
        is_on_plan = left > 0 or (left == 0 and not self._bound)
        total = f" of {self._bound}{self._expected:,} runs"
        parts = [f"{self.runs:,}{total}" if is_on_plan else count(self.runs, "run")]
        if self._problems:
            parts.append(f"{self._problems:,} not completed")
        if self._usd is not None:
            parts.append(dollars(self._usd))
        if left > 0 and self.runs >= _RUNS_BEFORE_ESTIMATE:
            seconds = left * (clock.now() - self._started) / self.runs
            parts.append(f"{self._bound or 'about '}{duration(max(round(seconds), 1))} left")
        rates = [
            f"{name} {percent(fmean(scores))}"
            for name, scores in self._scores.items()
            if len(scores) >= _RUNS_BEFORE_ESTIMATE
        ]
        if rates:
            parts.append(f"passing so far: {', '.join(rates[-_VERSIONS_SHOWN:])}")
        return " | ".join(parts)

    def _expect(self, runs: int, bound: str) -> None:
        self._expected = runs
        self._bound = bound
        self._started = clock.now()
