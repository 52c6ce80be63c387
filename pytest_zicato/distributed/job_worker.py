"""Runs a job's requests on an xdist worker. `backend.py` explains the tickets."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Sequence
from typing import Any

import pytest

from pytest_zicato.distributed import _compat, messages
from pytest_zicato.distributed.process import open_server_pool
from pytest_zicato.execution.job_items import JobItems
from zicato.contract.board import parse_board
from zicato.contract.scoring import parse_scoring


class JobWorker:
    """Makes an item for each request that the controller sends. This is a pytest plugin."""

    def __init__(self, config: pytest.Config) -> None:
        encoded, self._channel, self._in_flight = _compat.worker_input(config)[messages.JOB]
        job = messages.WorkerJob.decode(encoded)
        pool = open_server_pool(config, job.project, job.seed)
        board = parse_board(job.board_text, "board").with_tests(job.project.tests)
        scoring, _ = parse_scoring(job.scoring_text, "scoring")
        self._items = JobItems(
            config, pool, board, scoring, warn=self._warn, in_flight=self._in_flight
        )
        self._granted: set[int] = set()
        self._item_of_ticket: dict[int, pytest.Item] = {}
        self._channel.setcallback(self._receive, endmarker=None)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None]:
        """Send the ids of the entries, so that they arrive before xdist's own message."""
        self._channel.send((messages.COLLECTED, *self._items.entry_ids(session)))
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        _compat.resolve_on_demand(session, messages.FIRST_TICKET, self.resolve)
        return (yield)

    def resolve(self, ticket: int) -> pytest.Item:
        """Return the item of a ticket, or a placeholder if it has not been granted yet."""
        if ticket in self._granted:
            self._granted.remove(ticket)
            self._item_of_ticket[ticket] = self._items.next_item()
            # xdist looks up only the current item and the next, so older ones can go.
            self._item_of_ticket.pop(ticket - 2, None)
        return self._item_of_ticket.get(ticket) or self._items.placeholder

    def _receive(self, message: Sequence[Any] | None) -> None:
        """Act on a message from the controller, on execnet's thread."""
        pool = self._items.pool
        if message is None:  # The controller is stopping, or has died.
            pool.cancellation.cancel()
            return
        kind, data = message
        if kind == messages.SNAPSHOT:
            pool.add_snapshot(messages.decode_snapshot(data))
        elif kind == messages.RUN:
            self._items.launch(messages.decode_request(data), self._ask_for_grant)
        elif kind == messages.GRANT:
            self._granted.add(data)
        elif kind == messages.RETIRE:
            pool.retire(data)

    def _ask_for_grant(self) -> None:
        if self._in_flight > 1:  # Otherwise a grant follows each request.
            with contextlib.suppress(OSError):  # The controller has closed the channel.
                self._channel.send((messages.READY,))

    def _warn(self, text: str) -> None:
        self._channel.send((messages.WARNING, text))
