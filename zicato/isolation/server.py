"""Answer the clients of a fork server, and fork a process for each of their runs.

The server exits when the last client leaves. A run lives while its client keeps the connection
open, so a dead client leaves nothing behind.
"""

from __future__ import annotations

import contextlib
import functools
import os
import selectors
import signal
import socket
import traceback
from collections.abc import Callable

from zicato.isolation import reaping, wire
from zicato.isolation.program import Program, failure_message, flush_output
from zicato.isolation.wire import Link, Message

MOST_SPARES = 8
"""Each spare process holds a whole import in memory, and its import may turn out to be unneeded."""
SPARE_SECONDS = 60.0
"""An idle server drops its spares after this long, since connections that they hold go stale."""
_STDOUT = 1
_STDERR = 2
_SIGNAL_BYTES = 4096


def fork(work: Callable[[], None]) -> int:
    """Do `work` in a child process with a session of its own, and return the child's id."""
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        reaping.adopt_orphans()
        work()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def redirect_output(descriptor: int) -> None:
    """Send standard output and error to `descriptor`, and close the original."""
    flush_output()
    for standard in (_STDOUT, _STDERR):
        os.dup2(descriptor, standard)
    os.close(descriptor)


class ForkServer:
    """Answers clients and forks their runs, until no client is left.

    `load` is called in each run's process, and returns the program. If that takes an import, the
    server keeps **spares**: processes that call `load` before a client has asked for them.
    """

    def __init__(
        self, listener: socket.socket, status: Message, load: Callable[[], Program]
    ) -> None:
        self._listener = listener
        self._status = status
        self._load = load
        self._selector = selectors.DefaultSelector()
        self._clients: dict[socket.socket, int | None] = {}
        """Each connection, with the process id of its run while that lives."""
        self._runs: dict[int, socket.socket | None] = {}
        """Each run that is not reaped yet, with its connection while that is open."""
        self._spares: dict[int, socket.socket] = {}
        """Each spare, oldest first, with the socket on which it waits for a run's descriptors."""
        self._most_at_once = 0
        self._signal_reader, self._signal_writer = socket.socketpair()
        self._user_sigchld_handler = signal.getsignal(signal.SIGCHLD)

    def serve(self) -> None:
        """Handle connections, requests and the exits of runs."""
        self._signal_writer.setblocking(False)
        signal.set_wakeup_fd(self._signal_writer.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
        self._selector.register(self._signal_reader, selectors.EVENT_READ, self._reap)
        self._accept(self._listener)  # the starting client is already waiting
        while self._clients:
            ready = self._selector.select(SPARE_SECONDS if self._spares else None)
            for key, _ in ready:
                key.data(key.fileobj)
            if not ready:
                self._drop_spares()
        self._drop_spares()
        reaping.kill_descendants()  # the supervisor does this too, unless it was killed

    def _accept(self, listener: socket.socket) -> None:
        client, _ = listener.accept()
        self._clients[client] = None
        self._selector.register(client, selectors.EVENT_READ, self._handle_request)

    def _handle_request(self, client: socket.socket) -> None:
        """Grant a lease, start a run, or kill the run of a client that has hung up."""
        request = b""
        with contextlib.suppress(ConnectionError):
            request, descriptors, _, _ = socket.recv_fds(client, bufsize=1, maxfds=2)
        if request == wire.LEASE:
            self._send(client, self._status)
        elif request == wire.RUN:
            pid = self._hand_to_spare(descriptors) or fork(lambda: self._run(descriptors))
            self._clients[client] = pid
            self._runs[pid] = client
            for descriptor in descriptors:
                os.close(descriptor)
            if self._status.get("hazard"):
                self._add_spares()
        else:
            if live_pid := self._clients.pop(client):
                self._runs[live_pid] = None
                reaping.kill_group(live_pid)
            self._selector.unregister(client)
            client.close()

    def _add_spares(self) -> None:
        """Keep a spare for each run that has been in flight at one time, but none for just one.

        An import may lock a file or a port. Only runs that overlap show that two can coexist.
        """
        at_once = sum(client is not None for client in self._runs.values())
        self._most_at_once = max(self._most_at_once, at_once)
        while self._most_at_once > 1 and len(self._spares) < min(self._most_at_once, MOST_SPARES):
            ours, theirs = socket.socketpair()
            with theirs:
                self._spares[fork(functools.partial(self._wait_as_spare, ours, theirs))] = ours

    def _hand_to_spare(self, descriptors: list[int]) -> int | None:
        """Give a run to the oldest spare that is still alive, and return its process id."""
        for pid in list(self._spares):
            with self._spares.pop(pid) as spare, contextlib.suppress(ConnectionError):
                socket.send_fds(spare, [wire.RUN], descriptors)
                return pid
        return None

    def _drop_spares(self) -> None:
        while self._spares:
            pid, spare = self._spares.popitem()
            reaping.kill_group(pid)
            spare.close()

    def _reap(self, signal_reader: socket.socket) -> None:
        """Tell clients of the runs that have exited, and kill the processes that those left."""
        signal_reader.recv(_SIGNAL_BYTES)
        with contextlib.suppress(ChildProcessError):  # no child is left, so no orphan either
            while True:
                pid, wait_status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    break
                if spare := self._spares.pop(pid, None):
                    spare.close()
                if client := self._runs.pop(pid, None):
                    self._clients[client] = None
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.killpg(pid, signal.SIGKILL)
                    self._send(client, {"type": "exit", "how": reaping.describe_exit(wait_status)})
            reaping.kill_children(keep=[*self._runs, *self._spares])

    def _send(self, client: socket.socket, message: Message) -> None:
        with contextlib.suppress(ConnectionError):
            client.sendall(wire.encode_answer(message))

    def _run(self, descriptors: list[int]) -> None:
        """In a forked process, load the program, and let it serve its client."""
        self._forget_server()
        _serve_client(self._load, *descriptors)

    def _wait_as_spare(self, servers_end: socket.socket, own_end: socket.socket) -> None:
        """In a forked process, load the program, and then wait for a client to serve."""
        servers_end.close()
        self._forget_server()
        loaded: Program | BaseException
        try:
            loaded = self._load()
        except BaseException as error:
            loaded = error

        def load() -> Program:
            if isinstance(loaded, BaseException):
                raise loaded
            return loaded

        with own_end:
            _, descriptors, _, _ = socket.recv_fds(own_end, bufsize=1, maxfds=2)
        if descriptors:
            _serve_client(load, *descriptors)

    def _forget_server(self) -> None:
        """Drop the server's state in a forked process."""
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, self._user_sigchld_handler)
        self._selector.close()
        own = self._listener, self._signal_reader, self._signal_writer
        for inherited in (*own, *self._clients, *self._spares.values()):
            inherited.close()


def _serve_client(load: Callable[[], Program], connection: int, output: int) -> None:
    """Let the program answer a client's requests, and tell the client if it fails."""
    redirect_output(output)
    os.set_inheritable(connection, False)
    link = Link(socket.socket(fileno=connection))
    link_owner = os.getpid()
    try:
        load().serve(link)
    except wire.HungUp:
        pass
    except BaseException as error:
        flush_output()
        if os.getpid() == link_owner:  # a child of the run also gets here, by sys.exit()
            with contextlib.suppress(OSError):
                link.send(failure_message(error))
