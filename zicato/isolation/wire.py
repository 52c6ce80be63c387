"""Encode the messages between a client and an isolated process. Each starts with its length.

Requests are pickled. Answers are JSON, because the process that sends them runs a candidate's code.
"""

from __future__ import annotations

import json
import pickle
import socket
import threading
from typing import Any

Message = dict[str, Any]

MAX_ANSWER_BYTES = 64 * 2**20
"""Far more than any real reply. It keeps a garbled length from using up the client's memory."""
LEASE = b"L"
"""Asks a server for the outcome of its import."""
RUN = b"R"
"""Asks a server to fork a process."""

_HEADER_BYTES = 8


def frame(payload: bytes) -> bytes:
    """Return `payload` with its length in front."""
    return len(payload).to_bytes(_HEADER_BYTES) + payload


def encode_answer(message: Message) -> bytes:
    return frame(json.dumps(message, allow_nan=False).encode())


def take_answer(buffer: bytearray) -> Message | None:
    """Remove and return the first answer in `buffer`, or return None if it is incomplete.

    Raises `ValueError` if the answer is garbled.
    """
    if len(buffer) < _HEADER_BYTES:
        return None
    end = _HEADER_BYTES + int.from_bytes(buffer[:_HEADER_BYTES])
    if end > MAX_ANSWER_BYTES:
        raise ValueError(f"a message exceeded the limit of {MAX_ANSWER_BYTES // 2**20} MB")
    if len(buffer) < end:
        return None
    message: Message = json.loads(buffer[_HEADER_BYTES:end])
    del buffer[:end]
    return message


class HungUp(BaseException):
    """The client has closed the connection, so no request will follow."""


class Link:
    """Connects an isolated process to its client. Any thread of the process may send."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._lock = threading.RLock()  # a finalizer that ends a span may send during a send

    def send(self, message: Message) -> None:
        data = encode_answer(message)
        with self._lock:
            self._connection.sendall(data)

    def receive(self) -> Any:
        """Wait for the next request, and return it. Raises `HungUp`."""
        size = int.from_bytes(self._read(_HEADER_BYTES))
        return pickle.loads(self._read(size))

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (chunk := self._connection.recv(size - len(data), socket.MSG_WAITALL)):
                raise HungUp
            data += chunk
        return data


class Tail:
    """Keeps the last bytes that a process printed, however many it prints."""

    LIMIT = 2**16
    """Enough for a long traceback, and little enough to store with every run."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        self._data += chunk
        if (excess := len(self._data) - self.LIMIT) > 0:
            self._dropped += excess
            del self._data[:excess]

    def __str__(self) -> str:
        note = f"[... {self._dropped:,} bytes left out ...]" if self._dropped else ""
        return note + self._data.decode(errors="replace")
