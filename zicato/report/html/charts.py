"""Lays out the charts. The template `charts.html` draws them as SVG."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from zicato.report.pass_rates import percent
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.workspace.records import Challenger, GenerationSummary, Round

# Plots. Vertical sizes are in pixels, and horizontal ones in percent of the width.
HEIGHT = 240
_MARGIN_TOP = 18
_MARGIN_BOTTOM = 36
_PLOT_LEFT = 4
_PLOT_WIDTH = 90
_TICK_Y = HEIGHT - _MARGIN_BOTTOM + 16
_LINE_HEIGHT = 14
_LABEL_WIDTH = 25
_MOST_LABELS = 12
_RATE_LEVELS = (0, 0.25, 0.5, 0.75, 1)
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


class Plot(NamedTuple):
    """Holds the grid lines, the ticks, the lines, the dots and the labels of a plot.

    `x` is in percent, so that the plot fits any width and its text keeps its size.
    """

    title: str
    x_title: str
    levels: list[Mark]
    ticks: list[Mark]
    line: list[Segment]
    dots: list[Mark]
    labels: Sequence[Mark] = ()
    """The `kind` of each says which end of its text is at its place."""
    height: int = HEIGHT


class Rated(NamedTuple):
    """Holds one dot of a plot of pass rates."""

    name: str
    x: float
    rate: float
    bounds: tuple[float, float] | None = None


class LineageChart(NamedTuple):
    """Holds a node for each generation, and an edge from each parent to its child."""

    nodes: list[Mark]
    edges: list[Segment]
    width: float
    height: float


class _Duel(NamedTuple):
    """Holds the train losses, or the pass rates, that one duel measured."""

    round_index: int
    challenger: str
    decision: str
    champion_value: float
    challenger_value: float

    @property
    def winner_value(self) -> float:
        return self.challenger_value if self.decision == "promoted" else self.champion_value


def loss_chart(rounds: Sequence[Round]) -> Plot | None:
    """Lay out the train loss of the champion and its challengers. Return None without a duel."""
    if not (duels := _duels(rounds, lambda c: (c.champion_scalar, c.scalar))):
        return None
    line_losses = [loss for duel in duels for loss in (duel.champion_value, duel.winner_value)]
    # The scale ignores far higher losses, or one crashing challenger would flatten the line.
    highest = max(line_losses)
    ceiling = highest + max(highest - min(line_losses), abs(highest), _MIN_HEADROOM)
    dot_losses = [duel.challenger_value for duel in duels if duel.challenger_value <= ceiling]
    levels = _grid_levels([*line_losses, *dot_losses])
    return _over_rounds("The champion's loss over rounds", duels, levels, "{:.3g}".format)


def pass_rate_chart(rounds: Sequence[Round]) -> Plot | None:
    """Lay out the train pass rate of the champion and its challengers, if any is known."""
    duels = _duels(rounds, lambda c: (c.champion_pass_rate, c.pass_rate))
    title = "The champion's pass rate over rounds"
    return _over_rounds(title, duels, _RATE_LEVELS, percent) if duels else None


def cost_plot(variants: Sequence[Rated], x_title: str, spell: Callable[[float], str]) -> Plot:
    """Lay out each variant's pass rate against its cost. `spell` puts a cost into words."""
    costs = _grid_levels([variant.x for variant in variants])
    ticks = {cost: spell(cost) for cost in costs[:: 1 + len(costs) // 5]}
    return _rate_plot("Pass rate against cost", x_title, variants, ticks, costs[-1])


def history_plot(results: Sequence[Rated], dates: Sequence[str]) -> Plot:
    """Lay out pass rates in order of time. The `x` of each is an index into `dates`."""
    step = math.ceil(len(dates) / (_MAX_TICKS // 2))
    ticks = {float(index): dates[index] for index in range(0, len(dates), step)}
    return _rate_plot("Pass rate over time", "", results, ticks, max(len(dates) - 1, 1))


def _rate_plot(
    title: str, x_title: str, points: Sequence[Rated], ticks: Mapping[float, str], last: float
) -> Plot:
    def place(x: float, rate: float, *more: str) -> Mark:
        return Mark(_x(x / last), _y(rate, _RATE_LEVELS), *more)

    ranges = [
        (place(p.x, p.bounds[0], "", "range"), place(p.x, p.bounds[1])) for p in points if p.bounds
    ]
    labels: list[Mark] = []
    for point in sorted(points, key=lambda p: -p.rate) if len(points) <= _MOST_LABELS else ():
        label = place(point.x, point.rate, point.name, "end" if point.x > last / 2 else "start")
        near = [other.y + _LINE_HEIGHT for other in labels if abs(other.x - label.x) < _LABEL_WIDTH]
        labels.append(label._replace(y=max([label.y + 4, *near])))
    return Plot(
        title,
        x_title,
        [Mark(0, _y(level, _RATE_LEVELS), percent(level)) for level in _RATE_LEVELS],
        [Mark(_x(x / last), _TICK_Y, label) for x, label in ticks.items()],
        ranges,
        [place(p.x, p.rate, p.name, "rated", percent(p.rate)) for p in points],
        labels,
    )


def _duels(
    rounds: Sequence[Round], values: Callable[[Challenger], tuple[float | None, float | None]]
) -> list[_Duel]:
    pairs = ((record, c, *values(c)) for record in rounds for c in record.challengers)
    return [
        _Duel(record.round_index, c.id, c.decision, champion, challenger)
        for record, c, champion, challenger in pairs
        if champion is not None and challenger is not None
    ]


def _over_rounds(
    title: str, duels: Sequence[_Duel], levels: Sequence[float], spell: Callable[[float], str]
) -> Plot:
    first = duels[0].round_index - 1
    last = duels[-1].round_index

    def place(index: float, value: float, *more: str) -> Mark:
        return Mark(_x((index - first) / (last - first)), _y(value, levels), *more)

    corners = [place(first, duels[0].champion_value)]
    dots = []
    too_high = []
    for duel in duels:
        at, value = duel.round_index, duel.challenger_value
        corners += [place(at, duel.champion_value), place(at, duel.winner_value)]
        dots.append(
            place(at, value, duel.challenger, duel.decision, f"{duel.decision}, {spell(value)}")
        )
        if value > levels[-1]:
            too_high.append(Mark(dots[-1].x, dots[-1].y - 6, "▲", "middle"))
    ticks = range(first + 1, last + 1, math.ceil((last - first) / _MAX_TICKS))
    return Plot(
        title,
        "round",
        [Mark(0, _y(level, levels), spell(level)) for level in levels],
        [Mark(place(index, 0).x, _TICK_Y, str(index)) for index in ticks],
        [(a, b) for a, b in pairwise(corners) if a != b],
        dots,
        too_high,
    )


def _x(share: float) -> float:
    return round(_PLOT_LEFT + _PLOT_WIDTH * share, 2)


def _y(value: float, levels: Sequence[float]) -> float:
    share = (min(value, levels[-1]) - levels[0]) / (levels[-1] - levels[0])
    return round(_MARGIN_TOP + (HEIGHT - _MARGIN_TOP - _MARGIN_BOTTOM) * (1 - share), 1)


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
