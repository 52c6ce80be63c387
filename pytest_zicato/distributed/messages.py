"""Defines what a job's controller and its workers send each other.

execnet carries only built-in types. Each message is a tuple that starts with its kind.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from zicato.contract.board import MarkedTest
from zicato.contract.settings import Project, Settings
from zicato.running.record import Harness, RunRequest
from zicato.source.snapshot import Snapshot

FIRST_TICKET = 2**30
"""The lowest index that is a ticket. No real collection has this many items."""

JOB = "zicato_job"
"""The key of a worker's input that holds the job, our channel and the limit on runs in flight."""

# From the controller.
SNAPSHOT = "snapshot"
"""Holds the files of a generation, before its first run on this worker."""
RUN = "run"
"""Holds a run request."""
GRANT = "grant"
"""Holds the ticket that now stands for the worker's next item."""
RETIRE = "retire"
"""Holds the digest of a snapshot that will not run again soon."""

# From a worker.
COLLECTED = "collected"
"""Holds the id of every entry that the worker has collected."""
WARNING = "warning"
"""Holds a text for the terminal."""
READY = "ready"
"""Asks for a grant, because a run has ended."""


class WorkerJob(NamedTuple):
    """Holds what a worker must know of a job. The contract may differ from the files on disk."""

    project: Project
    board_text: str
    scoring_text: str
    seed: int

    def encode(self) -> tuple[Any, ...]:
        project = self.project
        tests = [test.model_dump_json() for test in project.tests]
        return (str(project.root), project.settings.model_dump(), tests, *self[1:])

    @classmethod
    def decode(cls, data: tuple[Any, ...]) -> WorkerJob:
        root, settings, tests, *rest = data
        marked = list(map(MarkedTest.model_validate_json, tests))
        return cls(Project(Path(root), Settings.model_validate(settings), tests=marked), *rest)


def encode_request(request: RunRequest) -> dict[str, Any]:
    return request._asdict() | {"harness": request.harness and tuple(request.harness)}


def decode_request(data: dict[str, Any]) -> RunRequest:
    return RunRequest(**data)._replace(harness=data["harness"] and Harness(*data["harness"]))


def encode_snapshot(snapshot: Snapshot) -> tuple[Any, ...]:
    return dict(snapshot.files), snapshot.absent, dict(snapshot.links)


def decode_snapshot(data: tuple[Any, ...]) -> Snapshot:
    files, absent, links = data
    return Snapshot(files, absent=absent, links=links)
