"""Start a fork server: a clean interpreter that imports a program once, and forks for each run.

There are three levels of process:

- The supervisor runs no user code. It enforces the deadline of the import, and kills whatever
  outlives the server.
- The server (`server.py`) accepts clients, and forks their runs.
- A run serves one client.

The supervisor and the server write what they print to the standard error that the client gave
them. The client discards it, unless debugging is on.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import select
import socket
import sys
import time

from zicato._util import clock, importing
from zicato.isolation import file_guard, fork_hazards, import_redirect, reaping, wire
from zicato.isolation.generators import ImportedGenerators
from zicato.isolation.program import (
    CodeLocation,
    ImportTracker,
    Program,
    ServerSpec,
    failure_message,
)
from zicato.isolation.server import ForkServer, fork, redirect_output
from zicato.isolation.wire import Link, Message

_STDERR = 2
_READ_BYTES = 2**16
"""The capacity of a pipe on Linux."""
_IMPORT_POLL_SECONDS = 0.05
"""How often the supervisor checks for an import that has died or is overdue."""
_IMPORTED_ON_DEMAND = ("dataclasses", "inspect", "pathlib")
"""Programs import these only when they need them, since they add a third to a server's start."""


def main(*, uses_gc: bool, has_random: bool) -> None:
    """Run the supervisor. The arguments describe the interpreter before it imported zicato.

    `sys.argv` holds two descriptors: the listening socket, and a link to the starting client.
    """
    listener, starter = (socket.socket(fileno=int(argument)) for argument in sys.argv[1:])
    del sys.argv[1:]
    for connection in (listener, starter):
        connection.set_inheritable(False)
    spec: ServerSpec = Link(starter).receive()
    _import_own_modules(spec)
    # Frozen objects are skipped by collections and by the search for fork hazards. That search
    # must still see a random generator that a `.pth` file or a `sitecustomize.py` made.
    if not has_random:
        gc.freeze()
    if uses_gc:
        gc.enable()
    _enter(spec.location, keep_path=spec.python is not None)
    _supervise(spec, listener, starter)
    os._exit(0)


def _import_own_modules(spec: ServerSpec) -> None:
    """Import what the program needs, before the project's modules can shadow any of it."""
    importing.load(spec.program)
    names: set[str] = set()
    for path in spec.location.python_path("").split(os.pathsep):
        with contextlib.suppress(OSError):
            names.update(name.removesuffix(".py") for name in os.listdir(path))
    if not names.isdisjoint(sys.stdlib_module_names):
        for name in _IMPORTED_ON_DEMAND:
            importlib.import_module(name)


def _enter(location: CodeLocation, *, keep_path: bool) -> None:
    """Make this process, and every process that it starts, use the code at `location`."""
    os.chdir(location.cwd)
    sys.path[:] = [*location.sys_path, *(sys.path if keep_path else [])]
    import_redirect.install(location.pinned_imports, location.top, location.checkout_top)
    if location.guard:
        file_guard.install(*location.guard)
    os.environ["PYTHONPATH"] = location.python_path(os.environ.get("PYTHONPATH", ""))


def _supervise(spec: ServerSpec, listener: socket.socket, starter: socket.socket) -> None:
    """Start the server, wait until it exits, and kill every process that is left."""
    reaping.adopt_orphans()
    status_reader, status_writer = os.pipe()
    output_reader, output_writer = os.pipe()
    pid = fork(lambda: _import_and_serve(spec, listener, status_writer, output_writer))
    os.close(output_writer)
    status = _await_import(pid, status_reader, output_reader, starter, spec.import_seconds)
    if status and not _can_fork_after(status):
        # A server that has imported nothing takes over. It reports the status to its clients,
        # and each of its runs imports the program for itself.
        reaping.kill_descendants()
        pid = fork(lambda: ForkServer(listener, status, lambda: _load(spec)).serve())
    listener.close()
    if status:
        os.waitpid(pid, 0)
    else:
        reaping.kill_group(pid)
    reaping.kill_descendants()


def _can_fork_after(status: Message) -> bool:
    return status["type"] == "ready" and not status["hazard"]


def _load(spec: ServerSpec) -> Program:
    program: Program = importing.load(spec.program)(**spec.arguments)
    return program


def _show(output: bytes) -> None:
    """Write to standard error, unless the client that read it has exited."""
    with contextlib.suppress(OSError):
        os.write(_STDERR, output)


def _import_and_serve(
    spec: ServerSpec, listener: socket.socket, status_writer: int, output_writer: int
) -> None:
    """Import the program, tell the supervisor how that went, and serve if it is safe to fork."""
    stderr = os.dup(_STDERR)
    redirect_output(output_writer)
    descriptors_before = fork_hazards.open_descriptors()
    imports = ImportTracker(spec.location.cwd)
    generators = ImportedGenerators()
    started = time.monotonic()
    try:
        with generators.watching():
            program = _load(spec)
            seconds = time.monotonic() - started
        status: Message = {
            "type": "ready",
            "seconds": seconds,
            "imported": imports.files_if_changed(),
            "hazard": fork_hazards.fork_hazard(descriptors_before, generators),
        }
    except BaseException as error:
        status = failure_message(error)
    redirect_output(stderr)
    with open(status_writer, "wb") as file:
        file.write(wire.encode_answer(status))

    def after_fork() -> Program:
        generators.reseed()
        return program

    if _can_fork_after(status):
        gc.freeze()  # otherwise a run's first collection would copy every page
        ForkServer(listener, status, after_fork).serve()


def _await_import(
    pid: int, status_reader: int, output_reader: int, starter: socket.socket, seconds: float
) -> Message | None:
    """Return the outcome of the import, or None if the client that wanted it has gone."""
    stopwatch = clock.Stopwatch()
    buffer = bytearray()
    printed = wire.Tail()
    watched = [status_reader, output_reader, starter.fileno()]
    while (status := wire.take_answer(buffer)) is None:
        ready, _, _ = select.select(watched, [], [], _IMPORT_POLL_SECONDS)
        if output_reader in ready:
            if chunk := os.read(output_reader, _READ_BYTES):
                printed.add(chunk)
                _show(chunk)
            else:
                watched.remove(output_reader)
        if status_reader in ready:
            buffer += os.read(status_reader, _READ_BYTES)
            continue
        # The status is read first, because a starter also hangs up once it has been served.
        if starter.fileno() in ready:
            return None
        if stopwatch.read() > seconds:
            reaping.kill_group(pid)
            cause = f"was still importing after {seconds:.0f} s"
        else:
            exited, wait_status = os.waitpid(pid, os.WNOHANG)
            if not exited or _is_readable(status_reader):
                continue
            cause = f"{reaping.describe_exit(wait_status)} during the import"
        _show(f"\nThe process {cause}.\n".encode())
        return {"type": "error", "error": f"{printed}\nThe process {cause}.".lstrip()}
    if "error" in status:
        _show(f"{status['error']}\n".encode(errors="replace"))
    return status


def _is_readable(descriptor: int) -> bool:
    ready, _, _ = select.select([descriptor], [], [], 0)
    return bool(ready)
