"""Calls the graders that users write in Python, predicates and judges, and reads their verdicts."""

from __future__ import annotations

import ast
import inspect
import math
import numbers
import textwrap
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from zicato._util.text import one_line
from zicato.contract.expectation_kind import CompletedRun, Outcome
from zicato.contract.expectations import Judge
from zicato.isolation.program import SharedEventLoop
from zicato.running.result import RunResult, Violation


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
        source_line = traceback.extract_tb(error.__traceback__)[-1].line
        return Outcome(0.0, source_line or "", is_source=True)
    if verdict is None and _only_asserts(predicate):
        verdict = True
    return _read_verdict(verdict)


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
