"""Run a debugger and coverage in a run's process, for an entry that runs as an ordinary test."""

from __future__ import annotations

import contextlib
import inspect
import os
import pdb
import sys
from collections.abc import Callable, Iterator
from types import FrameType, TracebackType
from typing import Any

from zicato.isolation.program import flush_output, is_internal_file
from zicato.isolation.wire import Link


class _RemoteInput:
    """Serves as the debugger's input. A run has no terminal, so its client reads each line."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def readline(self) -> str:
        flush_output()
        self._link.send({"type": "prompt"})
        return f"{self._link.receive()}\n"


class Debugger:
    """Makes `breakpoint()` and `--pdb` work in a run's process. Creating one installs it."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._frame: FrameType | None = None
        self._traceback: TracebackType | None = None
        pdb.set_trace = self._set_trace  # breakpoint() calls this

    @contextlib.contextmanager
    def watching(self, harness: Callable[..., Any]) -> Iterator[None]:
        """Keep the harness's frame, or the traceback if it raises, for a later post-mortem.

        The harness's variables would otherwise be gone by the time that a grader fails the run.
        """
        code = getattr(inspect.unwrap(harness), "__code__", None)

        def notice(frame: FrameType, event: str, _: object) -> None:
            in_project = frame.f_code.co_filename.startswith(os.getcwd() + os.sep)
            is_harness = frame.f_code is code if code else in_project
            if event == "call" and is_harness:
                self._frame = frame
                sys.setprofile(None)

        sys.setprofile(notice)
        try:
            yield
        except BaseException as error:
            self._traceback = error.__traceback__
            while self._traceback and is_internal_file(self._traceback.tb_frame.f_code.co_filename):
                self._traceback = self._traceback.tb_next
            raise
        finally:
            sys.setprofile(None)

    def post_mortem(self) -> None:
        """Open the debugger where the harness raised, or else where it returned."""
        if self._traceback is None and self._frame:
            self._traceback = TracebackType(
                None, self._frame, self._frame.f_lasti, self._frame.f_lineno
            )
        if self._traceback:
            debugger = self._pdb()
            debugger.reset()
            debugger.interaction(None, self._traceback)

    def _set_trace(self, **_: Any) -> None:
        self._pdb().set_trace(sys._getframe(1))

    def _pdb(self) -> pdb.Pdb:
        stdin: Any = _RemoteInput(self._link)
        debugger = pdb.Pdb(stdin=stdin, stdout=sys.stdout, nosigint=True)
        debugger.prompt = ""  # the client shows the prompt
        return debugger


@contextlib.contextmanager
def measuring_coverage(options: dict[str, Any] | None) -> Iterator[None]:
    """Measure the block's coverage into a file of its own, which pytest-cov then combines."""
    if options is None:
        yield
        return
    import coverage

    measure = coverage.Coverage(config_file=False, data_suffix=True, **options)
    quiet = ["no-data-collected", "module-not-imported", "module-not-measured", "already-imported"]
    measure.set_option("run:disable_warnings", quiet)
    measure.start()
    try:
        yield
    finally:
        measure.stop()
        measure.save()
