"""Timing a whole command, with the CPU of every process that it starts, detached ones too."""

import contextlib
import os
import resource
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from zicato.isolation.reaping import adopt_orphans


class Time(NamedTuple):
    wall: float
    cpu: float

    def per(self, less: "Time", count: int) -> "Time":
        """Milliseconds for each of `count` more, which leaves start-up out."""
        return Time(*(1000 * (a - b) / count for a, b in zip(self, less, strict=True)))


@contextlib.contextmanager
def started(
    command: Sequence[object], folder: Path, **variables: object
) -> Iterator[subprocess.Popen]:
    """Leaving the block waits for all its descendants."""
    adopt_orphans()
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with (
        (folder / "printed.log").open("w") as log,
        subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as process,
    ):
        yield process
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def timed(command: Sequence[object], folder: Path, **variables: object) -> Time:
    cpu, begun = _cpu(), time.perf_counter()
    with started(command, folder, **variables) as process:
        status, wall = process.wait(), time.perf_counter() - begun
    if status:
        raise SystemExit((folder / "printed.log").read_text()[-4_000:])
    return Time(wall, _cpu() - cpu)


def medians(trials: dict[str, Callable[[], Time]], repeats: int) -> dict[str, Time]:
    """The trials take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [[trial() for trial in trials.values()] for _ in range(repeats)]
    return {
        name: Time(*map(statistics.median, zip(*times, strict=True)))
        for name, times in zip(trials, zip(*rounds, strict=True), strict=True)
    }


def _cpu() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
