"""Computes hashes and seeds that are the same on every machine and in every process."""

from __future__ import annotations

import hashlib
import json


def digest(value: object) -> str:
    """Return the SHA-256 of a JSON value, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def derive_seed(*parts: object) -> int:
    """Return a seed that depends on `parts`. Its 31 bits fit every generator and model API."""
    return int(digest(parts)[:8], 16) >> 1
