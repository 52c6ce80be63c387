"""Lays out the loss chart and the lineage chart. The template `charts.html` draws them as SVG."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.workspace.records import GenerationSummary, Round

# The loss chart. Vertical sizes are in pixels, and horizontal ones in percent of the width.
HEIGHT = 240
_MARGIN_TOP = 14
_MARGIN_BOTTOM = 36
_PLOT_LEFT = 2
_PLOT_WIDTH = 95
_TICK_LABEL_OFFSET = 16
_MAX_TICKS = 8
"""More round numbers would overlap on a phone."""
_MAX_GRID_STEPS = 5
"""More grid lines would crowd a chart of this height."""
_MIN_HEADROOM = 0.1
"""A challenger whose loss is at most this much above the champion's is always on the scale."""

# The lineage chart, in pixels.
_COLUMN_WIDTH = 68
_ROW_HEIGHT = 34
_MARGIN_X = 30
_MARGIN_Y = 20


class Mark(NamedTuple):
    """Places a dot, a node or a label. `kind` is its CSS class, and `note` is for its tooltip."""

    x: float
    y: float
    label: str = ""
    kind: str = ""
    note: str = ""


Segment = tuple[Mark, Mark]


class LossChart(NamedTuple):
    """Holds the grid lines, the round numbers, the champion's line and the challengers' dots.

    `x` is in percent, so that the chart fits any width and its text keeps its size.
    """

    levels: list[Mark]
    ticks: list[Mark]
    line: list[Segment]
    dots: list[Mark]
    height: int = HEIGHT


class LineageChart(NamedTuple):
    """Holds a node for each generation, and an edge from each parent to its child."""

    nodes: list[Mark]
    edges: list[Segment]
    width: float
    height: float


class _Duel(NamedTuple):
    """Holds the train losses that one duel measured."""

    round_index: int
    challenger: str
    decision: str
    champion_loss: float
    challenger_loss: float

    @property
    def winner_loss(self) -> float:
        return self.challenger_loss if self.decision == "promoted" else self.champion_loss


def loss_chart(rounds: Sequence[Round]) -> LossChart | None:
    """Lay out the train loss of the champion and its challengers. Return None without a duel."""
    duels = [
        _Duel(record.round_index, c.id, c.decision, c.champion_scalar, c.scalar)
        for record in rounds
        for c in record.challengers
        if c.champion_scalar is not None and c.scalar is not None
    ]
    if not duels:
        return None
    line_losses = [loss for duel in duels for loss in (duel.champion_loss, duel.winner_loss)]
    # The scale ignores far higher losses, or one crashing challenger would flatten the line.
    highest = max(line_losses)
    ceiling = highest + max(highest - min(line_losses), abs(highest), _MIN_HEADROOM)
    dot_losses = [duel.challenger_loss for duel in duels if duel.challenger_loss <= ceiling]
    levels = _grid_levels([*line_losses, *dot_losses])
    first = duels[0].round_index - 1
    last = duels[-1].round_index

    def x(index: float) -> float:
        return round(_PLOT_LEFT + _PLOT_WIDTH * (index - first) / (last - first), 2)

    def y(loss: float) -> float:
        share = (min(loss, levels[-1]) - levels[0]) / (levels[-1] - levels[0])
        return round(_MARGIN_TOP + (HEIGHT - _MARGIN_TOP - _MARGIN_BOTTOM) * (1 - share), 1)

    def note(loss: float) -> str:
        return f"{loss:.3f}, off the scale" if loss > levels[-1] else f"{loss:.3f}"

    corners = [Mark(x(first), y(duels[0].champion_loss))]
    dots = []
    for duel in duels:
        at = x(duel.round_index)
        loss = duel.challenger_loss
        corners += [Mark(at, y(duel.champion_loss)), Mark(at, y(duel.winner_loss))]
        dots.append(Mark(at, y(loss), duel.challenger, duel.decision, note(loss)))
    ticks = range(first + 1, last + 1, math.ceil((last - first) / _MAX_TICKS))
    return LossChart(
        [Mark(0, y(level), f"{level:.6g}") for level in levels],
        [
            Mark(x(index), HEIGHT - _MARGIN_BOTTOM + _TICK_LABEL_OFFSET, str(index))
            for index in ticks
        ],
        [(a, b) for a, b in pairwise(corners) if a != b],
        dots,
    )


def _grid_levels(values: Sequence[float]) -> list[float]:
    """Return evenly spaced round numbers that cover the values, and start at 0 or below."""
    low = min(0, *values)
    high = max(values)
    span = high - low or 1
    unit = 10 ** math.floor(math.log10(span / _MAX_GRID_STEPS))
    steps = (unit * factor for factor in (1, 2, 5, 10))
    step = next(size for size in steps if span / size <= _MAX_GRID_STEPS + FLOAT_TOLERANCE)
    bottom = math.floor(low / step)
    top = max(math.ceil(high / step), bottom + 1)
    return [round(n * step, 12) for n in range(bottom, top + 1)]


def lineage_chart(
    rounds: Sequence[Round], generations: Sequence[GenerationSummary]
) -> LineageChart | None:
    """Lay out which generation came from which. Return None if there is no round.

    Challengers that were proposed together share a column. Champions are in the top row.
    """
    if not rounds:
        return None
    by_id = {generation.id: generation for generation in generations}
    root = rounds[0].champion_before
    nodes = {root: Mark(_MARGIN_X, _MARGIN_Y, root, "promoted")}
    columns: dict[tuple[int, int], int] = {}
    rows_used: Counter[int] = Counter()
    for record in rounds:
        for slot in record.slots:
            if found := by_id.get(slot.generation or ""):
                column = columns.setdefault((record.round_index, slot.fork), len(columns) + 1)
                row = 0
                if found.decision != "promoted":
                    rows_used[column] += 1
                    row = rows_used[column]
                nodes[found.id] = Mark(
                    _MARGIN_X + _COLUMN_WIDTH * column,
                    _MARGIN_Y + _ROW_HEIGHT * row,
                    found.id,
                    found.decision or "",
                    f"round {record.round_index}",
                )
    edges = [
        (nodes[parent], node)
        for name, node in nodes.items()
        if name != root and (parent := by_id[name].parent_id) in nodes
    ]
    width = max(node.x for node in nodes.values()) + _MARGIN_X
    height = max(node.y for node in nodes.values()) + _MARGIN_Y
    return LineageChart(list(nodes.values()), edges, width, height)
