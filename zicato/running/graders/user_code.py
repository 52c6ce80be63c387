"""Calls the graders that users write in Python, predicates and judges, and reads their verdicts."""

from __future__ import annotations

import ast
import inspect
import linecache
import math
import numbers
import re
import textwrap
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from zicato._util.text import one_line, start_of
from zicato.contract.expectations import Expectation, Judge
from zicato.contract.kinds.base import CompletedRun, GraderTools, Outcome
from zicato.isolation.program import SharedEventLoop
from zicato.running.result import RunResult, Violation

_VALUE_SHOWN = 200
_PLAIN_DATA = (str, int, float, list, tuple, dict, set, type(None))


class BadVerdict(Exception):
    """Reports that a grader returned something that is not a verdict."""


def run_predicate(
    predicate: Callable[..., Any], run: CompletedRun, loop: SharedEventLoop
) -> Outcome:
    """Call a predicate and return its score. A failed `assert` scores 0."""
    try:
        verdict = loop.resolve(predicate(run))
    except AssertionError as error:
        if message := str(error):
            return Outcome(0.0, message)
        return Outcome(0.0, _failed_assertion(error, run), is_source=True)
    if verdict is None and _only_asserts(predicate):
        verdict = True
    return _read_verdict(verdict)


def _failed_assertion(error: AssertionError, run: CompletedRun) -> str:
    """Return the source of an `assert`, the values of its local variables, and the reply."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    lines = linecache.getlines(place.filename)[line - 1 : place.end_lineno or line]
    source = " ".join(map(str.strip, lines))
    values = {
        name: frame.f_locals[name]
        for name in re.findall(r"(?<![\w.])\w+", source)
        if isinstance(frame.f_locals.get(name, ...), _PLAIN_DATA)
    }
    shown = (f"{name} = {start_of(repr(value), _VALUE_SHOWN)}" for name, value in values.items())
    reply = start_of(repr(run.final_output), _VALUE_SHOWN)
    return "\n  where ".join([source, *shown, f"the reply is {reply}"])


def checked_outcome(expectation: Expectation, run: RunResult, tools: GraderTools) -> Outcome:
    """Grade a run, or raise `BadVerdict` if a package's kind gives no usable outcome."""
    outcome = expectation.check(run, tools)
    if outcome.score is None and not expectation.checker.has_verdict:
        return outcome
    valid = _read_verdict((outcome.score, outcome.metrics))
    return replace(outcome, score=valid.score, metrics=valid.metrics, detail=str(outcome.detail))


def _read_verdict(verdict: Any) -> Outcome:
    """Convert a bool, a score or `(score, metrics)` to an outcome, or raise `BadVerdict`."""
    score = verdict
    metrics: object = {}
    if isinstance(verdict, tuple) and len(verdict) == 2:
        score, metrics = verdict
    if hasattr(score, "item"):  # The booleans of numpy are not numbers.
        score = score.item()
    if not isinstance(score, numbers.Real) or not 0 <= float(score) <= 1:
        raise BadVerdict(
            f"it returned {one_line(repr(verdict), 80)}. "
            "Return a bool, a score from 0 to 1, or (score, metrics)."
        )
    if not isinstance(metrics, Mapping) or not all(
        isinstance(value, numbers.Real) and math.isfinite(value) for value in metrics.values()
    ):
        raise BadVerdict("its metrics must map names to finite numbers.")
    values = {str(name): float(value) for name, value in metrics.items()}
    return Outcome(float(score), metrics=values)


def _only_asserts(predicate: Callable[..., Any]) -> bool:
    """Return whether a predicate is written like a test, so that returning None means a pass.

    In any other predicate, None means that the author forgot a `return`.
    """
    nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(predicate)))))
    conditions = ast.Compare | ast.BoolOp | ast.UnaryOp
    asserts = any(isinstance(node, ast.Assert) for node in nodes)
    returns_value = any(isinstance(node, ast.Return) and node.value for node in nodes)
    drops_condition = any(
        isinstance(node, ast.Expr) and isinstance(node.value, conditions) for node in nodes
    )
    return asserts and not returns_value and not drops_condition


def ask_python_judge(
    body: Callable[..., Any], judge: Judge, result: RunResult, loop: SharedEventLoop
) -> Violation | None:
    """Return the violation that a judge finds, if any. `body` is a function or a class."""
    evaluate = body().evaluate if isinstance(body, type) else body
    verdict = loop.resolve(evaluate(result))
    # Other values are refused: True, or {"violated": False}, could mean "fine" or "violated".
    if not isinstance(verdict, str | Violation | None):
        raise BadVerdict(
            f"it returned {one_line(repr(verdict), 80)}. "
            "Return None, text that describes the violation, or a zicato.Violation."
        )
    if not verdict:
        return None
    verdict = Violation(verdict) if isinstance(verdict, str) else verdict
    if verdict.severity not in (None, "info", "warning", "critical"):
        raise BadVerdict(f"{verdict.severity!r} is no severity. Use info, warning or critical.")
    if not isinstance(verdict.detail, str):
        raise BadVerdict(f"a violation's detail must be text, not {type(verdict.detail).__name__}.")
    return Violation(verdict.detail, verdict.severity or judge.severity)
