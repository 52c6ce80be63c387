"""Expectations and judges that are code."""

from __future__ import annotations

import ast
import inspect
import json
import math
import numbers
import re
import textwrap
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from zicato._util.text import one_line
from zicato.contract.expectations import Expectation, Judge
from zicato.isolation.program import Loop
from zicato.running.record import Check, JudgedViolation
from zicato.running.result import RunResult, Violation

INSTANT_KINDS = ("expected_text", "equals")
"""These can neither hang nor break, so they need no grading process."""


class BadVerdict(Exception):
    """A grader gave something that is not a verdict."""


def graded_text(expectation: Expectation, result: RunResult) -> str:
    # The user's own words must not satisfy an expectation, so they are left out.
    if expectation.reads == "conversation_end" and expectation.kind in ("expected_text", "regex"):
        return "\n".join(m["content"] for m in result.transcript if m["role"] == "assistant")
    return result.final_output


def check_text(expectation: Expectation, result: RunResult) -> Check:
    text, spec, detail = graded_text(expectation, result), expectation.spec, ""
    match expectation.kind:
        case "expected_text":
            passed = spec in text
        case "equals":
            passed = text.strip() == spec.strip()
        case "regex":
            passed = re.search(spec, text, re.DOTALL) is not None
        case _:
            detail = _schema_problem(spec, text)
            passed = not detail
    return Check(kind=expectation.kind, score=float(passed), detail=detail)


def _schema_problem(schema: dict[str, Any], text: str) -> str:
    import jsonschema
    import referencing

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    try:
        value = json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        return f"the output is not JSON: {error}"
    # An empty registry: the default one fetches remote references.
    validator = jsonschema.validators.validator_for(schema)(schema, registry=referencing.Registry())
    problem = jsonschema.exceptions.best_match(validator.iter_errors(value))
    return f"{problem.json_path}: {one_line(problem.message)}" if problem else ""


def check_predicate(predicate: Callable[..., Any], result: RunResult, loop: Loop) -> Check:
    try:
        verdict = loop.resolve(predicate(result))
    except AssertionError as error:
        line = traceback.extract_tb(error.__traceback__)[-1].line
        said = str(error)
        return Check(kind="predicate", score=0.0, detail=said or line or "", is_source=not said)
    if verdict is None and _only_asserts(predicate):
        verdict = True
    score, metrics = verdict if isinstance(verdict, tuple) and len(verdict) == 2 else (verdict, {})
    score = score.item() if hasattr(score, "item") else score  # numpy's booleans are not numbers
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
    return Check(kind="predicate", score=float(score), metrics=values)


def _only_asserts(predicate: Callable[..., Any]) -> bool:
    """Whether it is written like a test. Any other None is a forgotten `return`."""
    nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(predicate)))))
    dropped = ast.Compare | ast.BoolOp | ast.UnaryOp
    return any(isinstance(node, ast.Assert) for node in nodes) and not any(
        (isinstance(node, ast.Return) and node.value)
        or (isinstance(node, ast.Expr) and isinstance(node.value, dropped))
        for node in nodes
    )


def ask_python_judge(
    body: Callable[..., Any], judge: Judge, result: RunResult, loop: Loop
) -> JudgedViolation | None:
    evaluate = body().evaluate if isinstance(body, type) else body
    verdict = loop.resolve(evaluate(result))
    # True, or {"violated": False}, could mean "fine" as well as "violated".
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
    return JudgedViolation(
        judge=judge.name, severity=verdict.severity or judge.severity, detail=verdict.detail
    )
