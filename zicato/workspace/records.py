"""The shape of each stored record. A field added later needs a default, so old files still open."""

from __future__ import annotations

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field

from zicato.contract.board import MarkedTest
from zicato.mutation.proposal import Hypothesis, Patch, Proposal
from zicato.proposing.request import Message
from zicato.running.billing import Costs
from zicato.running.record import Data
from zicato.scoring.scalar import Score
from zicato.tournament.field import Allowance, Match
from zicato.tournament.gain import Gain, Improvement
from zicato.tournament.reasons import ReasonCode
from zicato.tournament.replicates import Draw, Draws
from zicato.tournament.verdict import Decision, Rule

BASELINE = "v0"
"""The generation that an epoch begins with."""
ORIGIN = "origin"
"""Names the working tree that a line began from, in an epoch whose baseline was carried forward."""
_SILENCE_SECONDS = 10
"""A running evolve rewrites its record every second, so after this long it must have died."""
_PUBLIC_CHALLENGER_KEYS = {"id", "decision", "reason", "scalar", "champion_scalar", "evidence"}

EvalMode = Literal["full", "fast", "fast-degraded"]
"""Whether the champion's stored runs were reused: never, always, or only where there were some."""


def now() -> str:
    """Return the time in UTC, as records store it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


class NoiseFloor(Data):
    """How much the loss of identical versions differs, as an audit measured it."""

    generation: str
    sweeps: int
    delta_std: float
    max_abs_delta: float
    measured_at: str = Field(default_factory=now)


class EpochConfig(Data):
    """`config.json`. Writing it is what closes a round."""

    id: str
    goal: str = ""
    contract_hash: str
    components: dict[str, str]
    entrypoint: str
    mutable_trees: list[str]
    mutable_files: list[str]
    proposer: str
    started_at: str = Field(default_factory=now)
    closed_at: str | None = None
    parent: str | None = None
    v0_parent: str | None = None
    """The champion that was carried forward, as `epoch:generation`."""
    rebased_from: str | None = None
    """After a rebase, the former champion, which enters as a challenger."""
    origin: str
    """The hash of the working tree that this line of generations began from."""
    holdout: list[str]
    train_text_shown: bool = False
    champion: str = BASELINE
    rounds: int = 0
    generations: int = 1
    holdout_queries: int = 0
    noise_floor: NoiseFloor | None = None
    vetoed: list[str] = Field(default_factory=list)
    """The digests of the proposals that the screen vetoed."""


class MarkedTests(Data):
    """`tests.json`: the entries of an epoch that are not in its board file."""

    tests: list[MarkedTest]


class Movement(Data):
    """A change that a hypothesis predicted, beside what was measured."""

    name: str
    expected: str
    champion: float
    challenger: float
    hypothesis_match: bool | None
    """None for a metric that neither side has."""


class Outcome(Data):
    """The verdict on a generation, as its `experiment.json` stores it."""

    tournament_decision: Decision
    reason: str = ""
    evidence: str = ""
    champion: str
    scalar: float | None = None
    champion_scalar: float | None = None
    scalar_score_delta: float | None = None
    holdout_scalar: float | None = None
    holdout_champion_scalar: float | None = None
    rules: list[Rule] = Field(default_factory=list)
    drift_movements: list[Movement] = Field(default_factory=list)
    metric_movements: list[Movement] = Field(default_factory=list)
    hypothesis_match: bool | None = None
    """Whether every direction that the hypothesis named, the pass rate's too, was measured."""
    structure: str
    final_rank: int | None = None
    match_record: list[Match] = Field(default_factory=list)
    champion_eval_mode: EvalMode

    @property
    def code(self) -> ReasonCode | None:
        """Why the generation was not promoted."""
        return next((rule.code for rule in self.rules if not rule.passed), None)


class Experiment(Data):
    """`experiment.json`: written before any run, and completed with its outcome after."""

    generation_id: str
    parent_generation_id: str | None = None
    round_index: int = 0
    snapshot: str
    placebo: bool = False
    entered: bool = False
    """Whether it came whole from the user or from a rebase, and so has no patches."""
    recombines: list[str] = Field(default_factory=list)
    """The two generations whose patches it recombines."""
    hypothesis: Hypothesis | None = None
    patches: list[Patch] = Field(default_factory=list)
    created_at: str = Field(default_factory=now)
    outcome: Outcome | None = None


class Scores(Data):
    """`gen_score.json`: the scores of both sides of a duel. `train` is stored at the top level."""

    train: Score
    champion: Score | None = None
    holdout: Score | None = None
    holdout_champion: Score | None = None


class Attempt(Data):
    """One request for a proposal: what was said, and whether it was refused."""

    exchange: list[Message] = Field(default_factory=list)
    proposal: Proposal | None = None
    """None unless it was valid."""
    snapshot: str = ""
    refusal: str = ""
    too_slow: bool = False


class ScreenResult(Data):
    """How a proposal did on the few entries that it was screened on."""

    name: str
    """What its runs are stored under."""
    entries: list[str]
    runs: int
    scalar: float
    failed_twice: list[str]


class SlotSamples(Data):
    """`proposer.json`: all that was said, and tried, to fill one slot."""

    samples: list[list[Attempt]]
    screen: dict[str, ScreenResult] = Field(default_factory=dict)
    """By snapshot."""
    critic: list[Message] = Field(default_factory=list)
    critic_problem: str = ""
    chosen: int | None = None

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for sample in self.samples for attempt in sample]

    @property
    def is_worth_storing(self) -> bool:
        """Whether it holds anything that the generation's `experiment.json` does not."""
        return bool(self.screen or len(self.attempts) > 1 or self.attempts[0].exchange)


class Slot(Data):
    """One place for a challenger in a round, and how it was filled."""

    parent: str
    fork: int = 0
    """Which of the structure's requests for challengers it answers."""
    generation: str | None = None
    """None if the slot was skipped."""
    proposals: int = 0
    """How many proposals were made, including those that were refused."""
    refusals: list[str] = Field(default_factory=list)
    vetoed: list[str] = Field(default_factory=list)
    screen_runs: int = 0

    @classmethod
    def of(cls, samples: SlotSamples, parent: str, fork: int) -> Slot:
        """Return the summary of these samples, without a generation yet."""
        return cls(
            parent=parent,
            fork=fork,
            proposals=len(samples.attempts),
            refusals=[attempt.refusal for attempt in samples.attempts if attempt.refusal],
            vetoed=[digest for digest, result in samples.screen.items() if result.failed_twice],
            screen_runs=sum(result.runs for result in samples.screen.values()),
        )


class Challenger(Data):
    """A challenger and the verdict on it, as its round stores them."""

    id: str
    decision: Decision
    reason: str = ""
    code: ReasonCode | None = None
    """Old records have none. For those, the `Outcome` of the generation derives it."""
    scalar: float | None = None
    champion_scalar: float | None = None
    pass_rate: float | None = None
    champion_pass_rate: float | None = None
    leading_channel: str = ""
    """The channel that moved the loss more than the pass rate did, if there is one."""
    decided_by: str = ""
    """The channel that decided its duel, if the pass rate did not."""
    saving: float | None = None
    """Under `minimize`, the share of the champion's spending that it saved in their duel."""
    idea: str = ""
    evidence: str = ""
    fallbacks: list[str] = Field(default_factory=list)


class Round(Data):
    """`rounds/N.json`. An open round is replayed from this, its draws and its stored runs."""

    round_index: int
    champion_before: str
    champion_after: str
    champion_eval_mode: EvalMode = "fast"
    seed: int
    allowance: Allowance | None = None
    slots: list[Slot] = Field(default_factory=list)
    challengers: list[Challenger] = Field(default_factory=list)
    """Best first, once the round is decided."""
    placebo: Challenger | None = None
    matches: list[Match] = Field(default_factory=list)
    replicates: dict[str, Draw] = Field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        """Return the round as the public JSON has it."""
        keys = _PUBLIC_CHALLENGER_KEYS
        return {
            "round_index": self.round_index,
            "champion_before": self.champion_before,
            "champion_after": self.champion_after,
            "champion_eval_mode": self.champion_eval_mode,
            "challengers": [challenger.model_dump(include=keys) for challenger in self.challengers],
            "proposals": sum(slot.proposals for slot in self.slots),
            "refusals": [refusal for slot in self.slots for refusal in slot.refusals],
            "skipped_slots": [
                {"slot": number, "reason": slot.refusals[-1]}
                for number, slot in enumerate(self.slots)
                if slot.generation is None
            ],
            "placebo": self.placebo and self.placebo.model_dump(include=keys),
            "matches": [asdict(match) for match in self.matches],
        }


class Replicates(Data):
    """`replicates.json`: the allocator's state, and what cached runs depend on."""

    draws: Draws = Field(default_factory=Draws)
    round_index: int = 0
    conditions: dict[str, Any] = Field(default_factory=dict)
    project_files: dict[str, str] = Field(default_factory=dict)
    """The hash of each working-tree file that a run imported."""
    mutable_imported: list[str] = Field(default_factory=list)
    mutable_for_grading: list[str] = Field(default_factory=list)


class Invocation(Data):
    """`invocations/N.json`: one evolve. It is rewritten every second while that runs."""

    started_at: str
    updated_at: str = Field(default_factory=now)
    ended: bool
    activity: str
    first_champion: str
    champion: str
    rounds: int
    runs: int
    max_runs: int | None = None
    cached: int
    calls: int
    tokens: int
    costs: Costs | None = None
    """None in the record of a release that knew no prices."""
    max_usd: float | None = None
    gain: Gain | None = None
    no_gain_because: str = ""
    improvement: Improvement | None = None
    stopped: str = ""
    is_interrupted: bool = False

    @property
    def seconds(self) -> int:
        begun, last = map(datetime.fromisoformat, (self.started_at, self.updated_at))
        return int((last - begun).total_seconds())

    @property
    def is_running(self) -> bool:
        """Whether it is still going on. One that was killed never records that it has ended."""
        silence = datetime.now(UTC) - datetime.fromisoformat(self.updated_at)
        return not self.ended and silence.total_seconds() < _SILENCE_SECONDS


class GenerationSummary(Data):
    """A generation, as `lineage.json` lists it."""

    id: str
    parent_id: str | None = None
    round_index: int = 0
    decision: Decision | None = None
    """None for the baseline."""
    snapshot: str
    placebo: bool = False

    @classmethod
    def of(cls, experiment: Experiment) -> GenerationSummary:
        outcome = experiment.outcome
        parent = experiment.parent_generation_id
        undecided: Decision | None = "pending" if parent else None
        return cls(
            id=experiment.generation_id,
            parent_id=parent,
            round_index=experiment.round_index,
            decision=outcome.tournament_decision if outcome else undecided,
            snapshot=experiment.snapshot,
            placebo=experiment.placebo,
        )


class EpochSummary(Data):
    """An epoch, as `lineage.json` lists it."""

    id: str
    parent: str | None = None
    v0_parent: str | None = None
    started_at: str
    closed_at: str | None = None
    goal: str = ""
    champion: str = BASELINE
    generations: list[GenerationSummary] = Field(default_factory=list)


class Lineage(Data):
    """`lineage.json`: an index, so that nothing has to open every generation."""

    epochs: list[EpochSummary] = Field(default_factory=list)
