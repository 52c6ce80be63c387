"""Starting fork servers, and talking to the processes that they fork."""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import select
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from zicato._util import clock
from zicato._util.hashing import digest
from zicato.isolation import wire
from zicato.isolation.program import ServerSpec
from zicato.isolation.wire import Message

_PACKAGE = Path(__file__).parents[1] / "__init__.py"
# By its path, since the interpreter may be another, in which zicato is not installed.
_BOOT = f"""
import importlib.util, sys
spec = importlib.util.spec_from_file_location("zicato", {str(_PACKAGE)!r})
spec.loader.exec_module(sys.modules.setdefault("zicato", importlib.util.module_from_spec(spec)))
from zicato.isolation.server import main
main()
"""
_LONGEST_PARENT = 56
"""macOS allows a socket's path 103 bytes, of which our own names take up to 46."""
_LEASE_ATTEMPTS = 5
_LONGEST_POLL = 3600.0


def socket_parent() -> str:
    """Return the temporary directory, or /tmp if a socket's path in it would be too long."""
    usual = os.path.realpath(tempfile.gettempdir())
    return usual if len(os.fsencode(usual)) <= _LONGEST_PARENT else "/tmp"


class Cancelled(Exception):
    """The invocation is ending, and wants no more of this work."""


class ServerLost(Exception):
    """The server died, through no known fault of the run."""


class Ended(Exception):
    """The process is gone, or can no longer be understood."""


class Cancellation:
    """Interrupts every wait on a process, from any thread."""

    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()

    def fileno(self) -> int:
        return self._reader.fileno()

    def cancel(self) -> None:
        self._writer.close()

    def close(self) -> None:
        self._writer.close()
        self._reader.close()

    def wait(self, descriptors: list[int], seconds: float) -> list[int]:
        """Those that can be read. Raises `Cancelled`."""
        if self._writer.fileno() < 0:
            raise Cancelled
        poll = select.poll()
        for descriptor in (self.fileno(), *descriptors):
            poll.register(descriptor, select.POLLIN)
        ready = [fd for fd, _ in poll.poll(min(max(seconds, 0), _LONGEST_POLL) * 1000)]
        if self._writer.fileno() < 0:
            raise Cancelled
        return ready


class Server:
    """A lease on the server for a recipe, which is started if no client on this host has one."""

    def __init__(
        self,
        folder: Path,
        recipe: ServerSpec,
        environment: Mapping[str, str],
        cancellation: Cancellation,
    ) -> None:
        self.recipe, self.environment, self._cancellation = recipe, environment, cancellation
        name = digest([recipe._replace(import_seconds=0), dict(environment)])[:16]
        self._address = str(folder / f"{name}.sock")
        self._keeper: subprocess.Popen[bytes] | None = None
        for _ in range(_LEASE_ATTEMPTS):  # a server may exit just as we connect
            with contextlib.ExitStack() as until_leased, contextlib.ExitStack() as unless_leased:
                with FileLock(folder / f"{name}.lock"):
                    try:
                        self._lease = _connect(self._address)
                    except OSError:
                        self._lease = self._start(until_leased)
                unless_leased.enter_context(self._lease)
                if status := self._ask_status():
                    self.status = status
                    unless_leased.pop_all()
                    return
        raise ServerLost("the fork server could not be started")

    def _start(self, until_leased: contextlib.ExitStack) -> socket.socket:
        Path(self._address).unlink(missing_ok=True)
        ours, theirs = socket.socketpair()
        until_leased.enter_context(ours)  # the keeper abandons the import when this closes
        with socket.socket(socket.AF_UNIX) as listener, theirs:
            listener.bind(self._address)
            listener.listen(socket.SOMAXCONN)
            descriptors = [listener.fileno(), theirs.fileno()]
            self._keeper = subprocess.Popen(
                [
                    self.recipe.python or sys.executable,
                    "-P",
                    "-u",
                    "-c",
                    _BOOT,
                    *map(str, descriptors),
                ],
                pass_fds=descriptors,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            _started.add(self._keeper)
            lease = _connect(self._address)
        with contextlib.suppress(ConnectionError):
            ours.sendall(wire.frame(pickle.dumps(self.recipe)))
        return lease

    def _ask_status(self) -> Message | None:
        buffer = bytearray()
        with contextlib.suppress(ConnectionError):
            self._lease.sendall(wire.LEASE)
            while (status := wire.take_answer(buffer)) is None:
                if self._cancellation.wait([self._lease.fileno()], _LONGEST_POLL):
                    if not (chunk := self._lease.recv(2**16)):
                        return None
                    buffer += chunk
            return status
        return None

    @contextlib.contextmanager
    def fork(self) -> Iterator[Process]:
        """A new process, which is killed with all its descendants on leaving the block."""
        with contextlib.ExitStack() as stack:
            ours, theirs = socket.socketpair()
            printed, output = os.pipe()
            stack.enter_context(ours)
            stack.callback(os.close, printed)
            try:
                lifeline = stack.enter_context(_connect(self._address))
                socket.send_fds(lifeline, [wire.RUN], [theirs.fileno(), output])
            except (ConnectionError, FileNotFoundError):
                raise ServerLost("the fork server has gone") from None
            finally:
                theirs.close()
                os.close(output)
            yield Process(ours, printed, lifeline, self._cancellation)

    def close(self) -> None:
        self._lease.close()
        _started.difference_update([k for k in list(_started) if k.poll() is not None])


# A keeper can outlive its starter's lease, and a Popen that is dropped while it runs warns.
_started: set[subprocess.Popen[bytes]] = set()


@atexit.register
def _disown_keepers() -> None:
    for keeper in _started:
        keeper.returncode = 0


def _connect(address: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


class Process:
    def __init__(
        self, link: socket.socket, printed: int, lifeline: socket.socket, cancellation: Cancellation
    ) -> None:
        self._link, self._output, self._lifeline = link, printed, lifeline
        self._cancellation = cancellation
        self._watched = [link.fileno(), printed, lifeline.fileno()]
        self._buffer = bytearray()
        self.printed = wire.Tail()
        self.stopwatch = clock.Stopwatch()
        self.show_output: Callable[[bytes], bool] = lambda chunk: False

    def send(self, order: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` will say how it died
            self._link.sendall(wire.frame(pickle.dumps(order)))

    def receive(self, deadline: float) -> Message:
        """Return the next message, by a `deadline` on `stopwatch`.

        Raises `TimeoutError`, `Ended`, `ServerLost` or `Cancelled`.
        """
        link = self._link.fileno()
        while True:
            try:
                if (message := wire.take_answer(self._buffer)) is not None:
                    return message
            except ValueError as error:
                raise Ended(f"could not be understood: {error}") from None
            if (left := deadline - self.stopwatch.read()) <= 0:
                raise TimeoutError
            ready = self._cancellation.wait(self._watched, min(left, clock.TICK))
            if self._output in ready and not self.show_output(chunk := self._read(self._output)):
                self.printed.add(chunk)
            if link in ready:
                self._buffer += self._read(link)
            elif self._lifeline.fileno() in ready:  # only after its last words
                notice = wire.take_answer(bytearray(self._read(self._lifeline.fileno())))
                if notice is None:
                    raise ServerLost("the fork server died during the run")
                raise Ended(notice["how"])

    def _read(self, descriptor: int) -> bytes:
        chunk = b""
        with contextlib.suppress(ConnectionError):
            chunk = os.read(descriptor, 2**18)
        if not chunk:
            self._watched.remove(descriptor)
        return chunk
