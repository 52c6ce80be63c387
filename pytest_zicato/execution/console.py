"""This side of `-s`, `breakpoint()`, `--pdb` and pytest-cov, for runs in other processes."""

from __future__ import annotations

import codecs
import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import pytest

from pytest_zicato.activation import uncaptured
from zicato.contract.board import Entry
from zicato.report.runs import describe_run
from zicato.running.record import RunRecord

LIVE = ("no", "tee-sys")
"""The kinds of capture under which output is shown at once."""


class Console:
    """For one run."""

    def __init__(self, item: pytest.Item, entry: Entry) -> None:
        self._item, self._entry, config = item, entry, item.config
        self.coverage = _coverage_options()
        self.post_mortem: bool = config.getoption("usepdb", False)
        self._live = config.getoption("capture", "no") in LIVE
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._unshown = ""
        self._debugging = False

    def show(self, printed: bytes) -> bool:
        text = self._decode(printed)
        if self._live or self._debugging:
            with self._terminal() if self._debugging else contextlib.nullcontext():
                print(text, end="", flush=True)
            return True
        self._unshown = (self._unshown + text)[-4_000:]
        return False

    def explain(self, record: RunRecord) -> None:
        self._enter(f"{describe_run(self._entry, record)}\n")

    def read_line(self) -> str:
        if hasattr(self._item.config, "workerinput"):
            pytest.fail("a debugger needs the terminal. Run this entry without -n.", pytrace=False)
        self._enter("")
        with self._terminal():
            try:
                line = input("(Pdb) ")
            except EOFError:
                line = "quit"
        if line.strip() in ("q", "quit", "exit"):
            pytest.exit("Quitting debugger")
        return line

    def _enter(self, explanation: str) -> None:
        if self._debugging and not explanation:
            return
        if not self._debugging:  # such as pytest-timeout, which then lets a person think
            self._item.config.hook.pytest_enter_pdb(config=self._item.config, pdb=None)
        with self._terminal():
            print(f"\n{f' PDB in the run of {self._entry.id} ':>>60}")
            print(explanation + self._unshown, end="", flush=True)
        self._debugging, self._unshown = True, ""

    @contextlib.contextmanager
    def _terminal(self) -> Iterator[None]:
        """With the keyboard too, which pytest otherwise keeps from a test."""
        config = self._item.config
        capture = config.pluginmanager.getplugin("capturemanager")
        with uncaptured(config):
            if capture:
                capture.suspend_global_capture(in_=True)
            yield


class Unattended(Console):
    """For runs that are made before their test."""

    def show(self, printed: bytes) -> bool:
        return False

    def read_line(self) -> str:
        pytest.fail(
            "a debugger needs the terminal. Add -s, or run this entry alone.", pytrace=False
        )


def _running_coverage() -> Any:
    return sys.modules["coverage"].Coverage.current() if "coverage" in sys.modules else None


def expect_no_coverage_here() -> None:
    """The harness is measured in its runs, so it is no fault that this process never imports it."""
    if running := _running_coverage():
        quiet = [
            *running.get_option("run:disable_warnings"),
            "no-data-collected",
            "module-not-imported",
        ]
        running.set_option("run:disable_warnings", quiet)


def _coverage_options() -> dict[str, Any] | None:
    if (running := _running_coverage()) is None:
        return None

    def absolute(name: str) -> str:  # a run's working directory is the project's, and may differ
        return os.path.abspath(name) if os.path.isdir(name) else name

    names = ("branch", "include", "omit", "source_pkgs", "concurrency")
    options = {name: running.get_option(f"run:{name}") or None for name in names}
    options["source"] = list(map(absolute, running.get_option("run:source") or [])) or None
    return options | {"data_file": os.path.abspath(running.get_option("run:data_file"))}
