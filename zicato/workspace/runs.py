"""Stores the runs of an epoch. The same files serve as the cache of runs."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zicato._util.hashing import digest
from zicato.contract.board import is_node_id
from zicato.running.record import RunRecord
from zicato.tournament.evaluator import RunKey
from zicato.workspace.files import intact_record, versioned_json, write_text

UNSTORED_FIELDS = {
    *("imported", "grader_imported", "grader_read", "unpriced"),
    *("retry", "retry_after", "from_service", "is_unavailable", "waited", "remedy", "warnings"),
    "is_replayed",
}
"""The fields of a `RunRecord` that matter only to the running job, and are not written."""
SCREEN_PREFIX = "screen-"
"""The prefix of the name of a candidate that is being screened, and is not a generation."""

Outcome = tuple[float | None, bool]
"""A run's score, and whether it succeeded."""
Outcomes = dict[Path, tuple[str, Outcome]]
"""The entry and the outcome of runs, by their files, which never change."""


class Runs:
    """Reads and writes the runs of one epoch.

    Runs are not flushed to the disk, so a power cut can damage the newest. A damaged run counts as
    missing. A run's `kind` is `loss` if it was scored, and `ungraded` if a grader raised an error.
    """

    def __init__(self, generations: Path) -> None:
        self._generations = generations

    def read(self, key: RunKey, *, kind: str = "loss") -> RunRecord | None:
        """Return a stored run without its events, or None."""
        return intact_record(self._path(key, kind), RunRecord)

    def has(self, key: RunKey) -> bool:
        return self.read(key) is not None

    def events(self, key: RunKey) -> list[dict[str, Any]]:
        """Return a run's events, or a single event that says that their file is unreadable."""
        try:
            lines = self._path(key, "events", suffix=".jsonl").read_bytes().splitlines()
            events = map(json.loads, lines)
            return [{k: v for k, v in event.items() if k != "format_version"} for event in events]
        except (FileNotFoundError, ValueError, AttributeError):
            return [{"type": "damaged", "detail": "the file of this run's events cannot be read"}]

    def write(self, record: RunRecord) -> None:
        """Store a run. Raises `FileExistsError` if a scored run is stored under the same key."""
        key = RunKey(record.generation, record.entry, record.replicate)
        if self.has(key):
            raise FileExistsError(f"{key} is already measured, and is never overwritten")
        path = self._path(key, "loss" if record.scored else "ungraded")
        path.parent.mkdir(parents=True, exist_ok=True)
        # The events are written first, because the run counts as stored once `path` exists.
        events = "".join(map(versioned_json, record.events))
        write_text(self._path(key, "events", suffix=".jsonl"), events, durable=False)
        write_text(
            path,
            versioned_json(record.model_dump(exclude={"events", *UNSTORED_FIELDS})),
            durable=False,
        )

    def of(self, generation: str, entry: str = "*", *, kind: str = "loss") -> Iterator[RunRecord]:
        """Return a generation's runs on one entry or on all, by entry and then by replicate."""

        def order(path: Path) -> tuple[str, int]:
            return path.parent.name, int("0" + re.sub(r"\D", "", path.name))

        paths = (self._generations / generation).glob(f"runs/{_directory_name(entry)}/{kind}*.json")
        return filter(None, (intact_record(path, RunRecord) for path in sorted(paths, key=order)))

    def outcomes(self, generation: str, known: Outcomes) -> dict[str, list[Outcome]]:
        """Return a generation's outcomes by entry. Those in `known` are not read again."""
        found: dict[str, list[Outcome]] = {}
        for path in (self._generations / generation).glob("runs/*/loss*.json"):
            if path not in known and (record := intact_record(path, RunRecord)):
                known[path] = record.entry, (record.score, record.succeeded)
            if path in known:
                found.setdefault(known[path][0], []).append(known[path][1])
        return found

    def first(self, generation: str, entry: str) -> RunRecord | None:
        """Return a generation's earliest scored run on an entry, or None."""
        return next(self.of(generation, entry), None)

    def _path(self, key: RunKey, kind: str, *, suffix: str = ".json") -> Path:
        """Return the path of one of a run's files. Replicate 0 has no number in its name."""
        name = f"{kind}.r{key.replicate}{suffix}" if key.replicate else kind + suffix
        directory = _directory_name(key.entry)
        if key.generation.startswith(SCREEN_PREFIX):
            return self._generations.with_name("screen").joinpath(key.generation, directory, name)
        return self._generations.joinpath(key.generation, "runs", directory, name)


def _directory_name(entry: str) -> str:
    """Return the name of the directory for an entry's runs.

    A pytest node id may hold any character, so it becomes a slug, "+" and a hash. That cannot
    collide with an id from a board file, which never has a "+".
    """
    if not is_node_id(entry):
        return entry
    slug = "-".join(re.findall(r"\w+", entry.partition("::")[2], re.ASCII))[:80]
    return f"{slug}+{digest(entry)[:12]}"
