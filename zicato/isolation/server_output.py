"""Copy what a fork server prints to the debug log, with keys redacted."""

from __future__ import annotations

import contextlib
import logging
import os
import select
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from zicato._util import log
from zicato._util.redaction import Redactor

logger = logging.getLogger(__name__)

_PAUSE_MILLISECONDS = 50
"""Output is held until it pauses this long, so that a key of several lines is redacted whole."""
_MOST_HELD_BYTES = 2**20
"""The whole lines of output that never pauses are logged at this size, which bounds memory."""


@contextlib.contextmanager
def server_stderr(name: str, environment: Mapping[str, str], root: Path) -> Iterator[int]:
    """Yield the `stderr` argument for a server's `Popen`. Only debugging keeps the output.

    The keys to redact are those in `environment` and in the `.env` files at or above `root`.
    """
    if not log.is_requested():
        yield subprocess.DEVNULL
        return
    redact = Redactor(environment, root)

    def write(output: bytes) -> None:
        for line in redact(output.decode(errors="replace")).splitlines():
            logger.debug("server %s printed: %s", name, line)

    reader, writer = os.pipe()
    threading.Thread(target=_copy, args=(reader, write), name="zicato-log", daemon=True).start()
    try:
        yield writer
    finally:
        os.close(writer)


def _copy(reader: int, write: Callable[[bytes], None]) -> None:
    """Pass whole lines from a pipe to `write`, until the server has exited."""
    poll = select.poll()
    poll.register(reader, select.POLLIN)
    held = b""
    while chunk := os.read(reader, _MOST_HELD_BYTES):
        held += chunk
        if len(held) >= _MOST_HELD_BYTES or not poll.poll(_PAUSE_MILLISECONDS):
            lines, _, held = held.rpartition(b"\n")
            write(lines)
    write(held)
    os.close(reader)
