"""Build a generation's own copy of the repository, and watch what its runs do to it."""

from __future__ import annotations

import os
import re
import shutil
import threading
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from filelock import FileLock

from zicato.isolation import file_guard, import_redirect
from zicato.isolation.program import CodeLocation, GuardSpec
from zicato.running.checkouts import changes, import_paths, layout
from zicato.running.checkouts.frozen import FrozenProject, from_top, list_folder
from zicato.running.checkouts.ignored_files import IgnoredFiles
from zicato.running.checkouts.shared_values import load, store
from zicato.source.git import repository_top
from zicato.source.snapshot import Snapshot

_SITECUSTOMIZE = """\
import os, runpy, sys
if sys.version_info >= (3, 9):
    runpy.run_path({finder!r})["install"](*{finder_arguments!r})
    runpy.run_path({guard!r})["install"](*{guard_arguments!r})
for folder in sys.path[sys.path.index(os.path.dirname(__file__)) + 1 :]:
    other = os.path.join(folder, "sitecustomize.py")
    if other != __file__ and os.path.isfile(other):
        runpy.run_path(other)
        break
"""
"""Every Python that a run starts loads this. It then runs any `sitecustomize.py` that it hides."""
_UNMAPPED_VARIABLES = ("HOME", "TMPDIR")
"""These say where the user's own files are, even if the repository happens to be there."""


def working_tree_location(root: Path, mutable: frozenset[str]) -> CodeLocation:
    """Return the location for a process that runs the working tree itself."""
    top = repository_top(root)
    sys_path = import_paths.search_path(root, top, top)
    paths = (from_top(os.path.relpath(root, top), path) for path in sorted(mutable))
    return CodeLocation(
        cwd=str(root),
        top=str(top),
        checkout_top=str(top),
        sys_path=sys_path,
        pinned_imports=import_paths.pinned_imports(paths, top, sys_path),
    )


class Checkout:
    """Manages one copy of the repository, in which a snapshot replaces the mutable source.

    The directory `home` holds the copy and all that is known about it, so several processes can
    share one checkout. `root` is the project's directory in the working tree.
    """

    def __init__(self, home: Path, root: Path, snapshot: Snapshot) -> None:
        self.home = home
        self.snapshot = snapshot
        self._root = root
        self._original_top = repository_top(root)
        self._subdirectory = os.path.relpath(root, self._original_top)
        self.top = home / "tree"
        """The copy of the repository's top directory."""
        self.folder = self.top / self._subdirectory
        """The copy of the project's directory."""
        self.ignored_files = IgnoredFiles(home, self.top, self._subdirectory)
        self._location_file = home / "location.pickle"
        self._baseline_file = home / "baseline.pickle"
        self._baseline: changes.Manifest | None = None
        self._changed: list[str] = []
        self._count_at_last_scan = -1
        self._lock = threading.Lock()

    @property
    def is_built(self) -> bool:
        return self._location_file.exists()

    @property
    def location(self) -> CodeLocation:
        """Return what a process needs in order to run in this checkout, once it is built."""
        location: CodeLocation = load(self._location_file)
        return location

    def build(self, frozen: FrozenProject, *, hide_answers: bool = True) -> None:
        """Write the copy.

        `hide_answers` leaves out the board, marked tests, the workspace and the ignored files.
        """
        snapshot = self.snapshot
        shutil.rmtree(self.home, ignore_errors=True)  # a killed worker may have left half a build
        hidden = frozen.hidden if hide_answers else frozenset()
        ignored = frozen.ignored if hide_answers else frozenset()
        not_copied = {*hidden, *ignored, *snapshot.absent, *snapshot.links}
        files = {path: data for path, data in frozen.files.items() if path not in not_copied}
        files |= {path: data for path, data in snapshot.files.items() if path not in hidden}
        executable = {path for path in snapshot.files if os.access(f"{self._root}/{path}", os.X_OK)}
        layout.lay_out(
            self.top,
            self._original_top,
            files={self._from_top(path): data for path, data in files.items()},
            executable=set(map(self._from_top, executable | frozen.executable)),
            links={self._from_top(path): link for path, link in snapshot.links.items()},
            missing=set(map(self._from_top, not_copied | frozen.mutable)),
            listings=frozen.listings,
        )
        self.folder.mkdir(parents=True, exist_ok=True)
        self.ignored_files.leave_out(
            sorted(map(self._from_top, ignored)),
            own=set(map(self._from_top, {*snapshot.files, *snapshot.links})),
        )
        store(self._location_file, self._make_location(frozen, files.keys(), hidden))

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        """Return these variables, with paths into the repository changed to the checkout's own."""
        absent = [f"{self._from_top(path)}/" for path in self.snapshot.absent]

        def is_in_checkout(rest: str) -> bool:
            if self.ignored_files.has_link_at(rest):  # following it would count as a run's attempt
                return True
            copy = Path(f"{self.top}{rest}").resolve()
            is_absent = any(path.startswith(f"{rest.strip('/')}/") for path in absent)
            return copy.is_relative_to(self.top) and (copy.exists() or is_absent)

        def replace_top(found: re.Match[str]) -> str:
            # A space may be part of the path, or may be its end.
            rest = found[1]
            if is_in_checkout(rest) or is_in_checkout(rest.partition(" ")[0]):
                return str(self.top)
            return found[0]

        tops = {str(self._original_top), str(self._original_top.resolve())}
        any_top = "|".join(map(re.escape, tops))
        # This matches the repository's top as a whole name, and captures the rest of the path.
        pattern = re.compile(rf"""(?<![\w.~-])(?:{any_top})(?![\w.-])(?=((?:/[^:;,?"'\n]*)?))""")
        return {
            name: value if name in _UNMAPPED_VARIABLES else pattern.sub(replace_top, value)
            for name, value in given.items()
        }

    def record_baseline(self, counter: changes.WriteCounter | None) -> None:
        """Record what the first import left as the state in which every run must find the files.

        A shared checkout has a `counter`. A private one has none, and is backed up for `restore`.
        """
        if self._baseline is not None:
            return
        with self._lock, FileLock(self.home / "baseline.lock"):
            if not self._baseline_file.exists():
                if counter is None:
                    shutil.rmtree(self.home / "backup", ignore_errors=True)
                    shutil.copytree(self.top, self.home / "backup", symlinks=True)
                self._count_at_last_scan = counter.count() if counter else -1
                store(self._baseline_file, changes.scan(self.top, counter))
                self._note_rewritten()
            self._baseline = load(self._baseline_file)

    def scan_for_changes(self, counter: changes.WriteCounter | None) -> list[str]:
        """Return the paths that runs have made, changed or removed since the baseline.

        If `counter` has seen no write since the last scan, that scan's result is returned.
        """
        if self._baseline is None and self._baseline_file.exists():  # another worker recorded it
            self.record_baseline(counter)
        with self._lock:
            count = counter.count() if counter else -1
            may_have_changed = counter is None or count != self._count_at_last_scan
            if self._baseline is not None and may_have_changed:
                self._count_at_last_scan = count
                current = changes.scan(self.top, counter)
                self._changed = [
                    path
                    for path in changes.differences(self._baseline, current)
                    # A log that the import opened is expected to grow.
                    if not (path.endswith(".log") and path in self._baseline)
                ]
                if self._changed:
                    self._note_rewritten()
            return self._changed

    def restore(self) -> None:
        """Undo all that runs have changed in a private checkout."""
        changes.restore(self.top, self.home / "backup", self.scan_for_changes(None))

    def escaped_to(self) -> str | None:
        """Return a file of the working tree that a run opened, though this checkout's differs."""
        return self._read_note(file_guard.ESCAPED)

    def shared_file(self) -> str | None:
        """Return a linked file that a run read, and that has changed since the job began."""
        return self._read_note(file_guard.SHARED)

    def files_read(self) -> list[str]:
        """Return the files that runs have read or looked for, relative to the project."""
        notes = list_folder(self.home / file_guard.READ).values()
        return [os.path.relpath(self._original_top / path, self._root) for path in notes if path]

    def _make_location(
        self, frozen: FrozenProject, copied: Iterable[str], hidden: Collection[str]
    ) -> CodeLocation:
        """Return this checkout's location, and write the `sitecustomize.py` that goes with it."""
        snapshot = self.snapshot
        absent = {*snapshot.absent, *frozen.mutable}.difference(copied)
        guard = GuardSpec(
            top=str(self._original_top),
            checkout_top=str(self.top),
            absent=sorted(map(self._from_top, absent)),
            hidden=sorted(map(self._from_top, hidden)),
            shared=sorted(map(self._from_top, frozen.untracked)),
            frozen_at_ns=frozen.time_ns,
            notes_dir=str(self.home),
        )
        sys_path = import_paths.search_path(self._root, self._original_top, self.top)
        # If the project and a sibling have a module of the same name, the project's is imported.
        own = sorted({*snapshot.files, *snapshot.absent}, key=lambda p: (p.startswith("../"), p))
        pinned = import_paths.pinned_imports(map(self._from_top, own), self.top, sys_path)
        # The random name changes the server's spec, so no server of an earlier build is reused.
        site_dir = self.home / f"site-{os.urandom(4).hex()}"
        site_dir.mkdir()
        (self.home / file_guard.READ).mkdir()
        text = _SITECUSTOMIZE.format(
            finder=import_redirect.__file__,
            finder_arguments=(pinned, guard.top, guard.checkout_top),
            guard=file_guard.__file__,
            guard_arguments=tuple(guard),
        )
        (site_dir / "sitecustomize.py").write_text(text, "utf-8")
        return CodeLocation(
            cwd=str(self.folder),
            top=guard.top,
            checkout_top=guard.checkout_top,
            sys_path=sys_path,
            pinned_imports=pinned,
            guard=guard,
            site_dir=str(site_dir),
        )

    def _read_note(self, kind: str) -> str | None:
        """Return the file that the guard has noted, relative to the project."""
        note = f"{self.home}/{kind}"
        if not os.access(note, os.F_OK, follow_symlinks=False):
            return None
        return os.path.relpath(self._original_top / os.readlink(note), self._root)

    def _note_rewritten(self) -> None:
        """Record the first of the snapshot's own files that has changed, for every worker."""
        guard = self.location.guard
        hidden = guard.hidden if guard else ()
        for path, data in self.snapshot.files.items():
            file = self.folder / path
            is_intact = file.is_file() and file.read_bytes() == data
            if not is_intact and self._from_top(path) not in hidden:
                self.home.parent.with_suffix(".rewritten").write_bytes(os.fsencode(path))
                return

    def _from_top(self, path: str) -> str:
        return from_top(self._subdirectory, path)
