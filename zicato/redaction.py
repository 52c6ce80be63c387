"""Keeping keys and this machine's paths out of what is stored."""

from __future__ import annotations

import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

T = TypeVar("T")

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|AUTH)$", re.IGNORECASE)
_SHORTEST_SECRET = 8
SHORTEST_REAL_KEY = 20
"""Text that cannot be redacted is refused for these only. Shorter ones are mostly dummies."""
_LOOKS_SECRET = re.compile(
    r"(?<![\w-])sk-[\w*-]{16,}|(?<=Bearer )[\w.~+/=-]{16,}|(?<=://)[^/\s:@]{1,99}:[^/\s@]{1,999}(?=@)"
)
_ASSIGNMENT = re.compile(r"""^\s*(?:export\s+)?(\w+)\s*=\s*["']?([^\s"']+)""", re.MULTILINE)


def is_secret_name(variable: str) -> bool:
    return _SECRET_NAME.search(variable) is not None


def secrets(environment: Mapping[str, str], root: Path) -> dict[str, str]:
    """Secret values with their variables' names, from the environment and the project's `.env`."""
    pairs = list(environment.items())
    if (root / ".env").is_file():
        pairs += _ASSIGNMENT.findall((root / ".env").read_text("utf-8-sig", errors="replace"))
    return {v: k for k, v in pairs if len(v) >= _SHORTEST_SECRET and is_secret_name(k)}


class Redactor:
    """For free text only: an id or a hash that happens to contain a password must stay whole."""

    def __init__(
        self, environment: Mapping[str, str], root: Path, folders: Mapping[Path, str] | None = None
    ) -> None:
        places = {
            Path(tempfile.gettempdir()): "<tmp>",
            Path.home(): "~",
            Path(sys.base_prefix): "<python>",
            Path(sys.prefix): "<python>",
            Path(__file__).parent: "<zicato>",
            root: ".",
            **(folders or {}),
        }
        self._swaps = {str(path): name for path, name in places.items() if path != path.parent}
        paths = "|".join(map(re.escape, sorted(self._swaps, key=len, reverse=True)))
        self._paths = re.compile(rf"(?<![\w.~-])({paths})(?![\w-])(/?)")
        self._secrets = sorted(secrets(environment, root), key=len, reverse=True)

    def __call__(self, value: T) -> T:
        """`value`, which is JSON data, with every string in it redacted."""
        result: Any = value
        if isinstance(value, str):
            result = self._text(value)
        elif isinstance(value, list):
            result = [self(item) for item in value]
        elif isinstance(value, dict):
            result = {key: self(item) for key, item in value.items()}
        return cast("T", result)

    def holds_secret(self, text: str) -> bool:
        return any(len(s) >= SHORTEST_REAL_KEY and s in text for s in self._secrets)

    def looks_secret(self, text: str) -> bool:
        return self.holds_secret(text) or _LOOKS_SECRET.search(text) is not None

    def _text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[redacted]")
        text = _LOOKS_SECRET.sub("[redacted]", text)
        text = self._paths.sub(lambda m: (self._swaps[m[1]] + m[2]).removeprefix("./"), text)
        # Half a character, which JSON can carry, cannot be written as UTF-8.
        return text.encode(errors="replace").decode()
