"""The stored runs of an epoch, which are also its unit cache."""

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
from zicato.workspace.files import intact_record, stamped, write_text

UNSTORED = {
    *("imported", "grader_imported", "grader_read"),
    *("retry", "retry_after", "from_service", "is_unavailable", "waited", "remedy", "warnings"),
}
SCREENED = "screen-"
"""Begins the name of a candidate that is no generation."""


class Runs:
    """Runs are not flushed to the disk, so a power cut can damage the newest. Those are absent."""

    def __init__(self, generations: Path) -> None:
        self._generations = generations

    def read(self, unit: RunKey, kind: str = "loss") -> RunRecord | None:
        """A measurement, or with the kind `ungraded` a run on which a grader broke."""
        return intact_record(self._path(unit, kind), RunRecord)

    def has(self, unit: RunKey) -> bool:
        return self.read(unit) is not None

    def events(self, unit: RunKey) -> list[dict[str, Any]]:
        try:
            lines = self._path(unit, "events", ".jsonl").read_bytes().splitlines()
            return [
                {k: v for k, v in json.loads(x).items() if k != "format_version"} for x in lines
            ]
        except (FileNotFoundError, ValueError, AttributeError):
            return [{"type": "damaged", "detail": "the file of this run's events cannot be read"}]

    def write(self, record: RunRecord) -> None:
        unit = RunKey(record.generation, record.entry, record.replicate)
        if self.has(unit):
            raise FileExistsError(f"{unit} is already measured, and is never overwritten")
        path = self._path(unit, "loss" if record.scored else "ungraded")
        path.parent.mkdir(parents=True, exist_ok=True)
        # Events first: the run exists once its loss does.
        events = "".join(map(stamped, record.events))
        write_text(self._path(unit, "events", ".jsonl"), events, durable=False)
        write_text(path, stamped(record.model_dump(exclude={"events", *UNSTORED})), durable=False)

    def of(self, generation: str, entry: str = "*", kind: str = "loss") -> Iterator[RunRecord]:
        def order(path: Path) -> tuple[str, int]:
            return path.parent.name, int("0" + re.sub(r"\D", "", path.name))

        paths = (self._generations / generation).glob(f"runs/{_folder(entry)}/{kind}*.json")
        return filter(None, (intact_record(path, RunRecord) for path in sorted(paths, key=order)))

    def _path(self, unit: RunKey, kind: str, suffix: str = ".json") -> Path:
        name = f"{kind}.r{unit.replicate}{suffix}" if unit.replicate else kind + suffix
        folder = _folder(unit.entry)
        if unit.generation.startswith(SCREENED):
            return self._generations.with_name("screen").joinpath(unit.generation, folder, name)
        return self._generations.joinpath(unit.generation, "runs", folder, name)


def _folder(entry: str) -> str:
    """A node id may hold anything. No id in a board file has the "+" that ends its slug."""
    if not is_node_id(entry):
        return entry
    slug = "-".join(re.findall(r"\w+", entry.partition("::")[2], re.ASCII))[:80]
    return f"{slug}+{digest(entry)[:12]}"
