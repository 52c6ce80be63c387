"""Puts the result of any job into lines for a terminal."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from zicato.engine.results import Result
from zicato.jobs.audit.result import AuditResult
from zicato.jobs.eval.result import EvalResult
from zicato.jobs.evolve.result import EvolveResult
from zicato.jobs.gate.result import GateResult
from zicato.report.failures import headline
from zicato.report.gate import EXAMPLES_SHOWN, GateReport
from zicato.report.terminal.common import closing_lines, finding_lines
from zicato.report.terminal.eval import eval_lines
from zicato.report.terminal.evolve import evolve_lines
from zicato.report.terminal.text import Line, Tone
from zicato.tournament import noise


def result_lines(
    result: Result, *, width: int = 100, verbose: bool = False, report: Path | None = None
) -> Iterator[Line]:
    """Return the lines for a result. `report` is the HTML report that was written, if one was."""
    match result:
        case EvolveResult():
            return evolve_lines(result, width=width, verbose=verbose, report=report)
        case GateResult():
            return _gate_lines(result)
        case EvalResult():
            return eval_lines(result, width=width, verbose=verbose, report=report)
        case AuditResult():
            return _audit_lines(result)
    raise NotImplementedError(f"there are no lines for a {type(result).__name__}")


def _gate_lines(result: GateResult) -> Iterator[Line]:
    """Yield the verdict, what to check, the figures, and some failing examples."""
    report = GateReport(result)
    yield Line(f"Gate {report.headline}", "bad" if result.exit_status else "good")
    yield from (Line(f"CHECK: {caution}", "warning") for caution in report.result.cautions)
    yield from map(Line, report.facts)
    for entry, record in result.examples[:EXAMPLES_SHOWN]:
        yield Line(f"{report.example_kind.capitalize()}: {entry.id}: {headline(entry, record)}")
    yield from closing_lines(result)


def _audit_lines(result: AuditResult) -> Iterator[Line]:
    """Yield the noise floor, the effect of each degraded point, and the advice."""
    if floor := result.floor:
        yield Line(
            f"Noise floor of {floor.generation}: delta_std {floor.delta_std:.3g} (the "
            "standard deviation of the difference between two identical versions). The "
            f"largest difference was {floor.max_abs_delta:.3g}, in {floor.sweeps} sweeps."
        )
        advice = "any; no noise was seen"
        if floor.delta_std:
            margin = noise.recommended_margin(floor.delta_std)
            advice = f"{margin:.3g} ({noise.MARGIN_FACTOR} x delta_std)"
        yield Line(f"Recommended promote_margin: {advice}")
    for probe in result.probes:
        useless = "it crashed or broke a grader, which shows nothing"
        effect = useless if probe.delta is None else f"loss {probe.delta:+.3f}"
        yield Line(f"With {probe.point} degraded: {effect}")
    yield from finding_lines(result.findings)
    if result.verdict:
        tones: dict[str, Tone] = {"ok": "good", "warn": "warning", "refuse": "bad"}
        yield Line(f"Verdict: {result.verdict} (advice only)", tones[result.verdict])
    yield from closing_lines(result)
