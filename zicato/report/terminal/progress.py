"""Puts the events of a running job into lines for a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from zicato._util.text import count, last_line, one_line
from zicato.engine.events import ConcurrencyLowered, Event, Notice, NoticeCode, OutageWait
from zicato.jobs.audit.job import PROBE_SWEEPS, AuditStarted
from zicato.jobs.eval.job import EvalStarted
from zicato.jobs.evolve import events
from zicato.jobs.evolve.progress import RoundSpent
from zicato.jobs.gate.job import GateStarted
from zicato.report.money import dollars
from zicato.report.terminal.cost import cost_warnings, run_range
from zicato.report.terminal.text import Line
from zicato.tournament.reasons import ReasonCode


def progress_lines(event: Event) -> Iterator[Line]:
    """Yield the lines for an event. Some events, such as a finished run, have none."""
    match event:
        case Notice():
            prefix = "warning: " if event.code is NoticeCode.RUN else ""
            yield Line(prefix + event.message, "warning")
        case OutageWait():
            error = one_line(event.error, 120)
            yield Line(f"outage, next try in {event.seconds:.1f} s: {error}", "warning")
        case ConcurrencyLowered():
            runs = count(event.limit, "run")
            yield Line(
                f"the provider keeps refusing calls, so zicato now makes {runs} at a time",
                "warning",
            )
        case GateStarted():
            entries = count(event.entries, "entry", "entries")
            yield Line(f"zicato: the working tree against {event.base}, on {entries}")
            yield Line(f"zicato: a verdict costs {run_range(event.cost)}")
        case EvalStarted():
            yield from _eval_started(event)
        case AuditStarted():
            yield _audit_started(event)
        case events.EpochRolled():
            yield Line(f"{event.cause} - rolled {event.before} -> {event.after}", "warning")
            yield Line(
                f"{event.after} is a new epoch. To record its goal, run: zicato epoch "
                'set-goal --goal "..."'
            )
        case events.Rebased() if event.before == event.after:
            yield Line(
                f"{event.after} already begins from this working tree, so evolve continues in it."
            )
        case events.Rebased():
            text = f"rebased {event.before} -> {event.after}, which begins from the working tree"
            yield Line(text, "warning")
        case events.EvolveStarted():
            yield from _evolve_started(event)
        case events.RoundStarted() | events.MeasuringGain():
            yield Line(event.activity)
        case events.ProposalsRequested():
            yield Line(
                f"asking {one_line(event.proposer, 60)} for {count(event.slots, 'proposal')}"
            )
        case events.SlotAnswered():
            yield from _slot_answered(event)
        case events.ChallengerEntered():
            yield Line(f"{event.id} from {event.parent}: {one_line(event.idea, 120)}")
        case events.RoundClosed():
            yield from _round_closed(event)
        case RoundSpent():
            cap = "" if event.cap is None else f" of at most {dollars(event.cap)}"
            yield Line(
                f"  this round cost {dollars(event.usd)}; {dollars(event.total)}{cap} so far"
            )


def _eval_started(event: EvalStarted) -> Iterator[Line]:
    """Yield what is about to be scored, and how much of that an earlier command has done."""
    header = event.header
    subject = f"scoring {', '.join(header.variants)}"
    if header.regraded_from:
        subject = f"grading the replies of {header.regraded_from}"
    entries = count(header.entries, "entry", "entries")
    yield Line(f"zicato: {subject} on {entries}, which takes {count(event.runs, 'run')}")
    if event.stored_runs:
        yield Line(
            f"zicato: resuming {header.id}, which has {event.stored_runs:,} of them. To start "
            "again instead, add --zicato-mode=full.",
            "warning",
        )


def _audit_started(event: AuditStarted) -> Line:
    """Return the line that says how many runs an audit makes, and on what."""
    plan = f"{event.sweeps} sweeps of {event.champion}"
    if event.probes:
        copies = count(event.probes, "degraded copy", "degraded copies")
        plan += f" and {PROBE_SWEEPS} of each of {copies}"
    entries = count(event.entries, "train entry", "train entries")
    return Line(f"zicato: this {event.mode} spends {event.runs:,} runs: {plan}, on {entries}")


def _evolve_started(event: events.EvolveStarted) -> Iterator[Line]:
    """Yield the lines that describe the epoch, and what its next round costs."""
    scoring = event.scoring
    entries = count(event.entries, "entry", "entries")
    if scoring.is_sample:
        entries = f"a sample of {entries}"
    if event.holdout_entries:
        entries += f" ({event.holdout_entries} held out)"
    gate = "sequential" if scoring.is_sequential else "margin"
    if scoring.tournament.confidence_threshold:
        gate = "evidence"
    how = f"{scoring.tournament.structure}, {gate} gate, proposer {one_line(event.proposer, 40)}"
    yield Line(f"zicato: epoch {event.epoch}, champion {event.champion}, {entries}, {how}")
    gain = f"measuring a gain takes {event.gain_runs:,} more runs"
    yield Line(f"zicato: the next round costs {run_range(event.cost)}; {gain}")
    yield from cost_warnings(event.cost, event.max_runs)


def _slot_answered(event: events.SlotAnswered) -> Iterator[Line]:
    """Yield a warning for each thing that went wrong in filling a slot."""
    slot = event.slot
    if slot.vetoed:
        note = f"the screen vetoed {count(len(slot.vetoed), 'candidate')}"
        yield Line(f"slot {event.index}: {note}", "warning")
    if event.critic_problem:
        note = (
            f"the critic failed, so the first proposal was used: {last_line(event.critic_problem)}"
        )
        yield Line(f"slot {event.index}: {note}", "warning")
    if slot.generation is None:
        yield Line(f"slot {event.index} is skipped: {slot.refusals[-1]}", "warning")


def _round_closed(event: events.RoundClosed) -> Iterator[Line]:
    """Yield a round's matches, its standings, and the verdict on its finalist."""
    record = event.record
    for match in record.matches:
        sides = ", ".join(
            f"{name}{'*' if name in match.winners else ''} {scalar:.3f}"
            for name, scalar in match.scalars.items()
        )
        yield Line(f"  {match.stage} ({count(match.entries, 'entry', 'entries')}): {sides}")
    if len(record.challengers) > 1:
        yield Line(f"  standings: {', '.join(challenger.id for challenger in record.challengers)}")
    if record.placebo and record.placebo.code is ReasonCode.PLACEBO_WON:
        yield Line(f"ALARM: {record.placebo.reason}. Recent promotions may be luck.", "bad")
    if finalist := next((c for c in record.challengers if c.id == event.finalist), None):
        text = f"{finalist.id} {finalist.decision}: {finalist.evidence}"
        yield Line(text, "good" if finalist.decision == "promoted" else "plain")
        if finalist.reason:
            yield Line(f"  {finalist.reason}")
