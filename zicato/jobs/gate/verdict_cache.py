"""Keeps the gate's verdicts in a directory, so that the same comparison is paid for only once."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from zicato.jobs.gate.examples import Outcomes
from zicato.running.record import RunRecord
from zicato.tournament.regression.comparison import Comparison
from zicato.workspace import files

logger = logging.getLogger(__name__)

LIFETIME_SECONDS = 7 * 24 * 3600
"""A provider can change its model without notice, so no verdict is trusted for longer."""
_CLOCK_TOLERANCE_SECONDS = 3600
"""How far the clock of the machine that kept a verdict may be ahead of ours."""
_FILE_NAME = re.compile(r"(?P<key>[0-9a-f]{64})-(?P<time>\d{1,12})\.verdict")


class Evidence(BaseModel):
    """Holds what the runs of one comparison showed. The rest of a result is worked out again."""

    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="constants")

    comparison: Comparison
    outcomes: Outcomes
    examples: list[RunRecord]
    grader_files: list[str]
    warnings: dict[str, int]
    files_used: dict[str, str]
    """A hash of each file that only the runs could show to matter, such as git-ignored data."""


class VerdictCache:
    """Stores each verdict in a file of its own, named for its key and its time.

    A file's first line is a checksum of its name and its content, so neither can change unnoticed.
    """

    def __init__(self, directory: Path) -> None:
        # A subdirectory can be hidden from git without touching the user's own files.
        self.folder = directory / "zicato-verdicts"

    def find(self, key: str) -> Iterator[tuple[datetime, Evidence]]:
        """Remove what has expired, and yield what is kept under `key`, the oldest first."""
        for made_at, path in self._unexpired():
            if not path.name.startswith(key):
                continue
            try:
                checksum, _, text = path.read_bytes().decode().partition("\n")
                if checksum == _checksum(path, text):
                    yield datetime.fromtimestamp(made_at, UTC), Evidence.model_validate_json(text)
            except (OSError, ValueError):
                logger.debug("the kept verdict %s cannot be read", path.name)

    def keep(self, key: str, evidence: Evidence) -> None:
        """Store a verdict. Raises `OSError`."""
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / ".gitignore").write_text("*\n")
        path = self.folder / f"{key}-{int(time.time())}.verdict"
        text = evidence.model_dump_json()
        files.write_text(path, f"{_checksum(path, text)}\n{text}", durable=False)

    def _unexpired(self) -> list[tuple[int, Path]]:
        """Return the verdicts' times and files in order, after removing the expired files."""
        now = time.time()
        found = []
        for path in self.folder.glob("*.verdict"):
            if name := _FILE_NAME.fullmatch(path.name):
                made_at = int(name["time"])
                if -_CLOCK_TOLERANCE_SECONDS <= now - made_at < LIFETIME_SECONDS:
                    found.append((made_at, path))
                else:
                    with contextlib.suppress(OSError):  # the directory may be read-only
                        path.unlink()
        return sorted(found)


def _checksum(path: Path, text: str) -> str:
    return hashlib.sha256(f"{path.name}\n{text}".encode()).hexdigest()
