"""What a job is, and what it has while it runs."""

from __future__ import annotations

import contextlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, TypeVar

from zicato._util import clock, importing
from zicato.contract.loading import Contract
from zicato.contract.settings import Project
from zicato.engine.budget import Budget
from zicato.engine.events import Listener
from zicato.engine.options import Options
from zicato.engine.results import Result
from zicato.engine.runner import Runner
from zicato.engine.scheduler import Scheduler
from zicato.engine.stops import CAPS, Stop, StopCode, Stopped
from zicato.engine.working_tree_watch import WorkingTreeWatch
from zicato.errors import ConfigError, cannot_write
from zicato.isolation.client import Cancelled
from zicato.scoring.scalar import Scorer

R_co = TypeVar("R_co", bound=Result, covariant=True)


class Job(ABC, Generic[R_co]):
    """A mode that spends runs. Constructing one checks its input, and writes nothing."""

    def __init__(self, project: Project, contract: Contract, options: Options) -> None:
        self.project = project
        self.contract = contract
        self.options = options
        self.seed = options.seed
        self.created_at = clock.now()
        """A cap on time counts from here, so that it includes the start of the runner."""

    @abstractmethod
    def run(self, runner: Runner, listener: Listener) -> R_co:
        """Do the work, and return its result. To end it early, call `runner.cancel()`.

        Raises `ConfigError` if the work cannot begin. Once it has begun, whatever ends it is in
        the result's `stop`.
        """


class Execution:
    """One execution of a job: its budget, its scheduler, and the reason for which it stopped."""

    def __init__(self, job: Job[Result], runner: Runner, listener: Listener) -> None:
        self.runner = runner
        self.listener = listener
        settings = job.project.settings
        has_model_graders = any(entry.needs_model for entry in job.contract.board.entries)
        self.budget = Budget(
            job.options,
            started_at=job.created_at,
            prices=settings.prices,
            auxiliary_model=settings.auxiliary_call_llm,
            has_model_graders=has_model_graders,
        )
        self.scheduler = Scheduler(runner, self.budget, listener)
        self.tree_watch = WorkingTreeWatch(runner.pool)
        self.stop: Stop | None = None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Enclose a job's work: enforce the cap on time, and record what stops it."""
        with contextlib.ExitStack() as stack, self.recording_stops():
            if (seconds := self.budget.caps.seconds) is not None:
                timer = threading.Timer(seconds, self.scheduler.stop, [self.budget.out_of_time()])
                timer.start()
                stack.callback(timer.cancel)
            try:
                yield
            finally:
                self.scheduler.finish_early_runs()
            if self.stop is None or self.stop.code in CAPS:
                self.budget.require_prices()  # the last call may have been a proposer's

    @contextlib.contextmanager
    def recording_stops(self) -> Iterator[None]:
        """Catch whatever ends the enclosed work early, and keep it as `stop`."""
        try:
            try:
                yield
            except Cancelled:
                self.scheduler.raise_if_stopped()
                raise
        except Stopped as stopped:
            # A cap that is met after another reason would only hide that reason.
            if self.stop is None or stopped.stop.code not in CAPS:
                self.stop = stopped.stop
        except ConfigError as error:
            self.stop = Stop(StopCode.BAD_INPUT, str(error))
        except OSError as error:
            self.stop = Stop(StopCode.WRITE_FAILED, cannot_write(error))


def make_scorer(contract: Contract) -> Scorer:
    """Return the contract's scorer, with its `scalar_fn` imported if it names one."""
    spec = contract.scoring.scalar_fn
    return Scorer(
        contract.scoring, contract.board, scalar_fn=importing.load(spec) if spec else None
    )
