"""Explore cheaply behind a provisional leader, and spend the strict test once, at the end."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from zicato.scoring.loss import Loss
from zicato.tournament.field import Cell, Field

SMALLEST_SLICE = 10
RUNS_PER_PROPOSAL = 40
"""Under a cap, the slice is sized as if each proposal could have this many of its runs."""
SLICES_PER_PROPOSAL = 2.25
"""Two for the halving, and on average a quarter for the leader's runs."""
LEADER_RUNS = 3
"""Per entry, at most. With only one, a lucky leader could hold off better challengers."""
FINAL_SHARE = 0.2
FEWEST_FINAL_SWEEPS = 2


class Climb:
    def play(self, field: Field) -> Sequence[str]:
        size, budget = _plan(field)
        cells = ((entry, index) for index in itertools.count() for entry in field.entries)
        leaders = [field.champion]
        known = field.losses(leaders, [(entry, 0) for entry in field.entries])[field.champion]
        for stage in itertools.count(1):
            width = _width(field, size, budget, stage)
            born = field.fork(width, leaders[-1]) if width else []
            if not born:
                break
            winner, used = _halve(field, born, cells, size, f"stage {stage}")
            if _overtakes(field, winner, leaders[-1], used, known, f"stage {stage} lead"):
                leaders.append(winner)
                known = {}  # the runs that made it leader flatter it
        if cap := field.allowance:
            left = cap.runs - field.spent - cap.reserved
            field.final_sweeps = max(1, left // (2 * len(field.entries)))
        return leaders[:0:-1]


class ClimbIfCapped(Climb):
    """Climbs if a run cap pays for it. Otherwise one challenger goes straight to the gate."""

    def play(self, field: Field) -> Sequence[str]:
        if field.allowance and _width(field, *_plan(field), stage=1) > 1:
            return super().play(field)
        return field.fork(1)


def _plan(field: Field) -> tuple[int, int | None]:
    """The slice size, and the runs that exploring may use."""
    size, cap = field.params["slice_size"], field.allowance
    if cap is None:
        return size or SMALLEST_SLICE, None
    final = max(round(FINAL_SHARE * cap.runs), 2 * FEWEST_FINAL_SWEEPS * len(field.entries))
    budget = cap.runs - final - cap.reserved
    proposals = max(cap.runs / RUNS_PER_PROPOSAL, 1)
    return size or max(SMALLEST_SLICE, int(budget / (SLICES_PER_PROPOSAL * proposals))), budget


def _width(field: Field, size: int, budget: int | None, stage: int) -> int:
    """How many challengers the next stage can have: fewer, or none, as the budget ends."""
    full: int = field.params["field_size"]
    if budget is None:
        return full if stage <= field.params["stages"] else 0

    def dearest(width: int) -> int:
        steps = _steps(width, size)
        return sum(n * cells for n, cells in steps) + min(4 * size, len(field.entries))

    left = budget - field.spent
    return next((width for width in range(full, 0, -1) if dearest(width) <= left), 0)


def _steps(width: int, size: int) -> list[tuple[int, int]]:
    """How many challengers run on how many further cells."""
    return [(width, size), (max(width // 2, min(width, 2)), size), (min(width, 2), 2 * size)]


def _halve(
    field: Field, alive: list[str], cells: Iterator[Cell], size: int, stage: str
) -> tuple[str, list[Cell]]:
    used: list[Cell] = []
    steps = _steps(len(alive), size)
    for step, (_, more) in enumerate(steps):
        used += itertools.islice(cells, more)
        keep = steps[step + 1][0] if step + 1 < len(steps) else 1
        alive = field.rank(field.scalars_on(alive, used), f"{stage}.{step + 1}", keep)[:keep]
    return alive[0], used


def _overtakes(
    field: Field,
    winner: str,
    leader: str,
    used: list[Cell],
    known: dict[str, list[Loss]],
    stage: str,
) -> bool:
    # The champion has run every entry at index 0 already.
    cells = {e: (e, index) for e, index in used if index or leader != field.champion}
    thin = [cell for entry, cell in cells.items() if len(known.get(entry, ())) < LEADER_RUNS]
    for entry, losses in field.losses([leader], thin)[leader].items():
        known.setdefault(entry, []).extend(losses)
    theirs = field.losses([winner], [cell for cell in used if cell[0] in known])[winner]
    scalars = {
        leader: field.score(leader, {entry: known[entry] for entry in theirs}),
        winner: field.score(winner, theirs),
    }
    return field.rank(scalars, stage)[0] == winner  # a tie goes to the leader, who is older
