"""Implements `--zicato-replicates`: repeats marked tests, and shows every entry's pass rate."""

from __future__ import annotations

from collections import defaultdict

import pytest

from pytest_zicato.marked.items import copy_test, is_marked
from zicato.report.terminal.runs import pass_rate

PASS_RATE = "pass_rate"
"""The user property in which an entry of the board file reports its own pass rate."""
REPLICATE = pytest.StashKey[int]()
_REPLICATE_OF = "replicate_of"


class Replicates:
    """Repeats marked tests, and prints the pass rates. This is a pytest plugin.

    A marked test becomes one item for each replicate. An entry of the board file stays one item,
    which makes all its runs.
    """

    def __init__(self, number: int) -> None:
        self._number = number
        self._rates: dict[str, object] = {}
        self._passed: dict[str, dict[str, bool]] = defaultdict(dict)
        """Whether each copy passed, by the node ids of the marked test and of the copy."""

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [copy for item in items for copy in self._copies(item)]

    def _copies(self, item: pytest.Item) -> list[pytest.Item]:
        """Return one copy of a marked test for each replicate, and any other item as it is."""
        if not is_marked(item):
            return [item]
        copies: list[pytest.Item] = [copy_test(item, f"[r{n}]") for n in range(self._number)]
        for replicate, copy in enumerate(copies):
            copy.stash[REPLICATE] = replicate
            copy.user_properties.append((_REPLICATE_OF, item.nodeid))
        return copies

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Collect results from user properties, which also arrive from xdist's workers."""
        if report.when != "call":
            return
        properties = dict(report.user_properties)
        if PASS_RATE in properties:
            self._rates[report.nodeid] = properties[PASS_RATE]
        elif _REPLICATE_OF in properties and not report.skipped:
            self._passed[str(properties[_REPLICATE_OF])][report.nodeid] = report.passed

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        """Show the pass rate of each entry."""
        rates = self._rates | {
            name: pass_rate(sum(copies.values()), len(copies))
            for name, copies in self._passed.items()
        }
        if rates:
            terminalreporter.section("zicato")
            for name, rate in sorted(rates.items()):
                terminalreporter.write_line(f"{name}: {rate}")
