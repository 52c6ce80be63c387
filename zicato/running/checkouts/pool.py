"""Give each run a checkout that contains nothing that an earlier run wrote.

The runs of a generation share one checkout, and so one import, until some run writes to its
checkout. From then on every run in flight has a private checkout, which is restored before reuse.
"""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import logging
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from zicato.running.checkouts import shared_lock
from zicato.running.checkouts.changes import WriteCounter
from zicato.running.checkouts.checkout import Checkout
from zicato.running.checkouts.frozen import FrozenProject
from zicato.running.checkouts.shared_values import load, store
from zicato.source.snapshot import Snapshot

logger = logging.getLogger(__name__)

_SHARED = 0
"""The number of the checkout that runs share. Private checkouts have higher numbers."""


class AcquiredCheckout(NamedTuple):
    """Holds the checkout that one run may use."""

    checkout: Checkout
    record_baseline: Callable[[], None]
    """Must be called after the harness is imported, and before the run."""
    written_file: str = ""
    """For a private checkout, the file that a run wrote and that ended the sharing."""


class CheckoutPool:
    """Builds checkouts on demand in `folder`, which the workers of one machine share.

    `frozen` returns the rest of the project. Any thread may use the pool.
    """

    def __init__(self, root: Path, folder: Path, frozen: Callable[[], FrozenProject]) -> None:
        self._root = root
        self._folder = folder
        self._frozen = frozen
        self._snapshots: dict[str, Snapshot] = {}
        self._checkouts: dict[tuple[str, int], Checkout] = {}
        self._shared_locks: dict[str, int] = {}
        self._lock = threading.Lock()
        self._counter: WriteCounter | None = None
        self._written_note = folder / "written"
        """A symbolic link whose target names the first file that any run wrote."""

    def add(self, snapshot: Snapshot) -> None:
        """Make a snapshot available to `acquire`."""
        self._snapshots[snapshot.digest] = snapshot

    @contextlib.contextmanager
    def acquire(self, digest: str) -> Iterator[AcquiredCheckout]:
        """Yield an unchanged checkout of a snapshot, and afterwards look for the run's writes."""
        if not self._written_note.is_symlink():
            checkout = self._checkout(digest, _SHARED)
            if not self._note_writes(checkout):
                counter = self._write_counter()
                yield AcquiredCheckout(checkout, lambda: checkout.record_baseline(counter))
                self._note_writes(checkout)
                return
        with self._private_number(digest) as number:
            checkout = self._checkout(digest, number)
            checkout.restore()
            written_file = os.readlink(self._written_note)
            yield AcquiredCheckout(checkout, lambda: checkout.record_baseline(None), written_file)
            checkout.scan_for_changes(None)  # this notes whether the run changed its own source

    def rewritten(self, digest: str) -> str | None:
        """Return one of the snapshot's own files that a run on this machine has changed."""
        note = self._home(digest).with_suffix(".rewritten")
        return os.fsdecode(note.read_bytes()) if note.exists() else None

    def files_read(self, snapshot: Snapshot) -> set[str]:
        """Return the files that its runs on this machine have read or looked for."""
        homes = self._home(snapshot.digest).glob("*")
        checkouts = (Checkout(home, self._root, snapshot) for home in homes)
        return {path for checkout in checkouts for path in checkout.files_read()}

    def retire(self, digest: str) -> None:
        """Move a snapshot from memory to a file. The last worker to do so removes its checkouts."""
        with self._lock:
            if snapshot := self._snapshots.pop(digest, None):
                store(self._home(digest).with_suffix(".snapshot"), snapshot)
            self._checkouts = {
                key: checkout for key, checkout in self._checkouts.items() if key[0] != digest
            }
            descriptor = self._shared_locks.pop(digest, None)
        if descriptor is not None:
            shared_lock.release(descriptor, remove_if_last=self._home(digest))

    def close(self) -> None:
        """Close this process's descriptors. The owner of `folder` removes the files."""
        while self._shared_locks:
            _, descriptor = self._shared_locks.popitem()
            os.close(descriptor)
        if self._counter:
            self._counter.close()

    def _write_counter(self) -> WriteCounter:
        """Return the one counter. It is made on first use, since inotify instances are scarce."""
        with self._lock:
            self._counter = self._counter or WriteCounter()
            return self._counter

    def _note_writes(self, checkout: Checkout) -> bool:
        """Return whether a run has written to a shared checkout, and if so tell every worker."""
        if changed := checkout.scan_for_changes(self._write_counter()):
            name = os.path.relpath(checkout.top / changed[0], checkout.folder)
            # Making a link is atomic, and fails the second time.
            with contextlib.suppress(FileExistsError):
                os.symlink(name, self._written_note)
                logger.debug("a run wrote %s, so runs no longer share checkouts", name)
        return bool(changed)

    def _home(self, digest: str) -> Path:
        """Return the directory of a snapshot's checkouts. Its lock files are beside it."""
        return self._folder / digest[:16]

    @contextlib.contextmanager
    def _private_number(self, digest: str) -> Iterator[int]:
        """Yield the number of a checkout that no other run on this machine is using."""
        for number in itertools.count(_SHARED + 1):
            with open(self._home(digest).with_suffix(f".{number}.busy"), "wb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield number
                return

    def _checkout(self, digest: str, number: int) -> Checkout:
        """Return one of a snapshot's checkouts, and build it if no worker has."""
        if checkout := self._checkouts.get((digest, number)):
            return checkout
        home = self._home(digest)
        with self._lock:
            if digest not in self._snapshots:
                self._snapshots[digest] = load(home.with_suffix(".snapshot"))
            if digest not in self._shared_locks:
                lock_file = home.with_suffix(".held")
                lock_file.touch()
                self._shared_locks[digest] = shared_lock.hold(lock_file)
        checkout = Checkout(home / str(number), self._root, self._snapshots[digest])
        with FileLock(home.with_suffix(f".{number}.lock")):
            if not checkout.is_built:
                logger.debug("building the checkout %s", checkout.home)
                checkout.build(self._frozen())
        return self._checkouts.setdefault((digest, number), checkout)
