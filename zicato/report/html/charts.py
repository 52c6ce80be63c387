"""Where the marks of the charts go. The templates draw them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from zicato.workspace.records import GenerationSummary, Round

HEIGHT, _TOP, _BOTTOM = 240, 14, 36
_COLUMN, _ROW, _EDGE = 68, 34, 30


class Mark(NamedTuple):
    x: float
    y: float
    label: str = ""
    kind: str = ""
    note: str = ""


Segment = tuple[Mark, Mark]


class LossChart(NamedTuple):
    """`x` is in percent, so that the chart fits any width and its text keeps its size."""

    levels: list[Mark]
    ticks: list[Mark]
    line: list[Segment]
    dots: list[Mark]
    height: int = HEIGHT


class LineageChart(NamedTuple):
    nodes: list[Mark]
    edges: list[Segment]
    width: float
    height: float


def loss_chart(rounds: Sequence[Round]) -> LossChart | None:
    """The champion's train loss as each duel measured it, and the challengers that it met."""
    duels = [
        (record.round_index, c, c.champion_scalar, c.scalar)
        for record in rounds
        for c in record.challengers
        if c.champion_scalar is not None and c.scalar is not None
    ]
    if not duels:
        return None
    held = [
        loss
        for _, c, before, after in duels
        for loss in (before, after if c.decision == "promoted" else before)
    ]
    # One crashing challenger must not flatten the champion's line.
    ceiling = max(held) + max(max(held) - min(held), abs(max(held)), 0.1)
    levels = _levels([*held, *(after for *_, after in duels if after <= ceiling)])
    first, last = duels[0][0] - 1, duels[-1][0]

    def x(index: float) -> float:
        return round(2 + 95 * (index - first) / (last - first), 2)

    def y(loss: float) -> float:
        share = (min(loss, levels[-1]) - levels[0]) / (levels[-1] - levels[0])
        return round(_TOP + (HEIGHT - _TOP - _BOTTOM) * (1 - share), 1)

    def note(loss: float) -> str:
        return f"{loss:.3f}, off the scale" if loss > levels[-1] else f"{loss:.3f}"

    corners = [Mark(x(first), y(duels[0][2]))]
    for (index, *_), before, after in zip(duels, held[::2], held[1::2], strict=True):
        corners += [Mark(x(index), y(before)), Mark(x(index), y(after))]
    dots = [Mark(x(index), y(loss), c.id, c.decision, note(loss)) for index, c, _, loss in duels]
    ticks = range(first + 1, last + 1, math.ceil((last - first) / 8))
    return LossChart(
        [Mark(0, y(level), f"{level:.6g}") for level in levels],
        [Mark(x(index), HEIGHT - _BOTTOM + 16, str(index)) for index in ticks],
        [(a, b) for a, b in pairwise(corners) if a != b],
        dots,
    )


def _levels(values: Sequence[float]) -> list[float]:
    low, high = min(0, *values), max(values)
    span = high - low or 1
    unit = 10 ** math.floor(math.log10(span / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if span / (unit * factor) <= 5 + 1e-9)
    bottom = math.floor(low / step)
    return [round(n * step, 12) for n in range(bottom, max(math.ceil(high / step), bottom + 1) + 1)]


def lineage_chart(
    rounds: Sequence[Round], generations: Sequence[GenerationSummary]
) -> LineageChart | None:
    """A column for each time that challengers were forked. Champions are in the top row."""
    if not rounds:
        return None
    kin, root = {k.id: k for k in generations}, rounds[0].champion_before
    nodes = {root: Mark(_EDGE, _EDGE - 10, root, "promoted")}
    columns: dict[tuple[int, int], int] = {}
    filled: Counter[int] = Counter()
    for record in rounds:
        for slot in record.slots:
            if found := kin.get(slot.generation or ""):
                column = columns.setdefault((record.round_index, slot.fork), len(columns) + 1)
                filled[column] += found.decision != "promoted"
                row = 0 if found.decision == "promoted" else filled[column]
                place = _EDGE + _COLUMN * column, _EDGE - 10 + _ROW * row
                nodes[found.id] = Mark(
                    *place, found.id, found.decision or "", f"round {record.round_index}"
                )
    edges = [
        (nodes[parent], node)
        for name, node in nodes.items()
        if name != root and (parent := kin[name].parent_id) in nodes
    ]
    width, height = max(n.x for n in nodes.values()), max(n.y for n in nodes.values())
    return LineageChart(list(nodes.values()), edges, width + _EDGE, height + _EDGE - 10)
