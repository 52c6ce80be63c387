"""Start fork servers, and exchange messages with the processes that they fork."""

from __future__ import annotations

import atexit
import contextlib
import logging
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
from zicato.isolation.server_output import server_stderr
from zicato.isolation.wire import Message

logger = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[1] / "__init__.py"
_BOOT = f"""
import gc, importlib.util, sys
state = dict(uses_gc=gc.isenabled(), has_random="random" in sys.modules)
gc.disable()
spec = importlib.util.spec_from_file_location("zicato", {str(_PACKAGE)!r})
spec.loader.exec_module(sys.modules.setdefault("zicato", importlib.util.module_from_spec(spec)))
from zicato.isolation.supervisor import main
main(**state)
"""
"""What a server's interpreter runs first.

It loads zicato by its path, because the interpreter may be one in which zicato is not installed.
Garbage collection is off during our own imports, where it takes time and finds almost nothing.
"""
_LONGEST_SOCKET_PARENT = 56
"""macOS allows a socket's path 103 bytes, of which our own names take up to 46."""
_LEASE_ATTEMPTS = 5
"""A server may exit just as a client connects. That is rare, so a few attempts are enough."""
_LONGEST_POLL_SECONDS = 3600.0
"""`poll` accepts no infinite or very large timeout, so a longer wait is made in parts."""
_READ_BYTES = 2**18
"""More than a pipe holds, so that one read takes all that a process printed before it answered."""

# A supervisor can outlive its starter's lease, and a Popen that is dropped while it runs warns.
_supervisors: set[subprocess.Popen[bytes]] = set()


def socket_parent() -> str:
    """Return the temporary directory, or /tmp if a socket's path in it would be too long."""
    usual = os.path.realpath(tempfile.gettempdir())
    return usual if len(os.fsencode(usual)) <= _LONGEST_SOCKET_PARENT else "/tmp"


class Cancelled(Exception):
    """The invocation is ending, and no longer wants this work."""


class ServerLost(Exception):
    """The fork server died, through no known fault of the run."""


class Ended(Exception):
    """The forked process has exited, or has sent something that is not a message."""


class Cancellation:
    """Lets any thread interrupt every wait on a process."""

    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()

    def fileno(self) -> int:
        return self._reader.fileno()

    def cancel(self) -> None:
        """Make every current and future call of `wait` raise `Cancelled`."""
        self._writer.close()

    def close(self) -> None:
        self._writer.close()
        self._reader.close()

    def wait(self, descriptors: list[int], seconds: float) -> list[int]:
        """Wait up to `seconds`, and return the descriptors that can be read. Raises `Cancelled`."""
        if self._writer.fileno() < 0:
            raise Cancelled
        poll = select.poll()
        for descriptor in (self.fileno(), *descriptors):
            poll.register(descriptor, select.POLLIN)
        milliseconds = 1000 * min(max(seconds, 0), _LONGEST_POLL_SECONDS)
        ready = [descriptor for descriptor, _ in poll.poll(milliseconds)]
        if self._writer.fileno() < 0:
            raise Cancelled
        return ready


class Server:
    """Holds a lease on a fork server: a connection that keeps the server alive until `close`.

    Clients with the same `folder`, spec and environment share a server, and the first one starts
    it. The constructor waits for the import, and `status` says how that went.
    """

    def __init__(
        self,
        folder: Path,
        spec: ServerSpec,
        environment: Mapping[str, str],
        cancellation: Cancellation,
    ) -> None:
        self._spec = spec
        self._environment = environment
        self._cancellation = cancellation
        self._name = digest([spec._replace(import_seconds=0), dict(environment)])[:16]
        self._address = str(folder / f"{self._name}.sock")
        self._lease, self.status = self._take_lease(folder / f"{self._name}.lock")

    @contextlib.contextmanager
    def fork(self) -> Iterator[Process]:
        """Yield a new process, and kill it with all its descendants when the block ends."""
        with contextlib.ExitStack() as stack:
            our_end, their_end = socket.socketpair()
            output_reader, output_writer = os.pipe()
            stack.enter_context(our_end)
            stack.callback(os.close, output_reader)
            try:
                control = stack.enter_context(_connect(self._address))
                socket.send_fds(control, [wire.RUN], [their_end.fileno(), output_writer])
            except (ConnectionError, FileNotFoundError):
                raise ServerLost("the fork server has gone") from None
            finally:
                their_end.close()
                os.close(output_writer)
            yield Process(our_end, output_reader, control, self._cancellation)

    def close(self) -> None:
        """Give up the lease. The server exits once it has no other lease and no run."""
        self._lease.close()
        exited = [process for process in list(_supervisors) if process.poll() is not None]
        _supervisors.difference_update(exited)

    def _take_lease(self, lock: Path) -> tuple[socket.socket, Message]:
        """Connect to the server, starting it if necessary, and return the lease and its status."""
        for _ in range(_LEASE_ATTEMPTS):
            with contextlib.ExitStack() as until_leased, contextlib.ExitStack() as unless_leased:
                with FileLock(lock):
                    try:
                        lease = _connect(self._address)
                    except OSError:
                        lease = self._start(until_leased)
                unless_leased.enter_context(lease)
                if status := self._ask_status(lease):
                    unless_leased.pop_all()
                    logger.debug("server %s: %s", self._name, _describe_status(status))
                    return lease, status
            logger.debug("server %s exited before it answered", self._name)
        raise ServerLost("the fork server could not be started")

    def _start(self, until_leased: contextlib.ExitStack) -> socket.socket:
        """Start a supervisor, which starts the server, and return the first connection to it."""
        spec = self._spec
        Path(self._address).unlink(missing_ok=True)
        our_end, their_end = socket.socketpair()
        until_leased.enter_context(our_end)  # the supervisor abandons the import when this closes
        with (
            socket.socket(socket.AF_UNIX) as listener,
            their_end,
            server_stderr(self._name, self._environment, Path(spec.location.cwd)) as stderr,
        ):
            listener.bind(self._address)
            listener.listen(socket.SOMAXCONN)
            descriptors = [listener.fileno(), their_end.fileno()]
            supervisor = subprocess.Popen(
                [spec.python or sys.executable, "-P", "-u", "-c", _BOOT, *map(str, descriptors)],
                pass_fds=descriptors,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                start_new_session=True,
            )
            _supervisors.add(supervisor)
            lease = _connect(self._address)
        logger.debug(
            "server %s: started %s in %s, supervised by process %d",
            self._name,
            spec.program,
            spec.location.cwd,
            supervisor.pid,
        )
        with contextlib.suppress(ConnectionError):
            our_end.sendall(wire.frame(pickle.dumps(spec)))
        return lease

    def _ask_status(self, lease: socket.socket) -> Message | None:
        """Return the outcome of the server's import, or None if the server has exited."""
        buffer = bytearray()
        with contextlib.suppress(ConnectionError):
            lease.sendall(wire.LEASE)
            while (status := wire.take_answer(buffer)) is None:
                if self._cancellation.wait([lease.fileno()], _LONGEST_POLL_SECONDS):
                    if not (chunk := lease.recv(_READ_BYTES)):
                        return None
                    buffer += chunk
            return status
        return None


class Process:
    """Sends requests to one forked process, and collects its answers and its output.

    `control` is the connection on which the server reports the process's exit. The server kills
    the process when that connection closes.
    """

    def __init__(
        self, link: socket.socket, output: int, control: socket.socket, cancellation: Cancellation
    ) -> None:
        self._link = link
        self._output = output
        self._control = control
        self._cancellation = cancellation
        self._watched = [link.fileno(), output, control.fileno()]
        self._buffer = bytearray()
        self.printed = wire.Tail()
        self.stopwatch = clock.Stopwatch()
        self.show_output: Callable[[bytes], bool] = lambda chunk: False
        """Is offered all output first. What it returns True for is not added to `printed`."""

    def send(self, request: Any) -> None:
        """Send a request. If the process is dead, the next `receive` says how it died."""
        with contextlib.suppress(ConnectionError):
            self._link.sendall(wire.frame(pickle.dumps(request)))

    def receive(self, deadline: float) -> Message:
        """Return the next message, waiting until `stopwatch` reads `deadline`.

        Raises `TimeoutError`, `Ended`, `ServerLost` or `Cancelled`.
        """
        link = self._link.fileno()
        control = self._control.fileno()
        while True:
            try:
                if (message := wire.take_answer(self._buffer)) is not None:
                    return message
            except ValueError as error:
                raise Ended(f"could not be understood: {error}") from None
            if (seconds_left := deadline - self.stopwatch.read()) <= 0:
                raise TimeoutError
            ready = self._cancellation.wait(self._watched, min(seconds_left, clock.TICK))
            if self._output in ready:
                chunk = self._read(self._output)
                if not self.show_output(chunk):
                    self.printed.add(chunk)
            if link in ready:
                self._buffer += self._read(link)
            elif control in ready:  # an exit counts only once all its messages have been read
                notice = wire.take_answer(bytearray(self._read(control)))
                if notice is None:
                    raise ServerLost("the fork server died during the run")
                raise Ended(notice["how"])

    def _read(self, descriptor: int) -> bytes:
        """Return the available bytes, and stop watching the descriptor at its end."""
        chunk = b""
        with contextlib.suppress(ConnectionError):
            chunk = os.read(descriptor, _READ_BYTES)
        if not chunk:
            self._watched.remove(descriptor)
        return chunk


@atexit.register
def _disown_supervisors() -> None:
    """Mark the supervisors as finished, so that `Popen` does not warn that they still run."""
    for supervisor in _supervisors:
        supervisor.returncode = 0


def _connect(address: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def _describe_status(status: Message) -> str:
    """Return an import's outcome for the log, without an error's text, which may hold keys."""
    if status["type"] != "ready":
        return f"the import failed ({status['type']})"
    hazard = f"; every run imports again, because {status['hazard']}" if status["hazard"] else ""
    return f"imported in {status['seconds']:.3f} s{hazard}"
