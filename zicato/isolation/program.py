"""What a fork server runs, and what every such program needs."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from zicato.errors import InfrastructureError, ServiceError, ServiceUnavailable
from zicato.isolation.wire import Link, Message
from zicato.llm.outages import as_outage

if TYPE_CHECKING:
    import asyncio

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Program(Protocol):
    """Made once per server, which is when it imports. `serve` runs in each forked process."""

    def serve(self, link: Link) -> None: ...


class Place(NamedTuple):
    """Where a process runs, and where it finds the project's code."""

    folder: str
    """The working directory, which stands for the project's."""
    top: str
    view_top: str
    """The repository's top, and the folder that stands for it."""
    sys_path: Sequence[str]
    claims: dict[str, str]
    """Top-level names, each with the only folder that it may be imported from."""
    guard: tuple[Any, ...] = ()
    site: str = ""
    """The folder of a `sitecustomize.py`, which holds the Pythons that a run starts to the view."""

    def python_path(self, inherited: str) -> str:
        """Return `PYTHONPATH` for another Python, which would find an installed copy."""
        ours = [
            p for p in self.sys_path if p.startswith(self.view_top) and "site-packages" not in p
        ]
        folders = [self.site, *ours, *self.claims.values(), *inherited.split(os.pathsep)]
        return os.pathsep.join(dict.fromkeys(filter(None, folders)))


class ServerSpec(NamedTuple):
    """How to start a server. Clients with equal recipes share one."""

    program: str
    arguments: dict[str, Any]
    place: Place
    import_seconds: float
    python: str | None = None
    """Another interpreter than the client's, whose own import path follows that of `place`."""


def failure(error: BaseException) -> Message:
    """An exception as the answer that ends a job."""
    if outage := as_outage(error):
        return outage_message(outage)
    report = traceback.TracebackException.from_exception(error)
    theirs = [frame for frame in report.stack if not is_ours(frame.filename)]
    report.stack = traceback.StackSummary.from_list(theirs)
    return {"type": "error", "error": "".join(report.format()).rstrip()}


def is_ours(filename: str) -> bool:
    """Whether a frame is part of how users' code is called, and of no interest to them."""
    library = os.path.dirname(os.__file__)
    plumbing = ("asyncio", "importlib", "contextlib.py")
    return filename.startswith((_PACKAGE, "<frozen ", *(f"{library}/{name}" for name in plumbing)))


def outage_message(outage: InfrastructureError) -> Message:
    return {
        "type": "outage",
        "error": str(outage) or "InfrastructureError",
        "retry": outage.retry,
        "retry_after": outage.retry_after,
        "from_service": isinstance(outage, ServiceError),
        "is_unavailable": isinstance(outage, ServiceUnavailable),
    }


def usage_message(calls: int, input_tokens: int, output_tokens: int) -> Message:
    return {"type": "usage", "calls": calls, "input": input_tokens, "output": output_tokens}


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # users' code may have closed or replaced it
            stream.flush()


class Imports:
    """The project's files that this process imported."""

    def __init__(self, folder: str) -> None:
        self._folder = os.path.join(folder, "")
        self._modules = len(sys.modules)

    def news(self) -> list[str]:
        """The whole list, or nothing if no module was added since the last call."""
        if self._modules == len(sys.modules):
            return []
        self._modules = len(sys.modules)
        files = (
            # Not getattr(), which would wake lazy modules.
            object.__getattribute__(module, "__dict__").get("__file__")
            for module in list(sys.modules.values())
            if issubclass(type(module), type(sys))
        )
        return sorted(
            file.removeprefix(self._folder)
            for file in files
            if isinstance(file, str)
            and file.startswith(self._folder)
            and not file.startswith(_PACKAGE)
            and "site-packages" not in file
        )


class Loop:
    """One event loop for all calls of a process, since pooled connections are bound to theirs."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None

    def resolve(self, value: Any) -> Any:
        if not hasattr(type(value), "__await__"):
            return value
        import asyncio

        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        return self._loop.run_until_complete(value)


class LinkMeter:
    """Reports model calls as they happen, so that a crash loses none."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def usage(self, input_tokens: int, output_tokens: int) -> None:
        self._link.send(usage_message(1, input_tokens, output_tokens))

    def backoff(self, seconds: float, lost: float = 0.0) -> None:
        self._link.send({"type": "backoff", "seconds": seconds, "lost": lost})

    def warn(self, text: str) -> None:
        self._link.send({"type": "warning", "text": text})

    def outage(self, error: InfrastructureError) -> None:
        self._link.send(outage_message(error))
