"""Describe what a fork server runs, and provide the parts that such programs share.

Every server imports this module, so it must stay quick to import.
"""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from zicato._util import clock
from zicato.errors import InfrastructureError, ServiceError, ServiceUnavailable
from zicato.isolation.wire import Link, Message
from zicato.llm.outages import as_outage
from zicato.llm.usage import ModelCall

if TYPE_CHECKING:
    import asyncio

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Program(Protocol):
    """Runs in a fork server. Its constructor is called once, and imports the user's code."""

    def serve(self, link: Link) -> None:
        """Answer a client's requests. This is called in each forked process."""


class GuardSpec(NamedTuple):
    """Holds the arguments of `file_guard.install`. The three lists are relative to `top`."""

    top: str
    checkout_top: str
    absent: Sequence[str]
    """Files that the working tree has, and the checkout does not."""
    hidden: Sequence[str]
    """Files and directories that a run may not open."""
    shared: Sequence[str]
    """Files that a run may open in the working tree, even if the checkout's copy differs."""
    frozen_at_ns: int
    """When the working tree was copied."""
    notes_dir: str
    """Where the guard records what it has noticed."""


class CodeLocation(NamedTuple):
    """Says where a process runs, and where it finds the project's code."""

    cwd: str
    """The working directory: the project's directory, or the checkout's copy of it."""
    top: str
    """The top directory of the real repository."""
    checkout_top: str
    """The checkout's copy of `top`, or `top` itself for a process that runs the working tree."""
    sys_path: Sequence[str]
    pinned_imports: dict[str, str]
    """Top-level module names, each with the only directory that it may be imported from."""
    guard: GuardSpec | None = None
    site_dir: str = ""
    """Holds a `sitecustomize.py`, which makes the Pythons that a run starts use the checkout."""

    def python_path(self, inherited: str) -> str:
        """Return `PYTHONPATH` for a child Python, which would otherwise find an installed copy."""
        own = [
            path
            for path in self.sys_path
            if path.startswith(self.checkout_top) and "site-packages" not in path
        ]
        paths = [self.site_dir, *own, *self.pinned_imports.values(), *inherited.split(os.pathsep)]
        return os.pathsep.join(dict.fromkeys(filter(None, paths)))


class ServerSpec(NamedTuple):
    """Says how to start a server. Clients whose specs differ only in `import_seconds` share one."""

    program: str
    """A `Program` class, as `module:name`."""
    arguments: dict[str, Any]
    """The keyword arguments of its constructor."""
    location: CodeLocation
    import_seconds: float
    """How long the constructor may take."""
    python: str | None = None
    """An interpreter other than the client's. Its own import path follows that of `location`."""


def failure_message(error: BaseException) -> Message:
    """Return the answer that reports an exception: an outage, or else the user's traceback."""
    if outage := as_outage(error):
        return outage_message(outage)
    report = traceback.TracebackException.from_exception(error)
    user_frames = [frame for frame in report.stack if not is_internal_file(frame.filename)]
    report.stack = traceback.StackSummary.from_list(user_frames)
    return {"type": "error", "error": "".join(report.format()).rstrip()}


def is_internal_file(filename: str) -> bool:
    """Return whether a file only serves to call the user's code, so that tracebacks omit it."""
    stdlib = os.path.dirname(os.__file__)
    callers = [f"{stdlib}/{name}" for name in ("asyncio", "importlib", "contextlib.py")]
    return filename.startswith((_PACKAGE, "<frozen ", *callers))


def outage_message(outage: InfrastructureError) -> Message:
    """Return the message from which the client can raise the same outage."""
    return {
        "type": "outage",
        "error": str(outage) or "InfrastructureError",
        "retry": outage.retry,
        "retry_after": outage.retry_after,
        "from_service": isinstance(outage, ServiceError),
        "is_unavailable": isinstance(outage, ServiceUnavailable),
    }


def new_call_key() -> str:
    """Return a name for a model call that no other call has, in this process or another."""
    return os.urandom(8).hex()


def usage_message(key: str, call: ModelCall) -> Message:
    """Return the message that reports a call. It replaces any earlier one with the same key."""
    return {"type": "usage", "key": key, "call": call, "sent_at": clock.now()}


def flush_output() -> None:
    """Flush standard output and error, even if the user's code has closed or replaced them."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


class ImportTracker:
    """Tracks which files under `folder` this process has imported."""

    def __init__(self, folder: str) -> None:
        self._folder = os.path.join(folder, "")
        self._module_count = len(sys.modules)

    def files_if_changed(self) -> list[str]:
        """Return all those files, or an empty list if nothing was imported since the last call."""
        if self._module_count == len(sys.modules):
            return []
        self._module_count = len(sys.modules)
        files = (
            # getattr() would make a lazily loaded module load itself.
            object.__getattribute__(module, "__dict__").get("__file__")
            for module in list(sys.modules.values())
            if issubclass(type(module), ModuleType)
        )
        return sorted(
            file.removeprefix(self._folder)
            for file in files
            if isinstance(file, str)
            and file.startswith(self._folder)
            and not file.startswith(_PACKAGE)
            and "site-packages" not in file
        )


class SharedEventLoop:
    """Runs all the coroutines of a process on one event loop.

    A client's pooled connections are bound to the loop that opened them.
    """

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None

    def resolve(self, value: Any) -> Any:
        """Return the result of `value` if it is awaitable, and otherwise `value` itself."""
        if not hasattr(type(value), "__await__"):
            return value
        import asyncio

        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        return self._loop.run_until_complete(value)


class LinkMeter:
    """Reports model calls to the client as they happen, so that a crash loses none."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def usage(self, call: ModelCall) -> None:
        self._link.send(usage_message(new_call_key(), call))

    def backoff(self, seconds: float, lost: float = 0.0) -> None:
        """Report that a wait of `seconds` begins, after a failed attempt of `lost` seconds."""
        self._link.send({"type": "backoff", "seconds": seconds, "lost": lost})

    def warn(self, text: str) -> None:
        self._link.send({"type": "warning", "text": text})

    def outage(self, error: InfrastructureError) -> None:
        self._link.send(outage_message(error))
