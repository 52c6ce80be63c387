"""Leave the files that `ignore` lists out of a checkout, and notice a run that needs one.

Each such file is replaced by a broken link, so it does not exist, but a run that reads a whole
directory still tries to open it. The file guard sees Python do that. All the broken links lead
through one more link, whose access time shows any other attempt, such as that of another program.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

from zicato.isolation import file_guard
from zicato.running.checkouts.frozen import folders_above
from zicato.running.record import RunRecord

_OPENED = "it opened {}, which `ignore` in [tool.zicato] says that no run needs."
_REMEDY = "Take that file out of `ignore`. If it is a log, have git ignore it instead."
_CRASHED = "it failed after looking for a file that `ignore` in [tool.zicato] leaves out:\n{}"
_LOOKED_FOR = (
    "a run looked for a file that `ignore` in [tool.zicato] leaves out. If your agent uses that "
    "file, take it out of `ignore`, or a change to it will pass the gate untested."
)


class IgnoredFiles:
    """Manages the ignored files of the checkout in `home`. Paths are from the repository's top."""

    def __init__(self, home: Path, top: Path, subdirectory: str) -> None:
        self._home = home
        self._top = top
        self._subdirectory = subdirectory
        self._common_link = home / "ignored-link"

    def leave_out(self, paths: Collection[str], *, own: Collection[str]) -> None:
        """Put broken links at `paths`, except where the checkout has its `own` files or links."""
        if not paths:
            return
        (self._home / file_guard.IGNORED_LIST).write_bytes(os.fsencode("\0".join(paths)))
        self._common_link.symlink_to(file_guard.NOWHERE)
        os.utime(self._common_link, (0, 0), follow_symlinks=False)
        for path in paths:
            if not any(above in own for above in folders_above([f"{path}/"])):
                with contextlib.suppress(FileExistsError):  # the gate's base has a directory there
                    (self._top / path).symlink_to(self._common_link / path)

    def has_link_at(self, path: str) -> bool:
        """Return whether `path` is one of the broken links, without following it."""
        try:
            return Path(os.readlink(f"{self._top}/{path}")).is_relative_to(self._common_link)
        except OSError:
            return False

    def check(self, record: RunRecord) -> None:
        """Take away a run's result if it needed an ignored file, or warn if it may have."""
        note = self._home / file_guard.IGNORED
        if note.is_symlink():
            error = _OPENED.format(os.path.relpath(os.readlink(note), self._subdirectory))
        elif not self._was_looked_for():
            return
        elif record.status in ("crashed", "import_failed"):
            error = _CRASHED.format(record.error)
        else:  # a search of the whole directory looks at every file, and does no harm
            record.warnings.append(_LOOKED_FOR)
            return
        record.status = "missing"
        record.error = error
        record.remedy = _REMEDY

    def _was_looked_for(self) -> bool:
        """Return whether a broken link was followed. Not every file system records that."""
        return self._common_link.is_symlink() and self._common_link.lstat().st_atime > 0
