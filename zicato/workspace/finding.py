"""Defines what a check of health reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """A sign of trouble, and what to do about it."""

    code: str
    severity: Literal["info", "warning", "critical"]
    summary: str
    remedy: str
