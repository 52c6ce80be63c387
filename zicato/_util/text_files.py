"""Reads users' text files, within a size limit."""

from __future__ import annotations

from pathlib import Path

from zicato.errors import ConfigError

MAX_FILE_BYTES = 64 * 2**20
"""The size of the largest file that is read. Each is held in memory whole."""


def read_text(path: Path, name: str) -> str:
    """Return a UTF-8 file's text with LF line ends. `name` is what errors call the file."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{name}: larger than the limit of {MAX_FILE_BYTES // 2**20} MB.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{name}: cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise not_utf8(name, error) from None


def not_utf8(name: str, error: UnicodeDecodeError) -> ConfigError:
    """Return the error for a file that is not UTF-8, with the line of the first bad byte."""
    line = error.object.count(b"\n", 0, error.start) + 1
    return ConfigError(f"{name}:{line}: not UTF-8 text. Save the file as UTF-8.")
