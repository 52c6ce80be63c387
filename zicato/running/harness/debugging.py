"""A debugger and coverage inside a run's process, for an entry that runs as an ordinary test."""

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


class _Keyboard:
    """The run has no terminal, so pytest's process reads each line for it."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def readline(self) -> str:
        flush_output()
        self._link.send({"type": "prompt"})
        return f"{self._link.receive()}\n"


class Debugger:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._frame: FrameType | None = None
        self._traceback: TracebackType | None = None
        pdb.set_trace = self._set_trace  # which breakpoint() calls

    @contextlib.contextmanager
    def watching(self, harness: Callable[..., Any]) -> Iterator[None]:
        """Holds on to the harness's frame, whose variables would be gone when a grader objects."""
        code = getattr(inspect.unwrap(harness), "__code__", None)

        def notice(frame: FrameType, event: str, _: object) -> None:
            in_project = frame.f_code.co_filename.startswith(os.getcwd() + os.sep)
            if event == "call" and (frame.f_code is code if code else in_project):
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
        keyboard: Any = _Keyboard(self._link)
        debugger = pdb.Pdb(stdin=keyboard, stdout=sys.stdout, nosigint=True)
        debugger.prompt = ""
        return debugger


@contextlib.contextmanager
def measuring_coverage(options: dict[str, Any] | None) -> Iterator[None]:
    """Into a file of its own, which pytest-cov combines with the rest."""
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
