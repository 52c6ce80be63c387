"""Successive halving: a few entries eliminate most challengers, and more entries rank the rest."""

from __future__ import annotations

import itertools
import math

from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament.field import Field, Standings


class Racing:
    """After each stage, keeps the best 1 in `eta` challengers, and runs them on more entries."""

    def play(self, field: Field) -> Standings:
        params = field.params
        eta = params["eta"]
        budget = params["matchup_budget_seconds"]
        chosen = set(params["board_ids"] or ())
        board = [entry for entry in field.entries if entry in chosen] or field.entries
        share = math.ceil(params["board_fraction"] * len(board) - FLOAT_TOLERANCE)
        size = max(params["rung0_board_size"] or share, 1)
        replicates = params["replicates"]
        alive = field.fork()
        out: list[str] = []
        for rung in itertools.count():
            if len(alive) < 2:
                break
            seconds = budget and budget * len(alive)  # a stage is one matchup per challenger
            keep = max(1, len(alive) // eta)
            scalars = field.scalars(alive, board[:size], replicates, seconds)
            order = field.rank(scalars, f"rung {rung}", keep)
            alive = order[:keep]
            out = order[keep:] + out
            if size >= len(board):
                replicates += params["replicates"]
            size *= eta
        return Standings(alive + out, final_seconds=params["final_rung_budget_seconds"] or budget)
