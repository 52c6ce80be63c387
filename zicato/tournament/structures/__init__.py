"""The tournament structures, each of which is a way to choose one finalist among challengers."""

from __future__ import annotations

from zicato.tournament.field import Structure
from zicato.tournament.structures.brackets import DoubleElimination, Gauntlet, SingleElimination
from zicato.tournament.structures.climb import Climb, ClimbIfCapped
from zicato.tournament.structures.racing import Racing
from zicato.tournament.structures.swiss import Swiss

STRUCTURES: dict[str, type[Structure]] = {
    "gauntlet": Gauntlet,
    "swiss": Swiss,
    "single_elim": SingleElimination,
    "double_elim": DoubleElimination,
    "racing": Racing,
    "climb": Climb,
    "climb_if_capped": ClimbIfCapped,
}
