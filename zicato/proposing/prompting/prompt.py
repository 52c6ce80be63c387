"""Fills in the templates in `prompts/`.

Each part of a prompt has a size limit, so the whole prompt has one too. The limits are judgements:
higher ones tell the model more, but make every call more expensive and need a larger context.
"""

from __future__ import annotations

import functools
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from zicato._util.text import json_text, one_line, shorten
from zicato.mutation.point import Point
from zicato.proposing.request import EntryResult, PastExperiment, ProposalRequest

if TYPE_CHECKING:
    import jinja2

BRIEF_CHARACTERS = 8_000
"""The limit for the brief."""
POINT_CHARACTERS = 32_000
"""The limit for the contents of all mutation points. Their headings may take as much again."""
MAX_FAILURES = 12
"""How many failed entries are shown. Each slot gets its own random sample of them."""
FOCUS_FAILURES = 6
"""How many of those may be from the group of similar failures that the slot starts with."""
FAILURE_CHARACTERS = 600
"""The limit for each of a failure's input, output, expected answer and comments."""
TRACED_FAILURES = 3
"""How many of the failures, each with another cause, are shown with their traces."""
TRACE_CHARACTERS = 700
"""The limit for each of those traces."""
DETAILED_EXPERIMENTS = 2
"""How many of the latest experiments are shown with a task that they fixed, and one they broke."""
TASK_CHARACTERS = 100
"""The limit for each of those tasks."""
LIST_CHARACTERS = 8_000
"""The limit for the list of exemplars, and again for the list of earlier experiments."""


def render(name: str, **values: object) -> str:
    """Return the template `prompts/NAME.md`, filled in with these values."""
    return _templates().get_template(f"{name}.md").render(values).strip()


def steer(turn: int) -> str:
    """Return the approach that a sample is asked to take. Successive turns cycle through a list."""
    steers = render("steers").splitlines()
    return steers[turn % len(steers)]


def task(request: ProposalRequest) -> str:
    """Return a request as the user message for a model."""
    feedback = request.feedback
    points = list(request.points.values())
    point_limit = fair_limit((len(point.content) for point in points), POINT_CHARACTERS)
    headings = list(_take_within(map(_approximate_heading, points), POINT_CHARACTERS))
    shown = points[: len(headings)]
    focus, group_size, others = _failures_shown(request)
    tasks = {result.entry_id: result.input for result in feedback.results}
    latest_first = (
        experiment_line(past, tasks if age < DETAILED_EXPERIMENTS else None)
        for age, past in enumerate(reversed(request.memory))
    )
    return render(
        "task",
        brief=shorten(request.brief.strip(), BRIEF_CHARACTERS),
        points=[(point, shorten(point.content, point_limit)) for point in shown],
        more_points=len(points) - len(shown),
        feedback=feedback,
        channels=_format_means(feedback.channels),
        drift=_format_means(feedback.drift_counts),
        failures=others,
        focus=focus,
        group_size=group_size,
        exemplars=list(_take_within(map(json_text, feedback.exemplars), LIST_CHARACTERS)),
        memory=list(_take_within(latest_first, LIST_CHARACTERS))[::-1],
        steer=request.steer,
        error=request.error,
    )


def experiment_line(past: PastExperiment, tasks: Mapping[str, str] | None = None) -> str:
    """Return one line on an earlier experiment: its points, its idea and its outcome.

    With `tasks`, which has inputs by entry id, it quotes one that was fixed and one that broke.
    """
    points = one_line(", ".join(patch["mutation_id"] for patch in past.patches), 100)
    outcome = f"{past.decision} ({past.reason})" if past.reason else past.decision
    if (delta := past.scalar_delta) is not None:
        movement = "fell" if delta < 0 else "rose" if delta > 0 else "did not move"
        outcome += f"; the loss {movement}"
    for verb, entries in {"fixed": past.fixed, "broke": past.broke}.items():
        if entries:
            outcome += f"; {verb} {len(entries)}"
            if tasks and entries[0] in tasks:
                outcome += f", such as {json_text(one_line(tasks[entries[0]], TASK_CHARACTERS))}"
    return f"{past.generation} [{points}] {one_line(past.hypothesis['core_idea'])}: {outcome}"


def _approximate_heading(point: Point) -> str:
    """Return text of about the length of the tags that `task.md` puts around a point."""
    return f"<point id= kind= file= {point.id} {point.path} {point.attributes}></point>"


def _failures_shown(request: ProposalRequest) -> tuple[list[str], int, list[str]]:
    """Return the failures that a slot starts with, the size of their group, and some others."""
    failures = [result for result in request.feedback.results if result.cause is not None]
    if not failures:
        return [], 0, []
    # `request.seed` is not used, so that all samples of a slot and their critic see the same ones.
    random.Random(request.round_index).shuffle(failures)
    groups = _similar_failures(failures)
    group = groups.pop(request.slot % len(groups))
    rest = [result for other in groups for result in other]
    for results in (group, rest):
        random.Random(f"{request.round_index}/{request.slot}").shuffle(results)
    focus = group[: max(FOCUS_FAILURES, MAX_FAILURES - len(rest))]
    traced = _one_per_cause([focus[0], *rest])[:TRACED_FAILURES]
    others = [*traced[1:], *(result for result in rest if result not in traced)]

    def formatted(results: Sequence[EntryResult]) -> list[str]:
        return [(_format_with_trace if one in traced else _format_failure)(one) for one in results]

    return formatted(focus), len(group), formatted(others[: MAX_FAILURES - len(focus)])


def _similar_failures(failures: Sequence[EntryResult]) -> list[list[EntryResult]]:
    """Group the failures that expect the same answer, and group the remaining ones by cause.

    In a shuffled list, large groups tend to lead.
    """
    answers = Counter(tuple(result.expected) for result in failures if result.expected)
    groups: dict[object, list[EntryResult]] = {}
    for result in failures:
        expected = tuple(result.expected)
        groups.setdefault(expected if answers[expected] > 1 else result.cause, []).append(result)
    return list(groups.values())


def _one_per_cause(failures: Sequence[EntryResult]) -> list[EntryResult]:
    """Return the first failure of each cause."""
    first: dict[int | None, EntryResult] = {}
    for result in failures:
        first.setdefault(result.cause, result)
    return list(first.values())


def _format_with_trace(result: EntryResult) -> str:
    """Return a failure, followed by the indented lines of its trace."""
    steps = "".join(f"\n  {line}" for line in result.trace)
    return _format_failure(result) + shorten(steps, TRACE_CHARACTERS)


def _format_failure(result: EntryResult) -> str:
    """Return a failure as a line of JSON. Empty parts are left out, except for the output."""
    parts = {
        "input": result.input,
        "output": result.output,
        "expected": "\n".join(result.expected),
        "comments": "\n".join(result.comments),
    }
    shown = {name: text for name, text in parts.items() if text or name == "output"}
    return json_text({name: shorten(text, FAILURE_CHARACTERS) for name, text in shown.items()})


def _format_means(values: Mapping[str, float]) -> str:
    """Return the values that are not zero, on one line."""
    # The runtime differs from run to run, and would give the same request a different prompt.
    shown = (
        f"{name} {value:.3g}" for name, value in values.items() if value and name != "runtime:"
    )
    return one_line(", ".join(shown), 1000)


def fair_limit(sizes: Iterable[int], total: int) -> int:
    """Return how many characters one text may take. Long texts share what short ones leave."""
    remaining = total
    longest_first = sorted(sizes, reverse=True)
    while longest_first and longest_first[-1] <= remaining // len(longest_first):
        remaining -= longest_first.pop()
    return max(remaining // len(longest_first), 2) if longest_first else total


def _take_within(texts: Iterable[str], characters: int) -> Iterator[str]:
    """Yield texts until the next one would make their total length exceed the limit."""
    for text in texts:
        characters -= len(text)
        if characters < 0:
            return
        yield text


@functools.cache
def _templates() -> jinja2.Environment:
    """Return the template loader. jinja2 is imported late, since a fork server may not need it."""
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "prompts"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters["json"] = json_text
    return templates
