"""`pytest board.jsonl`: entries as ordinary tests of the working tree."""

from __future__ import annotations

import time

import pytest

from pytest_zicato.collection import Collector, EntryItem
from pytest_zicato.site import Site, private_folder
from zicato.contract.loading import load_contract, read_texts
from zicato.contract.settings import Project
from zicato.errors import ConfigError
from zicato.llm.outages import Backoff
from zicato.report.runs import describe_run, headline
from zicato.running.callables import callable_problems
from zicato.running.host import Host
from zicato.running.record import Order, RunRecord, run_seed


class Entries:
    def __init__(self, config: pytest.Config, project: Project) -> None:
        contract = load_contract(project, read_texts(project), None)
        if problems := list(callable_problems(project)):
            raise ConfigError(*problems)
        self._seed, self._patience = (
            config.option.zicato_seed or 0,
            project.settings.outage_patience_seconds,
        )
        host = Host(project, private_folder(config), self._seed)
        self._site = Site(config, host, contract.board, contract.scoring)
        config.pluginmanager.register(Collector(config, project.board, contract.board, self._test))

    def _test(self, item: EntryItem) -> None:
        __tracebackhide__ = True
        record = self._run(item, 0)
        if record.status == "outage":
            item.session.shouldstop = "an outage did not pass"
        if record.status != "completed" or record.passed is False:
            text = f"{headline(item.entry, record)}\n\n{describe_run(item.entry, record)}"
            pytest.fail(text, pytrace=False)

    def _run(self, item: EntryItem, replicate: int) -> RunRecord:
        order = Order(
            "worktree", item.entry.id, replicate, run_seed(self._seed, item.entry.id, replicate)
        )
        backoff = Backoff(self._patience)
        while True:
            record = self._site.run(item, order, lambda text: item.warn(pytest.PytestWarning(text)))
            if not record.retry or (delay := backoff.next_delay(record.retry_after)) is None:
                return record
            time.sleep(delay)
