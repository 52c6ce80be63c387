"""Filling in the files of `prompts/`. Each part has a limit, so that the whole has one."""

from __future__ import annotations

import functools
import json
import random
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from zicato._util.text import one_line, shorten
from zicato.mutation.point import Point
from zicato.proposing.request import EntryResult, PastExperiment, ProposalRequest

if TYPE_CHECKING:
    import jinja2

BRIEF_CHARACTERS = 8_000
POINT_CHARACTERS = 32_000
"""For the contents of all points. Their headings may take as much again."""
FAILURES = 12
FAILURE_CHARACTERS = 600
"""For each of a failure's input, output, answer and comments."""
LIST_CHARACTERS = 8_000


def render(name: str, **values: object) -> str:
    return _templates().get_template(f"{name}.md").render(values).strip()


def steer(turn: int) -> str:
    steers = render("steers").splitlines()
    return steers[turn % len(steers)]


def task(request: ProposalRequest) -> str:
    feedback, share = request.feedback, _share(len(p.content) for p in request.points.values())
    headings = _within(map(_heading, request.points.values()), POINT_CHARACTERS)
    shown = [point for point, _ in zip(request.points.values(), headings, strict=False)]
    wrong = [result for result in feedback.results if _went_wrong(result)]
    # Not by `request.seed`: all samples of a slot, and their critic, see the same failures.
    random.Random(f"{request.round_index}/{request.slot}").shuffle(wrong)
    latest_first = (experiment_line(past) for past in reversed(request.memory))
    return render(
        "task",
        brief=shorten(request.brief.strip(), BRIEF_CHARACTERS),
        points=[(point, shorten(point.content, share)) for point in shown],
        more_points=len(request.points) - len(shown),
        feedback=feedback,
        channels=_figures(feedback.channels),
        drift=_figures(feedback.drift_counts),
        failures=[_failure(result) for result in wrong[:FAILURES]],
        exemplars=list(_within(map(_json, feedback.exemplars), LIST_CHARACTERS)),
        memory=list(_within(latest_first, LIST_CHARACTERS))[::-1],
        steer=request.steer,
        error=request.error,
    )


def experiment_line(past: PastExperiment) -> str:
    points = one_line(", ".join(patch["mutation_id"] for patch in past.patches), 100)
    fate = f"{past.decision} ({past.reason})" if past.reason else past.decision
    if (delta := past.scalar_delta) is not None:
        fate += f"; the loss {'fell' if delta < 0 else 'rose' if delta > 0 else 'did not move'}"
    return f"{past.generation} [{points}] {one_line(past.hypothesis['core_idea'])}: {fate}"


def _heading(point: Point) -> str:
    return f"<point id= kind= file= {point.id} {point.path} {point.attributes}></point>"


def _went_wrong(result: EntryResult) -> bool:
    return result.passed is False or bool(result.comments) or (result.score or 1) < 1


def _failure(result: EntryResult) -> str:
    parts = {
        "input": result.input,
        "output": result.output,
        "expected": "\n".join(result.expected),
        "comments": "\n".join(result.comments),
    }
    return _json(
        {k: shorten(v, FAILURE_CHARACTERS) for k, v in parts.items() if v or k == "output"}
    )


def _figures(values: Mapping[str, float]) -> str:
    # Time differs from run to run, and would make the same request a different prompt.
    shown = (
        f"{name} {value:.3g}" for name, value in values.items() if value and name != "runtime:"
    )
    return one_line(", ".join(shown), 1000)


def _share(sizes: Iterable[int]) -> int:
    """The most that one point may take. What short points leave goes to long ones."""
    left, waiting = POINT_CHARACTERS, sorted(sizes, reverse=True)
    while waiting and waiting[-1] <= left // len(waiting):
        left -= waiting.pop()
    return max(left // len(waiting), 2) if waiting else POINT_CHARACTERS


def _within(texts: Iterable[str], room: int) -> Iterator[str]:
    for text in texts:
        if (room := room - len(text)) < 0:
            return
        yield text


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@functools.cache
def _templates() -> jinja2.Environment:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "prompts"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters["json"] = _json
    return templates
