"""Hill climbing: cheap comparisons move a provisional leader, and only the last meets the gate."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from zicato.scoring.loss import Loss
from zicato.tournament.evaluator import Cell
from zicato.tournament.field import Field, Standings

SMALLEST_SLICE = 10
"""The fewest runs on which a challenger is ranked. Fewer would rank mostly by luck."""
RUNS_PER_PROPOSAL = 40
"""Under a cap, the slice is sized as if each proposal could have this many of the cap's runs."""
SLICES_PER_PROPOSAL = 2.25
"""A proposal costs two slices for the halving, and on average a quarter for the leader's runs."""
SLICES_PER_STAGE = 4
"""The winner of a stage has run this many slices."""
LEADER_RUNS = 3
"""The most runs of the leader per entry. With one, a lucky leader could hold off better ones."""
FINAL_SHARE = 0.2
FEWEST_FINAL_SWEEPS = 2
"""The final keeps this share of a cap, and at least this many sweeps, so that it can promote."""


class Climb:
    """In each stage, the leader's children are halved down to one, which may take the lead."""

    def play(self, field: Field) -> Sequence[str] | Standings:
        size, budget = _plan(field)
        cells = ((entry, index) for index in itertools.count() for entry in field.entries)
        leaders = [field.champion]
        known = field.losses(leaders, [(entry, 0) for entry in field.entries])[field.champion]
        for stage in itertools.count(1):
            width = _width(field, size, budget, stage)
            if not width:
                break
            leader = leaders[-1]
            used = list(itertools.islice(cells, SLICES_PER_STAGE * size))
            lacking = _cells_to_run(field, leader, used, known)
            field.will_need([leader], lacking)
            if not (children := field.fork(width, leader)):
                break
            winner = _halve(field, children, used, size, f"stage {stage}")
            for entry, losses in field.losses([leader], lacking)[leader].items():
                known.setdefault(entry, []).extend(losses)
            if _overtakes(field, winner, leader, used, known, f"stage {stage} lead"):
                leaders.append(winner)
                known = {}  # the runs that made it leader overstate how good it is
        final_sweeps = None
        if cap := field.allowance:
            left = cap.runs - field.spent - cap.reserved
            final_sweeps = max(1, left // (2 * len(field.entries)))
        return Standings(leaders[:0:-1], final_sweeps=final_sweeps)


class ClimbIfCapped(Climb):
    """Climbs if a run cap pays for it. Otherwise one challenger goes straight to the gate."""

    def play(self, field: Field) -> Sequence[str] | Standings:
        if field.allowance and _width(field, *_plan(field), stage=1) > 1:
            return super().play(field)
        return field.fork(1)


def _plan(field: Field) -> tuple[int, int | None]:
    """Return the number of cells in a slice, and the runs that the stages may use together."""
    size = field.params["slice_size"]
    cap = field.allowance
    if cap is None:
        return size or SMALLEST_SLICE, None
    final = max(round(FINAL_SHARE * cap.runs), 2 * FEWEST_FINAL_SWEEPS * len(field.entries))
    budget = cap.runs - max(final, cap.least_for_final) - cap.reserved
    proposals = max(cap.runs / RUNS_PER_PROPOSAL, 1)
    return size or max(SMALLEST_SLICE, int(budget / (SLICES_PER_PROPOSAL * proposals))), budget


def _width(field: Field, size: int, budget: int | None, stage: int) -> int:
    """Return how many challengers a stage can have. That falls to none as the budget runs out."""
    full: int = field.params["field_size"]
    if budget is None:
        return full if stage <= field.params["stages"] else 0

    def worst_case(width: int) -> int:
        halving = sum(challengers * cells for challengers, cells in _steps(width, size))
        leader = min(SLICES_PER_STAGE * size, len(field.entries))
        return halving + leader

    left = budget - field.spent
    return next((width for width in range(full, 0, -1) if worst_case(width) <= left), 0)


def _steps(width: int, size: int) -> list[tuple[int, int]]:
    """Return, for each step of the halving, how many challengers run on how many further cells."""
    return [(width, size), (max(width // 2, min(width, 2)), size), (min(width, 2), 2 * size)]


def _halve(field: Field, alive: list[str], cells: Sequence[Cell], size: int, stage: str) -> str:
    """Eliminate all challengers but one, which has then run all the cells, and return it."""
    end = 0
    steps = _steps(len(alive), size)
    for step, (_, more) in enumerate(steps):
        end += more
        keep = steps[step + 1][0] if step + 1 < len(steps) else 1
        if len(alive) <= steps[-1][0]:  # these all reach the last step, so its runs need not wait
            field.will_need(alive, cells[end:])
        scalars = field.scalars_on(alive, cells[:end])
        alive = field.rank(scalars, f"{stage}.{step + 1}", keep)[:keep]
    return alive[0]


def _cells_to_run(
    field: Field, leader: str, used: Sequence[Cell], known: dict[str, list[Loss]]
) -> list[Cell]:
    """Return one of a stage's cells for each entry on which the leader has too few runs."""
    # The champion has run every entry at index 0 already.
    cells = {e: (e, index) for e, index in used if index or leader != field.champion}
    return [cell for entry, cell in cells.items() if len(known.get(entry, ())) < LEADER_RUNS]


def _overtakes(
    field: Field,
    winner: str,
    leader: str,
    used: list[Cell],
    known: dict[str, list[Loss]],
    stage: str,
) -> bool:
    """Return whether a stage's winner beats the leader, whose runs are `known`."""
    theirs = field.losses([winner], [cell for cell in used if cell[0] in known])[winner]
    scalars = {
        leader: field.score(leader, {entry: known[entry] for entry in theirs}),
        winner: field.score(winner, theirs),
    }
    return field.rank(scalars, stage)[0] == winner  # a tie goes to the leader, who is older
