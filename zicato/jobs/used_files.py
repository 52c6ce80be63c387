"""Finds the files that a job's runs have used, which only the runs themselves can show."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from zicato.running.checkouts.import_paths import in_project
from zicato.running.server_pool import ServerPool
from zicato.source.git import repository_top
from zicato.source.snapshot import Snapshot


def paths_used(
    pool: ServerPool, snapshots: Iterable[Snapshot], grader_files: Iterable[str]
) -> set[str]:
    """Return the paths that runs, graders or fixtures have read or looked for so far.

    The frozen project's linked files are left out, since they are known before any run.
    """
    project = pool.project
    paths = {
        *(path for snapshot in snapshots for path in pool.checkouts.files_read(snapshot)),
        *grader_files,
        *(name for test in project.tests for name in test.data_files),
        *_modules_imported_here(project.root),
    }
    return paths.difference(pool.frozen.linked)


def _modules_imported_here(root: Path) -> Iterator[str]:
    """Yield the repository's files that this process has imported, such as fixtures' helpers."""
    top = repository_top(root)
    for name, module in sys.modules.copy().items():
        # A lazily loaded module must not be made to load. The main one is a script of the venv.
        if type(module) is ModuleType and name not in ("__main__", "__mp_main__"):
            file = vars(module).get("__file__")
            if isinstance(file, str) and in_project(Path(file), top):
                yield os.path.relpath(file, root)
