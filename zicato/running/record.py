"""An order for one run, and the record of how it went. Both travel as plain data."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from zicato._util.hashing import derive_seed
from zicato.contract.settings import Settings
from zicato.scoring.loss import Loss

BASELINE_IMPORT_SECONDS = 300.0


def run_seed(seed: int, entry: str, replicate: int) -> int:
    """Not of the generation, so that both sides of a duel share it."""
    return derive_seed(seed, entry, replicate)


class Harness(NamedTuple):
    """How to call a generation. A commit may differ in this from the working tree."""

    entrypoint: str
    setup: str | None
    model: str | None
    python: str | None = None

    @classmethod
    def of(cls, settings: Settings, python: str | None = None) -> Harness:
        return cls(settings.entrypoint, settings.harness_setup, settings.harness_call_llm, python)


class RunRequest(NamedTuple):
    generation: str
    entry: str
    replicate: int
    seed: int
    snapshot: str | None = None
    """The digest of the generation's snapshot, or None for the working tree."""
    import_seconds: float = BASELINE_IMPORT_SECONDS
    is_last_try: bool = False
    """Whether a service's error is scored, since other runs have shown that the service works."""
    harness: Harness | None = None
    """None for that of the settings."""

    @property
    def name(self) -> str:
        return f"{self.entry}[{self.generation}-r{self.replicate}]"


class Data(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)


class _Built(Data):
    """For what the threads of runs make. Under an older pydantic, they would race to build it."""

    model_config = ConfigDict(defer_build=False)


class Usage(_Built):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def add(self, other: Usage) -> None:
        self.calls += other.calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens


class Check(_Built):
    """How one expectation went."""

    kind: str
    score: float | None
    """None for a rubric without a threshold."""
    detail: str = ""
    is_source: bool = False
    """Whether `detail` is a line of the grader, which no proposer may see."""
    metrics: dict[str, float] = Field(default_factory=dict)


class JudgedViolation(_Built):
    judge: str
    severity: str
    detail: str = ""


class GradingError(_Built):
    grader: str
    error: str


Status = Literal[
    # Scored:
    "completed",
    "crashed",
    "timeout",
    "import_failed",
    # Never scored:
    "outage",
    "ungraded",
    "missing",
    "cancelled",
]


class RunRecord(_Built):
    generation: str
    entry: str
    replicate: int
    seed: int
    purpose: str = ""
    batch: str = ""
    """A random name that the runs of one round of one invocation share."""
    status: Status
    error: str = ""
    remedy: str = ""
    """For a missing run, if there is a better one than the usual."""
    warnings: list[str] = Field(default_factory=list)
    """What the user should know about this run, whatever its score."""
    retry: bool = False
    """Whether an outage may pass."""
    retry_after: float | None = None
    from_service: bool = False
    """Whether `error` is a service's, which this run's own request may have caused."""
    is_unavailable: bool = False
    """Whether that service could not be reached, or said that it is down."""
    waited: bool = False
    """Whether a model call was refused, and made again within the run."""

    score: float | None = None
    passed: bool | None = None
    channels: dict[str, float] = Field(default_factory=dict)
    drift_counts: dict[str, float] = Field(default_factory=dict)
    per_judge_loss: dict[str, float] = Field(default_factory=dict)
    metrics: dict[str, float] = Field(default_factory=dict)
    scoring_provenance: str = "builtin"

    checks: list[Check] = Field(default_factory=list)
    violations: list[JudgedViolation] = Field(default_factory=list)
    grading_errors: list[GradingError] = Field(default_factory=list)
    transcript: list[dict[str, str]] = Field(default_factory=list)
    events: list[dict[str, Any]] = Field(default_factory=list)
    printed: str = ""
    runtime_ms: float = 0.0
    import_ms: float = 0.0
    usage: Usage = Field(default_factory=Usage)
    grader_usage: Usage = Field(default_factory=Usage)
    imported: list[str] = Field(default_factory=list)
    """The project's files that the harness imported."""
    grader_imported: list[str] = Field(default_factory=list)
    grader_read: list[str] = Field(default_factory=list)

    @classmethod
    def of(cls, order: RunRequest, status: Status, error: str = "") -> RunRecord:
        return cls(
            generation=order.generation,
            entry=order.entry,
            replicate=order.replicate,
            seed=order.seed,
            status=status,
            error=error,
        )

    @property
    def scored(self) -> bool:
        return self.status in ("completed", "crashed", "timeout", "import_failed")

    @property
    def user_messages(self) -> list[str]:
        return [message["content"] for message in self.transcript if message["role"] == "user"]

    @property
    def final_output(self) -> str:
        last = self.transcript[-1] if self.transcript else {}
        return last["content"] if last.get("role") == "assistant" else ""

    @property
    def loss(self) -> Loss:
        return Loss(
            self.score,
            self.status == "completed",
            self.channels,
            self.drift_counts,
            self.per_judge_loss,
            self.metrics,
            self.scoring_provenance,
        )

    def take(self, loss: Loss) -> None:
        self.score, self.passed = loss.score, loss.passed
        self.channels, self.metrics = dict(loss.channels), dict(loss.metrics)
        self.drift_counts, self.per_judge_loss = dict(loss.drift_counts), dict(loss.per_judge_loss)
        self.scoring_provenance = loss.scoring_provenance
