"""Writes files atomically, so that a crash leaves no partial file, and reads stored records."""

from __future__ import annotations

import errno
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from zicato._util.text import one_line
from zicato.errors import ConfigError

FORMAT_VERSION = 1
"""Stored in every record. A record with a higher version is refused."""

M = TypeVar("M", bound=BaseModel)


def _temporary_path(path: Path) -> Path:
    """Return where `path` is prepared. One process writes at a time, so the name can be fixed."""
    return path.with_name(f".{path.name}.draft")


class Damaged(ConfigError):
    """A record's file exists, but its content is not a valid record."""


def write_text(path: Path, text: str, *, durable: bool = True) -> None:
    """Create or replace a file atomically.

    `durable` also flushes it to the disk, which is slow. Turn it off only for data that can be
    made again after a power cut.
    """
    temporary = _temporary_path(path)
    try:
        temporary.write_bytes(text.encode())
        if durable:
            _flush(temporary)
        os.replace(temporary, path)
        if durable:
            _flush(path.parent)
    except OSError as error:
        temporary.unlink(missing_ok=True)
        error.filename = str(path)
        raise


def _flush(path: Path) -> None:
    """Flush a file, or a directory's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network and shared file systems have no fsync
            raise
    finally:
        os.close(descriptor)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a temporary directory, and rename it to `path` when the block ends without an error.

    Whatever a killed process left at either place is removed.
    """
    temporary = _temporary_path(path)
    shutil.rmtree(temporary, ignore_errors=True)
    temporary.mkdir(parents=True)
    yield temporary
    for item in (*temporary.rglob("*"), temporary):
        _flush(item)
    shutil.rmtree(path, ignore_errors=True)
    temporary.rename(path)
    _flush(path.parent)


def versioned_json(data: dict[str, Any], *, indent: int | None = None) -> str:
    """Return the data as JSON text, with `format_version` as its first key."""
    record = {"format_version": FORMAT_VERSION, **data}
    return json.dumps(record, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"


def write_record(path: Path, record: BaseModel, *, durable: bool = True) -> None:
    """Write a record as indented JSON, atomically. See `write_text` for `durable`."""
    write_text(path, versioned_json(record.model_dump(mode="json"), indent=2), durable=durable)


def read_record(path: Path, model: type[M]) -> M:
    """Return the record in a file. Raises `ConfigError`, which is `Damaged` for bad content."""
    remedy = "Restore the file, or move the workspace away to start again."
    try:
        data = json.loads(path.read_bytes())
        if (version := data["format_version"]) > FORMAT_VERSION:
            raise ConfigError(
                f"{path}: has format_version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade pytest-zicato."
            )
        return model.model_validate(data)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}. {remedy}") from None
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise Damaged(f"{path}: damaged: {one_line(str(error))}. {remedy}") from None


def find_record(path: Path, model: type[M]) -> M | None:
    """Return the record in a file, or None if the file does not exist."""
    return read_record(path, model) if path.exists() else None


def intact_record(path: Path, model: type[M]) -> M | None:
    """Return the record in a file, or None if it is missing or damaged.

    Use this for records that are written without `durable`.
    """
    with suppress(Damaged):
        return find_record(path, model)
    return None


def rewrite_text(path: Path, text: str) -> None:
    """Replace one of the user's text files, and keep its line endings."""
    rewrite_texts({path: text})


def rewrite_texts(texts: Mapping[Path, str]) -> None:
    """Replace several of the user's text files, all or none, and keep their line endings."""

    def encoded(path: Path, text: str) -> bytes:
        crlf = path.exists() and b"\r\n" in path.read_bytes()
        return (text.replace("\n", "\r\n") if crlf else text).encode()

    replace_files({path: encoded(path, text) for path, text in texts.items()})


def replace_files(contents: Mapping[Path, bytes | None]) -> None:
    """Replace several of the user's files, all or none. A content of None deletes the file.

    File modes are kept, and symbolic links are followed. Raises `ConfigError`.
    """
    real = {path.resolve(): data for path, data in contents.items()}
    temporaries = {path: _temporary_path(path) for path in real}
    try:
        for path, data in real.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            temporaries[path].write_bytes(data or b"")
            _flush(temporaries[path])
            if temporaries[path].read_bytes() != (data or b""):
                raise OSError(errno.EIO, "the data read back differs from the data written")
            if path.exists():
                shutil.copymode(path, temporaries[path])
        with ExitStack() as undo:
            for path, data in real.items():
                before = path.read_bytes() if path.exists() else None
                if data is None:
                    path.unlink()
                else:
                    os.replace(temporaries[path], path)
                if before is None:
                    undo.callback(path.unlink)
                else:
                    undo.callback(path.write_bytes, before)
            undo.pop_all()
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}.") from None
    finally:
        for temporary in temporaries.values():
            if temporary.is_file():
                temporary.unlink()
