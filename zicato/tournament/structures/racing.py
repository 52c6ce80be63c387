"""Successive halving: small slices of the board cut the field, and larger ones decide."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from zicato.tournament.field import Field


class Racing:
    def play(self, field: Field) -> Sequence[str]:
        params = field.params
        eta, budget = params["eta"], params["matchup_budget_seconds"]
        field.final_seconds = params["final_rung_budget_seconds"] or budget
        chosen = set(params["board_ids"] or ())
        board = [entry for entry in field.entries if entry in chosen] or field.entries
        size = params["rung0_board_size"] or math.ceil(params["board_fraction"] * len(board) - 1e-9)
        size, replicates = max(size, 1), params["replicates"]

        alive, out = field.fork(), list[str]()
        for rung in itertools.count():
            if len(alive) < 2:
                break
            seconds = budget and budget * len(alive)  # a rung is one matchup per challenger
            keep = max(1, len(alive) // eta)
            scalars = field.scalars(alive, board[:size], replicates, seconds)
            order = field.rank(scalars, f"rung {rung}", keep)
            alive, out = order[:keep], order[keep:] + out
            if size >= len(board):
                replicates += params["replicates"]
            size *= eta
        return alive + out
