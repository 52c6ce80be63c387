"""Keeps keys and this machine's paths out of stored text."""

from __future__ import annotations

import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

from zicato._util.secrets import SHAPES, SHORTEST_REAL_KEY, named_secrets, secret_texts
from zicato._util.text import gap, shorten

T = TypeVar("T")

_LONGEST_SECRET = 10_000
"""The length of the longest secret that is looked for. `SHAPES` allows a private key about this."""


def was_redacted(text: str) -> bool:
    """Return whether `text` has one of the marks that a `Redactor` leaves."""
    return re.search(r"\[redacted]|<(tmp|python|zicato)>", text) is not None


class Redactor:
    """Replaces secrets with `[redacted]`, and this machine's folders with portable names.

    Use it on free text only: an id or a hash that happens to contain a password must stay whole.
    `folders` maps more folders to the names that replace them.
    """

    def __init__(
        self,
        environment: Mapping[str, str],
        root: Path,
        *,
        folders: Mapping[Path, str] | None = None,
    ) -> None:
        names = {
            Path(tempfile.gettempdir()): "<tmp>",
            Path.home(): "~",
            Path(sys.base_prefix): "<python>",
            Path(sys.prefix): "<python>",
            Path(__file__).parents[1]: "<zicato>",
            root: ".",
            **(folders or {}),
        }
        self._folder_names = {
            str(path): name for path, name in names.items() if path != path.parent
        }
        paths = "|".join(map(re.escape, sorted(self._folder_names, key=len, reverse=True)))
        self._paths = re.compile(rf"(?<![\w.~-])({paths})(?![\w-])(/?)")
        self._secrets = sorted(secret_texts(environment, root), key=len, reverse=True)
        self._keys = [
            key for key in named_secrets(environment, root) if len(key) >= SHORTEST_REAL_KEY
        ]

    def __call__(self, value: T) -> T:
        """Return `value`, which is JSON data, with every string value in it redacted."""
        result: Any = value
        if isinstance(value, str):
            result = self._redact_text(value)
        elif isinstance(value, list):
            result = [self(item) for item in value]
        elif isinstance(value, dict):
            result = {key: self(item) for key, item in value.items()}
        return cast("T", result)

    def shortened(self, text: str, limit: int) -> str:
        """Return both ends of `text`, redacted.

        Scanning all of a huge text could stall other runs.
        """
        half = limit // 2
        margin = 2 * _LONGEST_SECRET
        if len(text) <= 2 * (half + margin):
            return shorten(self(text), limit)
        # Each cut may go through a secret, so what is near it is dropped after redacting.
        start = self(text[: half + margin])[:-_LONGEST_SECRET][:half]
        end = self(text[-half - margin :])[_LONGEST_SECRET:][-half:]
        return f"{start}{gap(len(text) - len(start) - len(end))}{end}"

    def holds_secret(self, text: str) -> bool:
        """Return whether `text` contains a key from the environment or a `.env` file."""
        return any(key in text for key in self._keys)

    def looks_secret(self, text: str) -> bool:
        """Return whether `text` contains a known key, or anything that is shaped like one."""
        return self.holds_secret(text) or SHAPES.search(text) is not None

    def _redact_text(self, text: str) -> str:
        """Return `text` without known secrets, text shaped like one, or this machine's folders."""
        for secret in self._secrets:
            text = text.replace(secret, "[redacted]")
        text = SHAPES.sub("[redacted]", text)
        text = self._paths.sub(lambda m: (self._folder_names[m[1]] + m[2]).removeprefix("./"), text)
        # JSON can carry a lone surrogate, which cannot be written as UTF-8.
        return text.encode(errors="replace").decode()
