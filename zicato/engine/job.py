"""What every job that spends runs has in common."""

from __future__ import annotations

import contextlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from zicato._util import importing
from zicato.contract.loading import Contract
from zicato.contract.settings import Project
from zicato.engine.budget import Budget, CapReached, Caps, Stopped
from zicato.engine.events import Listener
from zicato.engine.live_files import LiveFiles
from zicato.engine.scheduler import Runner, Scheduler
from zicato.errors import ConfigError, cannot_write
from zicato.isolation.client import Cancelled
from zicato.report.summary import Summary
from zicato.report.terminal.text import Line
from zicato.running.server_pool import ServerPool
from zicato.scoring.scalar import Scorer

NO_VERDICT = 2
BAD_INPUT = 4


@dataclass(frozen=True, kw_only=True)
class Options:
    seed: int = 0
    caps: Caps = field(default_factory=Caps)


class Job(ABC):
    """Made from checked input, without writing anything. Then `open`, `run`, and `close`."""

    project: Project
    contract: Contract
    summary: Summary
    status_at_cap = 0

    def __init__(self, options: Options) -> None:
        self.seed, self.ledger = options.seed, Budget(options.caps)
        self._held = contextlib.ExitStack()

    def select(self, entries: Sequence[str]) -> None:
        """The entries that pytest collected. Raises `ConfigError`."""
        if set(entries) != self.contract.board.by_id.keys():
            raise ConfigError(
                "evolve runs the whole board, since a selection would change the board under an "
                "unchanged contract. Drop paths, ::ID, -k, -m, --lf and --deselect, "
                "or edit the board."
            )

    @abstractmethod
    def open(self, listener: Listener) -> None:
        """Take what the job needs. Raises `ConfigError`."""

    @abstractmethod
    def work(self) -> None: ...

    @abstractmethod
    def lines(self, width: int, verbose: bool) -> Iterator[Line]:
        """The summary, for a terminal."""

    def attach(self, runner: Runner, pool: ServerPool, listener: Listener) -> None:
        self.pool, self.listener = pool, listener
        patience = self.project.settings.outage_patience_seconds
        self.launcher = Scheduler(runner, self.ledger, patience, listener, LiveFiles(pool))

    def run(self) -> None:
        """Blocks until `summary` is complete."""
        with contextlib.ExitStack() as stack, self.halting():
            if (seconds := self.ledger.caps.seconds) is not None:
                timer = threading.Timer(seconds, self.stop, [self.ledger.out_of_time()])
                timer.start()
                stack.callback(timer.cancel)
            self.work()

    def stop(self, reason: Stopped) -> None:
        """From any thread."""
        self.launcher.stop(reason)
        self.pool.cancellation.cancel()

    def close(self) -> None:
        self._held.close()

    @contextlib.contextmanager
    def halting(self) -> Iterator[None]:
        """Turn whatever ends the work early into the summary's reason and status."""
        try:
            try:
                yield
            except Cancelled:
                self.launcher.check()
                raise
        except (Stopped, ConfigError, OSError) as reason:
            text = cannot_write(reason) if isinstance(reason, OSError) else str(reason)
            if isinstance(reason, ConfigError):
                status = BAD_INPUT
            else:
                status = self.status_at_cap if isinstance(reason, CapReached) else NO_VERDICT
            if status or not self.summary.stopped:
                self.summary.stopped, self.summary.exit_status = text, status


def make_scorer(contract: Contract) -> Scorer:
    spec = contract.scoring.scalar_fn
    return Scorer(contract.scoring, contract.board, importing.load(spec) if spec else None)
