"""Define the request for one run, and the record of how it went. Both are sent as plain data."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from zicato._util.hashing import derive_seed
from zicato.contract.settings import Settings
from zicato.running.result import ToolCall
from zicato.scoring.loss import Loss
from zicato.tournament.evaluator import RunKey

BASELINE_IMPORT_SECONDS = 300.0
"""The time limit of an import whose usual duration is unknown. It is meant only to end a hang."""
USD_DECIMALS = 12
"""Far below the price of any token. Rounding to this keeps float noise out of sums of dollars."""
EMULATED_USER = "the emulated user"
"""The `grader` of a `GradingError` that the model which plays the user has caused."""


def run_seed(seed: int, entry: str, replicate: int) -> int:
    """Return a run's seed. It ignores the generation, so that both sides of a duel share it."""
    return derive_seed(seed, entry, replicate)


class Harness(NamedTuple):
    """Says how to call a generation. A commit may differ in this from the working tree."""

    entrypoint: str
    setup: str | None
    model: str | None
    python: str | None = None
    variables: tuple[tuple[str, str], ...] = ()
    """Environment variables that replace those of the process and of fixtures."""

    @classmethod
    def of(cls, settings: Settings, *, python: str | None = None) -> Harness:
        """Return the harness that these settings describe."""
        return cls(settings.entrypoint, settings.harness_setup, settings.harness_call_llm, python)


class RunRequest(NamedTuple):
    """Asks for one run: one replicate of one entry, by one generation."""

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
    """How to call the generation, or None to use the project's settings."""
    replay: str = ""
    """An earlier record, as JSON. If it is given, its replies are graded, and no harness is run."""

    @property
    def key(self) -> RunKey:
        return RunKey(self.generation, self.entry, self.replicate)

    @property
    def name(self) -> str:
        return f"{self.entry}[{self.generation}-r{self.replicate}]"


class Data(BaseModel):
    """Is the base of stored records. Validators are built on first use, to keep imports quick."""

    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)


class _EagerData(Data):
    """Builds its validator at import. With an older pydantic, runs' threads would race to do so."""

    model_config = ConfigDict(defer_build=False)


class Usage(_EagerData):
    """Counts model calls and their tokens."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None
    """The estimated price of the calls. It is None if there is no call, or one has no price."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def is_empty(self) -> bool:
        return not (self.calls or self.tokens)

    @classmethod
    def total(cls, parts: Iterable[Usage]) -> Usage:
        """Return the sum of `parts`."""
        total = cls()
        for part in parts:
            total.add(part)
        return total

    def add(self, other: Usage) -> None:
        if other.is_empty:
            return
        so_far = 0.0 if self.is_empty else self.usd
        if so_far is None or other.usd is None:
            self.usd = None
        else:
            self.usd = round(so_far + other.usd, USD_DECIMALS)
        self.calls += other.calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens


class Check(_EagerData):
    """Records how a run did on one expectation."""

    kind: str
    score: float | None
    """The score, or None for a rubric without a threshold."""
    detail: str = ""
    is_source: bool = False
    """Whether `detail` is a line of the grader, which no proposer may see."""
    metrics: dict[str, float] = Field(default_factory=dict)


class JudgedViolation(_EagerData):
    """Records a violation that a judge found."""

    judge: str
    severity: str
    detail: str = ""


class GradingError(_EagerData):
    """Records that a grader failed to give a verdict, and why."""

    grader: str
    error: str


class Step(_EagerData):
    """Records one step of a run's trace: a turn, or a call that was made during one."""

    kind: Literal["turn", "model_call", "tool_call"]
    turn: int = 0
    """Which of the harness's replies it belongs to, counted from 0."""
    name: str = ""
    """The tool or the model."""
    input: Any = None
    """A tool's arguments, or what a model was sent. A turn's texts are in the transcript."""
    output: Any = None
    error: str | None = None
    start_ms: float = 0.0
    """When it began, counted from the start of the first turn."""
    duration_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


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


class RunRecord(_EagerData):
    """Records all that is known about one run: its status, transcript, grades and loss."""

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
    """What the user can do about a missing run, if the usual advice does not fit."""
    warnings: list[str] = Field(default_factory=list)
    """What the user should know about this run, whatever its score."""
    retry: bool = False
    """Whether the outage may be temporary, so that the run is worth retrying."""
    retry_after: float | None = None
    from_service: bool = False
    """Whether `error` is a service's, which this run's own request may have caused."""
    is_unavailable: bool = False
    """Whether that service could not be reached, or said that it is down."""
    waited: bool = False
    """Whether a model call was refused, and made again within the run."""
    is_replayed: bool = False
    """Whether the replies are those of an earlier run, so that only the grading was paid for."""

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
    given: list[int] = Field(default_factory=list)
    """The positions in `transcript` of the history that the entry gave the harness."""
    trace: list[Step] = Field(default_factory=list)
    steps_left_out: int = 0
    """How many steps the stored trace lacks, because it had too many."""
    lost_from_calls: Literal["", "results", "arguments", "content"] = ""
    """What storing took from the tool calls: parts of results or arguments, or all content."""
    events: list[dict[str, Any]] = Field(default_factory=list)
    printed: str = ""
    runtime_ms: float = 0.0
    import_ms: float = 0.0
    usage: Usage = Field(default_factory=Usage)
    grader_usage: Usage = Field(default_factory=Usage)
    unpriced: list[str] = Field(default_factory=list)
    """The reasons for which model calls have no price, each with its remedy."""
    imported: list[str] = Field(default_factory=list)
    """The project's files that the harness imported."""
    grader_imported: list[str] = Field(default_factory=list)
    grader_read: list[str] = Field(default_factory=list)
    """The project's data files that the graders read."""

    @classmethod
    def of(cls, request: RunRequest, status: Status, error: str = "") -> RunRecord:
        """Return a record for `request` that has only a status and an error."""
        return cls(
            generation=request.generation,
            entry=request.entry,
            replicate=request.replicate,
            seed=request.seed,
            status=status,
            error=error,
        )

    @property
    def key(self) -> RunKey:
        return RunKey(self.generation, self.entry, self.replicate)

    @property
    def scored(self) -> bool:
        """Return whether the run counts: it completed, or failed by the harness's own fault."""
        return self.status in ("completed", "crashed", "timeout", "import_failed")

    @property
    def succeeded(self) -> bool:
        """Return whether the run completed, and missed no expectation."""
        return self.status == "completed" and self.passed is not False

    @property
    def has_whole_conversation(self) -> bool:
        """Return whether the conversation reached its end. A broken emulated user cuts it off."""
        return all(error.grader != EMULATED_USER for error in self.grading_errors)

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [
            ToolCall(step.name, step.input, step.output, step.error, step.turn)
            for step in self.trace
            if step.kind == "tool_call"
        ]

    @property
    def user_messages(self) -> list[str]:
        return [message["content"] for message in self.transcript if message["role"] == "user"]

    @property
    def final_output(self) -> str:
        """Return the reply to the last user message, or the empty string if there was none."""
        last = self.transcript[-1] if self.transcript else {}
        return last["content"] if last.get("role") == "assistant" else ""

    @property
    def loss(self) -> Loss:
        """Return the fields that scoring reads."""
        return Loss(
            self.score,
            self.status == "completed",
            self.channels,
            self.drift_counts,
            self.per_judge_loss,
            self.metrics,
            self.scoring_provenance,
            self.usage.usd,
        )

    def set_loss(self, loss: Loss) -> None:
        """Copy a loss into this record's fields."""
        self.score = loss.score
        self.passed = loss.passed
        self.channels = dict(loss.channels)
        self.metrics = dict(loss.metrics)
        self.drift_counts = dict(loss.drift_counts)
        self.per_judge_loss = dict(loss.per_judge_loss)
        self.scoring_provenance = loss.scoring_provenance
