"""Pass values between the workers of one machine, through files in their private directory."""

from __future__ import annotations

import os
import pickle
from pathlib import Path
from typing import Any


def store(path: Path, value: object) -> None:
    """Write `value` atomically, so that no reader finds half of it."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.draft")
    draft.write_bytes(pickle.dumps(value))
    draft.rename(path)


def load(path: Path) -> Any:
    """Return the value that `store` wrote."""
    return pickle.loads(path.read_bytes())
