"""Declares our hooks, for other plugins and for `conftest.py`.

All are called on the main thread of the controller, and never on an xdist worker.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from zicato.engine.events import RunFinished
    from zicato.jobs.evolve.events import DuelDecided, Promoted, RoundFinished
    from zicato.tournament.field import Structure

hookspec = pluggy.HookspecMarker("pytest")


@hookspec
def pytest_zicato_run_finished(run: RunFinished) -> None:
    """Called when a run has been made and graded, but not for a cached run or an outage."""


@hookspec
def pytest_zicato_duel_decided(duel: DuelDecided) -> None:
    """Called when the gate has decided between the champion and a finalist."""


@hookspec
def pytest_zicato_promoted(generation: Promoted) -> None:
    """Called when a challenger has become champion."""


@hookspec
def pytest_zicato_round_finished(round: RoundFinished) -> None:
    """Called when a round has been closed and stored."""


@hookspec
def pytest_zicato_structures() -> Mapping[str, type[Structure]]:
    """Return more tournament structures, by the names that `scoring.json` may use."""
    raise NotImplementedError
