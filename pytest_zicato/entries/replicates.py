"""`--zicato-replicates`: marked tests several times each, and the pass rates of all entries."""

from __future__ import annotations

from collections import defaultdict

import pytest

from pytest_zicato.marked.items import copy_test, is_marked
from zicato.report.runs import pass_rate

RATE = "pass_rate"
"""The property in which an entry of the board file, which is one test, gives its rate."""
REPLICATE = pytest.StashKey[int]()
_COPY_OF = "replicate_of"


class Replicates:
    def __init__(self, number: int) -> None:
        self._number = number
        self._rates: dict[str, object] = {}
        self._passes: dict[str, dict[str, bool]] = defaultdict(dict)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [copy for item in items for copy in self._copies(item)]

    def _copies(self, item: pytest.Item) -> list[pytest.Item]:
        if not is_marked(item):
            return [item]
        copies: list[pytest.Item] = [copy_test(item, f"[r{n}]") for n in range(self._number)]
        for replicate, copy in enumerate(copies):
            copy.stash[REPLICATE] = replicate
            copy.user_properties.append((_COPY_OF, item.nodeid))
        return copies

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        properties = dict(report.user_properties)
        if report.when == "call" and RATE in properties:
            self._rates[report.nodeid] = properties[RATE]
        elif report.when == "call" and _COPY_OF in properties and not report.skipped:
            self._passes[str(properties[_COPY_OF])][report.nodeid] = report.passed

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        rates = self._rates | {
            name: pass_rate(sum(passes.values()), len(passes))
            for name, passes in self._passes.items()
        }
        if rates:
            terminalreporter.section("zicato")
            for name, rate in sorted(rates.items()):
                terminalreporter.write_line(f"{name}: {rate}")
