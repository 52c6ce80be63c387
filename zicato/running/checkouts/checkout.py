"""A generation's own copy of the repository, in which its runs are made."""

from __future__ import annotations

import os
import re
import shutil
import threading
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock

from zicato.isolation.program import CodeLocation, GuardSpec
from zicato.running.checkouts import changes, layout
from zicato.running.checkouts.frozen import FrozenProject, from_top
from zicato.running.checkouts.shared_values import load, store
from zicato.source.git import repository_top
from zicato.source.snapshot import Snapshot

_ISOLATION = Path(__file__).parents[2] / "isolation"
# Every Python that a run starts loads this first, and then the file that it stands in for.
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
_NOT_THE_PROJECTS = ("HOME", "TMPDIR")
"""These say where the user's own files are, even if the repository happens to be there."""


def working_place(root: Path, mutable: frozenset[str]) -> CodeLocation:
    """Return the place of a process that runs the working tree itself."""
    top = repository_top(root)
    sys_path = layout.search_path(root, top, top)
    paths = (from_top(os.path.relpath(root, top), path) for path in sorted(mutable))
    return CodeLocation(
        str(root), str(top), str(top), sys_path, layout.claims(paths, top, sys_path)
    )


class Checkout:
    """`home` holds the copy and what is known about it. Several processes may share one."""

    def __init__(self, home: Path, root: Path, snapshot: Snapshot) -> None:
        self.home = home
        self._root = root
        self._top = repository_top(root)
        self._place = os.path.relpath(root, self._top)
        self._snapshot = snapshot
        self.top = home / "tree"
        self.folder = self.top / self._place
        self._manifest: changes.Manifest | None = None
        self._changed: list[str] = []
        self._scanned_at = -1
        self._lock = threading.Lock()

    @property
    def is_built(self) -> bool:
        return (self.home / "place.pickle").exists()

    def build(self, frozen: FrozenProject, *, hide_answers: bool = True) -> None:
        snapshot = self._snapshot
        shutil.rmtree(self.home, ignore_errors=True)  # left by a worker that was killed
        hidden = frozen.hidden if hide_answers else frozenset()
        gone = {*hidden, *snapshot.absent, *snapshot.links}
        files = {path: data for path, data in frozen.files.items() if path not in gone}
        files |= {path: data for path, data in snapshot.files.items() if path not in hidden}
        executable = {path for path in snapshot.files if os.access(f"{self._root}/{path}", os.X_OK)}
        layout.lay_out(
            self.top,
            self._top,
            {self._from_top(path): data for path, data in files.items()},
            set(map(self._from_top, executable | frozen.executable)),
            {self._from_top(path): link for path, link in snapshot.links.items()},
            set(map(self._from_top, gone | frozen.mutable)),
            frozen.listings,
        )
        self.folder.mkdir(parents=True, exist_ok=True)

        sys_path = layout.search_path(self._root, self._top, self.top)
        own = sorted({*snapshot.files, *snapshot.absent}, key=lambda p: (p.startswith("../"), p))
        guard = GuardSpec(
            str(self._top),
            str(self.top),
            sorted(map(self._from_top, {*snapshot.absent, *frozen.mutable} - files.keys())),
            sorted(map(self._from_top, hidden)),
            sorted(map(self._from_top, frozen.untracked)),
            frozen.time_ns,
            str(self.home),
        )
        claims = layout.claims(map(self._from_top, own), self.top, sys_path)
        # A name of its own, so that no server of an earlier build in this folder is taken for ours.
        site = self.home / f"site-{os.urandom(4).hex()}"
        site.mkdir()
        text = _SITECUSTOMIZE.format(
            finder=str(_ISOLATION / "import_redirect.py"),
            finder_arguments=(claims, str(self._top), str(self.top)),
            guard=str(_ISOLATION / "file_guard.py"),
            guard_arguments=tuple(guard),
        )
        (site / "sitecustomize.py").write_text(text, "utf-8")
        place = CodeLocation(
            str(self.folder), str(self._top), str(self.top), sys_path, claims, guard, str(site)
        )
        store(self.home / "place.pickle", place)

    @property
    def place(self) -> CodeLocation:
        place: CodeLocation = load(self.home / "place.pickle")
        return place

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        """Return these variables, with each path to one of the view's files leading to its own."""
        absent = [f"{self._from_top(path)}/" for path in self._snapshot.absent]

        def is_ours(rest: str) -> bool:
            ours = Path(f"{self.top}{rest}").resolve()
            is_absent = any(path.startswith(f"{rest.strip('/')}/") for path in absent)
            return ours.is_relative_to(self.top) and (ours.exists() or is_absent)

        def moved(found: re.Match[str]) -> str:
            is_moved = is_ours(found[1]) or is_ours(found[1].partition(" ")[0])
            return str(self.top) if is_moved else found[0]

        tops = "|".join(map(re.escape, {str(self._top), str(self._top.resolve())}))
        path = re.compile(rf"""(?<![\w.~-])(?:{tops})(?![\w.-])(?=((?:/[^:;,?"'\n]*)?))""")
        return {
            name: value if name in _NOT_THE_PROJECTS else path.sub(moved, value)
            for name, value in given.items()
        }

    def settle(self, counter: changes.WriteCounter | None) -> None:
        """Take what the first import has left as the state in which every run must find the view.

        Without a `counter`, the view is one that is restored, so a backup is made too.
        """
        if self._manifest is not None:
            return
        path = self.home / "manifest.pickle"
        with self._lock, FileLock(self.home / "manifest.lock"):
            if not path.exists():
                if counter is None:
                    shutil.rmtree(self.home / "backup", ignore_errors=True)
                    shutil.copytree(self.top, self.home / "backup", symlinks=True)
                self._scanned_at = counter.count() if counter else -1
                store(path, changes.scan(self.top, *([counter.watch] if counter else [])))
                self._note_rewritten()
            self._manifest = load(path)

    def changed(self, counter: changes.WriteCounter | None) -> list[str]:
        """Return the paths that runs have made, changed or removed."""
        if self._manifest is None and (self.home / "manifest.pickle").exists():
            self.settle(counter)
        with self._lock:
            count = counter.count() if counter else -1
            if self._manifest is not None and (counter is None or count != self._scanned_at):
                self._scanned_at = count
                now = changes.scan(self.top, *([counter.watch] if counter else []))
                self._changed = [
                    path
                    for path in changes.differences(self._manifest, now)
                    if not (path.endswith(".log") and path in self._manifest)  # the import's logger
                ]
                if self._changed:
                    self._note_rewritten()
            return self._changed

    def restore(self) -> None:
        changes.restore(self.top, self.home / "backup", self.changed(None))

    def escaped_to(self) -> str | None:
        """Return a file of the working tree that a run opened, though this view's differs."""
        return self._noted("escaped")

    def shared_file(self) -> str | None:
        """Return a linked file that a run read, and that has changed since the job began."""
        return self._noted("shared")

    def _noted(self, kind: str) -> str | None:
        note = f"{self.home}/{kind}"
        is_there = os.access(note, os.F_OK, follow_symlinks=False)
        return os.path.relpath(self._top / os.readlink(note), self._root) if is_there else None

    def _note_rewritten(self) -> None:
        guard = self.place.guard
        hidden = guard.hidden if guard else ()
        for path, data in self._snapshot.files.items():
            file = self.folder / path
            is_intact = file.is_file() and file.read_bytes() == data
            if not is_intact and self._from_top(path) not in hidden:
                self.home.parent.with_suffix(".rewritten").write_bytes(os.fsencode(path))
                return

    def _from_top(self, path: str) -> str:
        return from_top(self._place, path)
