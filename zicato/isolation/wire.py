"""Messages between a client and an isolated process, each behind its length.

Orders are pickled. Answers are JSON, because the process that gives them runs candidates' code.
"""

from __future__ import annotations

import json
import pickle
import socket
import threading
from typing import Any

Message = dict[str, Any]

MAX_ANSWER_BYTES = 64 * 2**20
LEASE, RUN = b"L", b"R"
_HEADER = 8


def frame(payload: bytes) -> bytes:
    return len(payload).to_bytes(_HEADER) + payload


def encode_answer(message: Message) -> bytes:
    return frame(json.dumps(message, allow_nan=False).encode())


def take_answer(buffer: bytearray) -> Message | None:
    """Remove the first whole answer from `buffer`. Raises `ValueError` for a garbled one."""
    if len(buffer) < _HEADER:
        return None
    if (end := _HEADER + int.from_bytes(buffer[:_HEADER])) > MAX_ANSWER_BYTES:
        raise ValueError(f"a message passed the limit of {MAX_ANSWER_BYTES // 2**20} MB")
    if len(buffer) < end:
        return None
    message: Message = json.loads(buffer[_HEADER:end])
    del buffer[:end]
    return message


class HungUp(BaseException):
    """The client has no more to ask."""


class Link:
    """The isolated process's end. Any of its threads may send."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._lock = threading.RLock()  # a finalizer that ends a span may send, too

    def send(self, message: Message) -> None:
        data = encode_answer(message)
        with self._lock:
            self._connection.sendall(data)

    def receive(self) -> Any:
        """Raises `HungUp`."""
        return pickle.loads(self._read(int.from_bytes(self._read(_HEADER))))

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (chunk := self._connection.recv(size - len(data), socket.MSG_WAITALL)):
                raise HungUp
            data += chunk
        return data


class Tail:
    """The last bytes that a process printed, however many it prints."""

    LIMIT = 2**16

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
