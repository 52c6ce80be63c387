"""Checks what `pytest_zicato/distributed/_compat.py` assumes beyond xdist's documentation."""

import inspect
import re
from pathlib import Path

from xdist.dsession import DSession
from xdist.scheduler import LoadScopeScheduling, Scheduling

import pytest_zicato
from pytest_zicato.distributed.backend import XdistBackend

# It uses each wrapper once, and reports what it finds under the name of the part of xdist.
PROBE = """
import json, pathlib, pytest
from pytest_zicato.distributed import _compat

def check(part, probe):
    try:
        works = bool(probe())
    except Exception as error:
        works = repr(error)
    with open("found", "a") as file:
        print(json.dumps([part, works]), file=file)

@pytest.hookimpl(trylast=True)
def pytest_sessionstart(session):
    config = session.config
    if config.getoption("numprocesses"):
        check("the plugin named dsession", lambda: _compat.has_workers(config))
    else:
        check("config.workerinput", lambda: _compat.worker_input(config)["ours"] == 7)
        check("workerid and workercount", lambda: _compat.worker_position(config) == (0, 1))
        check("workerid", lambda: _compat.worker_input(config)["workerid"] == "gw0")

def pytest_configure_node(node):
    check("node.workerinput", lambda: _compat.input_for(node).setdefault("ours", 7))
    check("workercount", lambda: _compat.worker_count(node) == 1)
    check("node.gateway.id", lambda: _compat.gateway_id(node) == "gw0")
    check("node.gateway.newchannel", lambda: _compat.open_channel(node).setcallback)
    check("node.shutting_down", lambda: not _compat.is_shutting_down(node))
    check("node.send_runtest_some", lambda: callable(node.send_runtest_some))

def pytest_xdist_make_scheduler(config, log):
    scheduler = _compat.grouping_scheduler(config, log, lambda nodeid, workers: f"of {workers}")
    check("LoadScopeScheduling.numnodes", lambda: scheduler._split_scope("") == "of 1")

def pytest_terminal_summary(terminalreporter):
    if terminalreporter.config.getoption("numprocesses"):
        check("report.node", lambda: _compat.node_of(terminalreporter.stats["passed"][0]).gateway)
"""


def test_the_attributes_of_nodes_and_workers(lab):
    lab.write("conftest.py", PROBE)
    lab.write("test_it.py", "def test_it(): pass")
    result = lab.pytest("-n", "1")
    found = lab.read("found").splitlines()
    changed = [line for line in found if not line.endswith(", true]")]
    assert not changed, "xdist has changed these. Adapt pytest_zicato/distributed/_compat.py"
    assert len(found) == PROBE.count('check("'), result.text


def test_our_scheduler_takes_every_call_of_the_protocol():
    members = {name: value for name, value in vars(Scheduling).items() if not name.startswith("_")}
    assert len(members) >= 10
    for name, member in members.items():
        assert hasattr(XdistBackend, name), f"xdist's Scheduling has a new member, {name}"
        if callable(member):
            ours = getattr(XdistBackend, name)
            inspect.signature(ours).bind(*inspect.signature(member).parameters)


def test_shards_are_made_by_the_method_that_we_override():
    source = inspect.getsource(LoadScopeScheduling.schedule)
    assert "self._split_scope(nodeid)" in source, "xdist no longer groups tests by _split_scope"


def test_the_wake_up_call_reaches_the_scheduler():
    source = inspect.getsource(DSession.worker_unscheduled)
    assert "remove_pending_tests_from_node" in source, 'xdist handles "unscheduled" differently'


def test_a_missing_wake_up_call_is_named(lab):
    lab.write("conftest.py", "from xdist.workermanage import *\ndel WorkerController.notify_inproc")
    assert "has no WorkerController.notify_inproc" in lab.refused("-n", "1")


def test_an_item_looked_up_too_early_is_named_and_does_not_hang(lab):
    lab.write(
        "conftest.py",
        """
        from pytest_zicato.distributed.job_worker import JobWorker

        # What a lookup gives if it comes before the request.
        JobWorker.resolve = lambda self, ticket: self._items.placeholder
        """,
    )
    assert "no longer looks an item up" in lab.refused("-n", "1")


def test_no_other_module_uses_these_parts():
    parts = "workerinput dsession notify_inproc send_runtest_some shutting_down newchannel"
    package = Path(pytest_zicato.__file__).parent
    for path in set(package.rglob("*.py")) - {package / "distributed" / "_compat.py"}:
        assert not set(parts.split()) & set(re.findall(r"\w+", path.read_text("utf-8"))), path
