"""Joins the reports that describe one tool call, so that the trace has each call once.

A report is a span or a use of `ctx.tool_call`. Besides the fields of a step, it has `key` and
`source`, which is the library that made the span, or `FROM_CONTEXT`. It may have the model's
`call_id`, the key of the tool's span that it is `within`, and `is_running`.
"""

from __future__ import annotations

import json
import math
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from zicato.running.trace.reporting import FROM_CONTEXT

Report = dict[str, Any]
Call = list[Report]
"""The reports of one call. The first is the one that began first, or the outermost."""


def joined(reports: Sequence[Report]) -> list[Report]:
    """Return one report for each call. `reports` are in the order in which they began."""
    if len({(each["source"], each.get("within")) for each in reports}) <= 1:
        return list(reports)
    by_tool: dict[tuple[int, str], list[Report]] = defaultdict(list)
    for report in reports:
        by_tool[report["turn"], report["name"]].append(report)
    return [_combined(call) for same_tool in by_tool.values() for call in _calls(same_tool)]


def with_asked_arguments(steps: Sequence[Report]) -> list[Report]:
    """Return the steps, with the arguments that a tool's span lacks taken from the model's reply.

    Most libraries record arguments only when the tool returns. OpenInference records a LangChain
    tool's only argument without its name.
    """
    asked: dict[str, list[Any]] = {}
    incomplete: list[tuple[int, list[Any]]] = []
    for index, step in enumerate(steps):
        if step["kind"] == "model_call" and isinstance(step.get("output"), dict):
            latest = defaultdict(list)
            for call in step["output"].get("tool_calls", ()):
                if isinstance(call, dict) and isinstance(call.get("arguments"), dict):
                    latest[call["name"]].append(call["arguments"])
            asked |= latest
        elif step["kind"] == "tool_call" and (unused := asked.get(step["name"])):
            if step.get("input") in unused:
                unused.remove(step["input"])
            elif step.get("is_running") or isinstance(step.get("input"), str | list):
                incomplete.append((index, unused))
    completed = list(steps)
    for index, unused in incomplete:
        fitting = [each for each in unused if _may_be_equal(steps[index].get("input"), each)]
        if fitting:
            unused.remove(fitting[0])
            completed[index] = steps[index] | {"input": fitting[0]}
    return completed


def _calls(reports: Sequence[Report]) -> list[Call]:
    """Return the calls that the reports of one tool in one turn describe."""
    calls: list[Call] = []
    call_of: dict[str, Call] = {}
    running: list[Call] = []
    outside_spans = []
    for report in reports:
        around = call_of.get(report.get("within", ""))
        if around and _repeats_span_around(report, around):
            call = around
        elif report["source"] == FROM_CONTEXT:
            outside_spans.append(report)
            continue
        else:
            running = [call for call in running if _end(call[0]) >= report["started"]]
            if not (call := _seen_by_another_library(report, running)):
                calls.append(call)
                running.append(call)
        call.append(report)
        call_of[report["key"]] = call
    return calls + [[report] for report in _add_to_spans(outside_spans, calls)]


def _repeats_span_around(report: Report, around: Call) -> bool:
    """Return whether a report is of the call that it is within, and not of a call made by it."""
    if any(
        (each["source"], each.get("within")) == (report["source"], report["within"])
        for each in around
    ):
        return False
    if "call_id" in report and (ids := {each["call_id"] for each in around if "call_id" in each}):
        return report["call_id"] in ids
    return report["source"] == FROM_CONTEXT or _may_be_equal(report.get("input"), _input(around))


def _seen_by_another_library(report: Report, running: Sequence[Call]) -> Call:
    """Return the running call that a span describes again, or else a new call with no report."""
    fitting = []
    for call in running:
        ids = {each["call_id"] for each in call if "call_id" in each}
        if _has_source(call, report["source"]):
            continue
        if ids and "call_id" in report:
            if report["call_id"] in ids:
                return call
        elif _may_be_equal(report.get("input"), _input(call)):
            fitting.append(call)
    equal = [call for call in fitting if _input(call) == report.get("input")]
    return next(iter(equal or fitting), [])


def _add_to_spans(reports: Sequence[Report], calls: Sequence[Call]) -> list[Report]:
    """Add each use of `ctx.tool_call` to a call that only spans describe. Return those left over.

    They are paired in order, and those with equal arguments and outcomes are paired first.
    """
    alike: dict[tuple[str, bool], deque[Call]] = defaultdict(deque)
    for call in calls:
        if not _has_source(call, FROM_CONTEXT):
            alike[_likeness(call)].append(call)
    unpaired = []
    for report in reports:
        if equal := alike.get(_likeness([report])):
            equal.popleft().append(report)
        else:
            unpaired.append(report)
    free = [call for call in calls if not _has_source(call, FROM_CONTEXT)]
    left_over = []
    for report in unpaired:
        for index, call in enumerate(free):
            if _may_be_equal(report.get("input"), _input(call)):
                free.pop(index).append(report)
                break
        else:
            left_over.append(report)
    return left_over


def _combined(call: Call) -> Report:
    """Return all that is known of a call. If reports differ, the first one is believed."""
    combined: Report = {}
    for report in reversed(call):
        combined |= report
    return combined | {"input": _input(call)}


def _input(call: Call) -> Any:
    """Return a call's arguments, by name if any report has their names."""
    known = [each["input"] for each in call if "input" in each]
    return next((each for each in known if isinstance(each, dict)), known[0] if known else None)


def _may_be_equal(one: Any, other: Any) -> bool:
    """Return whether two reports can have the same arguments.

    Either may lack them, leave out defaults, have converted a text to a number, or have an only
    argument without its name.
    """
    if one is None or other is None:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        fewer, more = sorted((one, other), key=len)
        return all(name in more and _is_equal(value, more[name]) for name, value in fewer.items())
    one, other = (
        next(iter(each.values())) if isinstance(each, dict) and len(each) == 1 else each
        for each in (one, other)
    )
    return _is_equal(one, other)


def _is_equal(one: Any, other: Any) -> bool:
    return bool(one == other) or str(one) == str(other)


def _likeness(call: Call) -> tuple[str, bool]:
    return json.dumps(_input(call), sort_keys=True), any("error" in each for each in call)


def _has_source(call: Call, source: str) -> bool:
    return any(each["source"] == source for each in call)


def _end(report: Report) -> float:
    return float(report["started"] + report.get("seconds", math.inf))
