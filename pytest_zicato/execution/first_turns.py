"""Makes the first turn of marked tests before their items run, so that many can be in flight.

The tests still run one by one, and each then finds its first reply waiting.
"""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import pytest

from pytest_zicato.execution import timeouts
from pytest_zicato.marked.opening import Opening
from zicato._util import clock
from zicato.running.run import Run
from zicato.running.server_pool import ServerPool, split_environment

Prepare = Callable[[Mapping[str, str]], Run]
"""Returns a run that has not started, with these environment variables."""

_DISCARDED = (
    "a marked test's first message or its environment variables were not as expected, so each "
    "worker now runs marked tests one at a time. Replies that were made early for other variables "
    "are not used, and their cost is not counted."
)


class _Offer(NamedTuple):
    """Describes a test's first turn. `name` is the test's node id."""

    name: str
    opening: Opening
    prepare: Prepare


class _Turn(NamedTuple):
    """Holds a run after its first turn, and how long that took."""

    run: Run
    seconds: float


class FirstTurns:
    """Starts first turns on threads, at most `slots` ahead of the tests. Any thread may offer one.

    The first test that runs in some setting shows which environment variables that gives. Only
    then can the other tests in that setting start early.
    """

    def __init__(self, config: pytest.Config, pool: ServerPool, *, slots: int) -> None:
        self._pool = pool
        self._slots = slots
        self._threads = ThreadPoolExecutor(slots, "zicato-first-turn")
        self._lock = threading.Lock()
        self._environments: dict[Hashable, dict[str, str]] = {}
        self._waiting: dict[Hashable, _Offer] = {}
        self._started: dict[Hashable, tuple[Opening, Future[_Turn]]] = {}
        self._is_trusted = True
        config.add_cleanup(self._close)

    def offer(
        self, key: Hashable, name: str, opening: Opening, prepare: Prepare
    ) -> Future[_Turn] | None:
        """Queue a test's first turn, and return its future if it could start at once."""
        with self._lock:
            self._waiting[key] = _Offer(name, opening, prepare)
            if opening.setting in self._environments:
                self._start_waiting()
            return self._started[key][1] if key in self._started else None

    def take(
        self, key: Hashable, item: pytest.Item, warn: Callable[[str], None], message: str
    ) -> Run | None:
        """Return the run to which `message` was sent early, or None if the test must send it."""
        environment = dict(os.environ)
        with self._lock:
            if offer := self._waiting.pop(key, None):
                self._environments.setdefault(offer.opening.setting, environment)
                self._start_waiting(in_use=1)
            if key not in self._started:
                return None
            opening, future = self._started[key]
        expected = self._environments[opening.setting]
        is_same = split_environment(expected)[0] == split_environment(environment)[0]
        if opening.message != message or not is_same:
            if self._is_trusted:
                warn(_DISCARDED)
            self._is_trusted = False
            return None
        with timeouts.untimed(item):
            run, seconds = future.result()
        if 0 < (limit := timeouts.timeout_of(item)) < seconds:  # Its timer could not see the turn.
            pytest.fail(timeouts.timeout_message(limit))
        with self._lock:
            del self._started[key]
        return run

    def release(self, key: Hashable) -> None:
        """End the turn of a test that has ended without taking it, and start the next."""
        with self._lock:
            self._waiting.pop(key, None)
            if started := self._started.pop(key, None):
                started[1].add_done_callback(_close_run)
            self._start_waiting()

    def _start_waiting(self, *, in_use: int = 0) -> None:
        room = self._slots - len(self._started) - in_use if self._is_trusted else 0
        known = (k for k, o in self._waiting.items() if o.opening.setting in self._environments)
        for key in list(itertools.islice(known, max(room, 0))):
            offer = self._waiting.pop(key)
            self._started[key] = offer.opening, self._threads.submit(self._first_turn, offer)

    def _first_turn(self, offer: _Offer) -> _Turn:
        started = clock.now()
        environment = self._environments[offer.opening.setting]
        run = offer.prepare(environment | {"PYTEST_CURRENT_TEST": f"{offer.name} (call)"})
        try:
            run.say(offer.opening.message)
        except BaseException:
            run.close()
            raise
        return _Turn(run, clock.now() - started)

    def _close(self) -> None:
        self._pool.cancellation.cancel()
        self._threads.shutdown(cancel_futures=True)
        for _, future in self._started.values():
            _close_run(future)


def _close_run(future: Future[_Turn]) -> None:
    if not future.cancelled() and future.exception() is None:
        future.result().run.close()
