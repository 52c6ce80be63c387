"""Writing a file whole or not at all, and reading records back."""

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

M = TypeVar("M", bound=BaseModel)


def _draft_of(path: Path) -> Path:
    """Only one process writes at a time, so the draft needs no name of its own."""
    return path.with_name(f".{path.name}.draft")


class Damaged(ConfigError):
    """A record that is there, but is not what was written."""


def write_text(path: Path, text: str, *, durable: bool = True) -> None:
    """Replace a file whole. Only what can be made again may do without `durable`, which is slow."""
    draft = _draft_of(path)
    try:
        draft.write_bytes(text.encode())
        if durable:
            _flush(draft)
        os.replace(draft, path)
        if durable:
            _flush(path.parent)
    except OSError as error:
        draft.unlink(missing_ok=True)
        error.filename = str(path)
        raise


def _flush(path: Path) -> None:
    """Put a file, or a folder's list of names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network and shared file systems cannot
            raise
    finally:
        os.close(descriptor)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A draft that becomes `path` when the block ends, replacing what a killed writer left."""
    draft = _draft_of(path)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    yield draft
    for item in (*draft.rglob("*"), draft):
        _flush(item)
    shutil.rmtree(path, ignore_errors=True)
    draft.rename(path)
    _flush(path.parent)


def stamped(data: dict[str, Any], indent: int | None = None) -> str:
    record = {"format_version": FORMAT_VERSION, **data}
    return json.dumps(record, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"


def write_record(path: Path, record: BaseModel, *, durable: bool = True) -> None:
    write_text(path, stamped(record.model_dump(mode="json"), indent=2), durable=durable)


def read_record(path: Path, model: type[M]) -> M:
    remedy = "Restore the file, or move the workspace aside to start afresh."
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
    return read_record(path, model) if path.exists() else None


def intact_record(path: Path, model: type[M]) -> M | None:
    """Like `find_record`, for one that was not written durably: a damaged one is absent."""
    with suppress(Damaged):
        return find_record(path, model)
    return None


def rewrite_text(path: Path, text: str) -> None:
    rewrite_texts({path: text})


def rewrite_texts(texts: Mapping[Path, str]) -> None:
    """For users' files, which keep their line ends."""

    def encoded(path: Path, text: str) -> bytes:
        crlf = path.exists() and b"\r\n" in path.read_bytes()
        return (text.replace("\n", "\r\n") if crlf else text).encode()

    replace_files({path: encoded(path, text) for path, text in texts.items()})


def replace_files(contents: Mapping[Path, bytes | None]) -> None:
    """Users' files, which keep their modes and links. All of them change, or none."""
    real = {path.resolve(): data for path, data in contents.items()}
    drafts = {path: _draft_of(path) for path in real}
    try:
        for path, data in real.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            drafts[path].write_bytes(data or b"")
            _flush(drafts[path])
            if drafts[path].read_bytes() != (data or b""):
                raise OSError(errno.EIO, "what was written does not read back the same")
            if path.exists():
                shutil.copymode(path, drafts[path])
        with ExitStack() as undo:
            for path, data in real.items():
                before = path.read_bytes() if path.exists() else None
                if data is None:
                    path.unlink()
                else:
                    os.replace(drafts[path], path)
                if before is None:
                    undo.callback(path.unlink)
                else:
                    undo.callback(path.write_bytes, before)
            undo.pop_all()
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}.") from None
    finally:
        for draft in drafts.values():
            if draft.is_file():
                draft.unlink()
