"""Lending each run a view that holds nothing which an earlier run wrote.

Runs share their generation's view, and so its import, until one writes to it. From then on each
run in flight has a view to itself, which is restored before it is lent again.
"""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from zicato.running.checkouts.changes import WriteCounter
from zicato.running.checkouts.checkout import Checkout
from zicato.running.checkouts.frozen import FrozenProject
from zicato.running.checkouts.shared_values import load, store
from zicato.source.snapshot import Snapshot

_SHARED = 0


class Loan(NamedTuple):
    checkout: Checkout
    settle: Callable[[], None]
    """To be called once the harness is imported, and before the run."""
    because: str = ""
    """The file that a run wrote, if that is why this view is not shared."""


class Checkouts:
    """`folder` is shared by the workers of one machine. Thread-safe."""

    def __init__(self, root: Path, folder: Path, frozen: Callable[[], FrozenProject]) -> None:
        self._root = root
        self._folder = folder
        self._frozen = frozen
        self._snapshots: dict[str, Snapshot] = {}
        self._views: dict[tuple[str, int], Checkout] = {}
        self._holds: dict[str, int] = {}
        self._lock = threading.Lock()
        self._written = folder / "written"

    def add(self, snapshot: Snapshot) -> None:
        self._snapshots[snapshot.digest] = snapshot

    @contextlib.contextmanager
    def lend(self, digest: str) -> Iterator[Loan]:
        if not self._written.is_symlink():
            checkout = self._view(digest, _SHARED)
            if not self._was_written_to(checkout):
                yield Loan(checkout, lambda: checkout.settle(self._counter))
                self._was_written_to(checkout)
                return
        with self._alone(digest) as number:
            checkout = self._view(digest, number)
            checkout.restore()
            yield Loan(checkout, lambda: checkout.settle(None), os.readlink(self._written))
            checkout.changed(None)

    def rewritten(self, digest: str) -> str | None:
        """Return one of the snapshot's own files that a run on this machine has changed."""
        note = self._home(digest).with_suffix(".rewritten")
        return os.fsdecode(note.read_bytes()) if note.exists() else None

    def retire(self, digest: str) -> None:
        """Move the snapshot from memory to a file. The last worker to do so removes its views."""
        with self._lock:
            if snapshot := self._snapshots.pop(digest, None):
                store(self._home(digest).with_suffix(".snapshot"), snapshot)
            self._views = {
                key: checkout for key, checkout in self._views.items() if key[0] != digest
            }
            hold = self._holds.pop(digest, None)
        if hold is not None:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(hold, fcntl.LOCK_UN)
                fcntl.flock(hold, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(self._home(digest), ignore_errors=True)
            os.close(hold)

    def close(self) -> None:
        while self._holds:
            os.close(self._holds.popitem()[1])
        if "_counter" in vars(self):
            self._counter.close()

    @cached_property
    def _counter(self) -> WriteCounter:
        return WriteCounter()

    def _was_written_to(self, checkout: Checkout) -> bool:
        if changed := checkout.changed(self._counter):
            name = os.fsencode(os.path.relpath(checkout.top / changed[0], checkout.folder))
            with contextlib.suppress(FileExistsError):  # a link is made whole, and only once
                os.symlink(name, self._written)
        return bool(changed)

    def _home(self, digest: str) -> Path:
        return self._folder / digest[:16]

    @contextlib.contextmanager
    def _alone(self, digest: str) -> Iterator[int]:
        """Yield the number of a view that no other run of this machine is using."""
        for number in itertools.count(_SHARED + 1):
            with open(self._home(digest).with_suffix(f".{number}.busy"), "wb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield number
                return

    def _view(self, digest: str, number: int) -> Checkout:
        if checkout := self._views.get((digest, number)):
            return checkout
        home = self._home(digest)
        with self._lock:
            if digest not in self._snapshots:
                self._snapshots[digest] = load(home.with_suffix(".snapshot"))
            if digest not in self._holds:
                self._holds[digest] = os.open(home.with_suffix(".held"), os.O_RDONLY | os.O_CREAT)
                fcntl.flock(self._holds[digest], fcntl.LOCK_SH)
        checkout = Checkout(home / str(number), self._root, self._snapshots[digest])
        with FileLock(home.with_suffix(f".{number}.lock")):
            if not checkout.is_built:
                checkout.build(self._frozen())
        return self._views.setdefault((digest, number), checkout)
