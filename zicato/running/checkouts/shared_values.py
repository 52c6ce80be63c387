"""Values that the workers of one machine share through their private folder."""

from __future__ import annotations

import os
import pickle
from pathlib import Path
from typing import Any


def store(path: Path, value: object) -> None:
    """Write `value` so that no reader finds half of it."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.draft")
    draft.write_bytes(pickle.dumps(value))
    draft.rename(path)


def load(path: Path) -> Any:
    return pickle.loads(path.read_bytes())
