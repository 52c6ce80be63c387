"""The fork server: a clean interpreter that imports a program once, and forks for each run.

Three levels of process:

- the keeper runs no user code. It puts a deadline on the import and ends whatever outlives it;
- the server accepts clients, and exits when the last one leaves;
- a run lives while its client keeps the connection open, so a dead client leaves nothing behind.
"""

from __future__ import annotations

import contextlib
import gc
import os
import select
import selectors
import signal
import socket
import sys
import time
from collections.abc import Callable

from zicato._util import clock, importing
from zicato.isolation import file_guard, fork_hazards, import_redirect, reaping, wire
from zicato.isolation.program import Imports, Place, Program, ServerSpec, failure, flush_output
from zicato.isolation.wire import Link, Message


def main() -> None:
    listener, starter = (socket.socket(fileno=int(fd)) for fd in sys.argv[1:])
    del sys.argv[1:]
    for connection in (listener, starter):
        connection.set_inheritable(False)
    recipe: ServerSpec = Link(starter).receive()
    importing.load(recipe.program)  # our own modules, before the project can shadow theirs
    _enter(recipe.place, keep_path=recipe.python is not None)
    reaping.adopt_orphans()

    (reports, report), (printed, output) = os.pipe(), os.pipe()
    pid = _fork(lambda: _import_and_serve(recipe, listener, report, output))
    os.close(output)
    status = _await_import(pid, reports, printed, starter, recipe.import_seconds)
    if status and (status["type"] != "ready" or status["hazard"]):
        reaping.kill_descendants()
        pid = _fork(lambda: _Server(listener, status, lambda: _load(recipe)).serve())
    listener.close()
    if status:
        os.waitpid(pid, 0)
    else:
        reaping.kill_group(pid)
    reaping.kill_descendants()
    os._exit(0)


def _enter(place: Place, *, keep_path: bool) -> None:
    os.chdir(place.folder)
    sys.path[:] = [*place.sys_path, *(sys.path if keep_path else [])]
    import_redirect.install(place.claims, place.top, place.view_top)
    if place.guard:
        file_guard.install(*place.guard)
    os.environ["PYTHONPATH"] = place.python_path(os.environ.get("PYTHONPATH", ""))


def _fork(work: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        reaping.adopt_orphans()
        work()
    finally:
        os._exit(0)


def _load(recipe: ServerSpec) -> Program:
    program: Program = importing.load(recipe.program)(**recipe.arguments)
    return program


def _redirect_output(descriptor: int) -> None:
    flush_output()
    for standard in (1, 2):
        os.dup2(descriptor, standard)
    os.close(descriptor)


def _import_and_serve(
    recipe: ServerSpec, listener: socket.socket, report: int, output: int
) -> None:
    _redirect_output(output)
    descriptors, imports, started = (
        fork_hazards.open_descriptors(),
        Imports(recipe.place.folder),
        time.monotonic(),
    )
    try:
        program = _load(recipe)
        status: Message = {"type": "ready", "seconds": time.monotonic() - started}
        status |= {"imported": imports.news(), "hazard": fork_hazards.fork_hazard(descriptors)}
    except BaseException as error:
        status = failure(error)
    _redirect_output(os.open(os.devnull, os.O_WRONLY))
    with open(report, "wb") as file:
        file.write(wire.encode_answer(status))
    if status["type"] == "ready" and not status["hazard"]:
        gc.freeze()  # or a run's first collection would copy every page
        _Server(listener, status, lambda: program).serve()


def _await_import(
    pid: int, reports: int, printed: int, starter: socket.socket, seconds: float
) -> Message | None:
    """The import's outcome, or None if the client that wanted it has gone."""
    stopwatch, buffer, tail = clock.Stopwatch(), bytearray(), wire.Tail()
    watched = [reports, printed, starter.fileno()]
    while (status := wire.take_answer(buffer)) is None:
        ready = select.select(watched, [], [], 0.05)[0]
        if printed in ready:
            tail.add(chunk := os.read(printed, 2**16))
            if not chunk:
                watched.remove(printed)
        if reports in ready:
            buffer += os.read(reports, 2**16)
            continue
        if starter.fileno() in ready:  # after the report, since a served starter also hangs up
            return None
        if stopwatch.read() > seconds:
            reaping.kill_group(pid)
            cause = f"was still importing after {seconds:.0f} s"
        elif (ended := os.waitpid(pid, os.WNOHANG))[0] and not select.select([reports], [], [], 0)[
            0
        ]:
            cause = f"{reaping.describe_exit(ended[1])} during the import"
        else:
            continue
        return {"type": "error", "error": f"{tail}\nThe process {cause}.".lstrip()}
    return status


class _Server:
    def __init__(
        self, listener: socket.socket, status: Message, load: Callable[[], Program]
    ) -> None:
        self._listener, self._status, self._load = listener, status, load
        self._selector = selectors.DefaultSelector()
        self._clients: dict[socket.socket, int | None] = {}  # with the pid of a live run
        self._runs: dict[int, socket.socket | None] = {}
        self._woken, self._waker = socket.socketpair()
        self._their_handler = signal.getsignal(signal.SIGCHLD)

    def serve(self) -> None:
        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
        self._selector.register(self._woken, selectors.EVENT_READ, self._reap)
        self._accept(self._listener)  # the starter, who connected before we began
        while self._clients:
            for key, _ in self._selector.select():
                key.data(key.fileobj)
        reaping.kill_descendants()  # the keeper would, unless it was killed

    def _accept(self, listener: socket.socket) -> None:
        client, _ = listener.accept()
        self._clients[client] = None
        self._selector.register(client, selectors.EVENT_READ, self._hear)

    def _hear(self, client: socket.socket) -> None:
        request = b""
        with contextlib.suppress(ConnectionError):
            request, descriptors, _, _ = socket.recv_fds(client, 1, 2)
        if request == wire.LEASE:
            self._tell(client, self._status)
        elif request == wire.RUN:
            pid = _fork(lambda: self._run(*descriptors))
            self._clients[client], self._runs[pid] = pid, client
            for descriptor in descriptors:
                os.close(descriptor)
        else:
            if live := self._clients.pop(client):
                self._runs[live] = None
                reaping.kill_group(live)
            self._selector.unregister(client)
            client.close()

    def _reap(self, woken: socket.socket) -> None:
        woken.recv(4096)
        with contextlib.suppress(ChildProcessError):  # no child is left, so no orphan either
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if client := self._runs.pop(ended[0], None):
                    self._clients[client] = None
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.killpg(ended[0], signal.SIGKILL)
                    self._tell(client, {"type": "exit", "how": reaping.describe_exit(ended[1])})
            reaping.kill_children(spare=self._runs)

    def _tell(self, client: socket.socket, message: Message) -> None:
        with contextlib.suppress(ConnectionError):
            client.sendall(wire.encode_answer(message))

    def _run(self, connection: int, output: int) -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, self._their_handler)
        self._selector.close()
        for inherited in (self._listener, self._woken, self._waker, *self._clients):
            inherited.close()
        _redirect_output(output)
        os.set_inheritable(connection, False)
        link = Link(socket.socket(fileno=connection))
        link_owner = os.getpid()
        try:
            self._load().serve(link)
        except wire.HungUp:
            pass
        except BaseException as error:
            flush_output()
            if os.getpid() == link_owner:  # not a child of the run's own that called sys.exit()
                with contextlib.suppress(OSError):
                    link.send(failure(error))
