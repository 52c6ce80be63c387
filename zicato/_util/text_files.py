"""Reads users' text files, within a size limit."""

from __future__ import annotations

import io
from pathlib import Path

from zicato.errors import ConfigError

MAX_FILE_BYTES = 64 * 2**20
"""The size of the largest file that is read. Each is held in memory whole."""


def read_text(path: Path, name: str) -> str:
    """Return a UTF-8 file's text with LF line ends. `name` is what errors call the file."""
    return decode(read_bytes(path, name), name)


def read_bytes(path: Path, name: str) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{name}: larger than the limit of {MAX_FILE_BYTES // 2**20} MB.")
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{name}: cannot be read: {error.strerror}.") from None


def decode(data: bytes, name: str) -> str:
    """Return UTF-8 data as text with LF line ends."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise not_utf8(name, error) from None


def not_utf8(name: str, error: UnicodeDecodeError) -> ConfigError:
    """Return the error for a file that is not UTF-8, with the line of the first bad byte."""
    line = error.object.count(b"\n", 0, error.start) + 1
    return ConfigError(f"{name}:{line}: not UTF-8 text. Save the file as UTF-8.")
