"""Connects a run's process to this terminal, for `-s`, `breakpoint()` and `--pdb`."""

from __future__ import annotations

import codecs
import contextlib

import pytest

from pytest_zicato._compat import uncaptured
from pytest_zicato.distributed.process import is_worker
from pytest_zicato.entries.coverage_settings import coverage_settings
from zicato.contract.board import Entry
from zicato.report.terminal.runs import describe_run
from zicato.running.record import RunRecord

_MAX_HELD_OUTPUT = 4_000
"""How many characters of the latest output are shown when a debugger opens: about one screen."""


def shows_output_live(config: pytest.Config) -> bool:
    """Return whether pytest shows output at once, as under `-s`."""
    return config.getoption("--capture", "no") in ("no", "tee-sys")


class TerminalConsole:
    """Implements the `RunTerminal` of one run that is made during its test."""

    def __init__(self, item: pytest.Item, entry: Entry) -> None:
        self.coverage = coverage_settings()
        self.post_mortem: bool = item.config.getoption("--pdb", False)
        self._config = item.config
        self._entry = entry
        self._is_live = shows_output_live(item.config)
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._held_output = ""
        self._is_debugging = False

    def show(self, printed: bytes) -> bool:
        text = self._decode(printed)
        if not (self._is_live or self._is_debugging):
            self._held_output = (self._held_output + text)[-_MAX_HELD_OUTPUT:]
            return False
        with self._terminal() if self._is_debugging else contextlib.nullcontext():
            print(text, end="", flush=True)
        return True

    def explain(self, record: RunRecord) -> None:
        self._announce_debugger(f"{describe_run(self._entry, record)}\n")

    def read_line(self) -> str:
        if is_worker(self._config):
            pytest.fail("a debugger needs the terminal. Run this entry without -n.", pytrace=False)
        if not self._is_debugging:
            self._announce_debugger("")
        with self._terminal():
            try:
                line = input("(Pdb) ")
            except EOFError:
                line = "quit"
        if line.strip() in ("q", "quit", "exit"):
            pytest.exit("Quitting debugger")
        return line

    def _announce_debugger(self, explanation: str) -> None:
        """Print a heading, the explanation, and the output that has not been shown yet."""
        if not self._is_debugging:
            # This tells plugins, so that pytest-timeout does not end a debugging session.
            self._config.hook.pytest_enter_pdb(config=self._config, pdb=None)
        with self._terminal():
            print("\n" + f" PDB in the run of {self._entry.id} ".rjust(60, ">"))
            print(explanation + self._held_output, end="", flush=True)
        self._is_debugging = True
        self._held_output = ""

    def _terminal(self) -> contextlib.AbstractContextManager[None]:
        return uncaptured(self._config, keyboard=True)


class UnattendedConsole(TerminalConsole):
    """Implements the `RunTerminal` of a run that is made before its test, with no terminal."""

    def show(self, printed: bytes) -> bool:
        return False

    def read_line(self) -> str:
        pytest.fail(
            "a debugger needs the terminal. Add -s, or run this entry alone.", pytrace=False
        )
