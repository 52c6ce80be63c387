import compileall
import gc
import os
import signal
import subprocess
import tempfile
from unittest import mock

import preloading
import pytest
import warm_start
from lab import NO_HOLDOUT, Lab
from model_server import ModelServer

import pytest_zicato
import zicato

for package in (zicato, pytest_zicato):
    compileall.compile_dir(package.__path__[0], quiet=1)  # for the many child processes
# pytester forgets what an in-process run imported, and numpy cannot be imported twice.
preloading.load_product()
preloading.cache_package_metadata()

# A shell's background jobs ignore Ctrl-C, and so would the children that tests interrupt.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--cold-start", action="store_true", help="start a new interpreter for every child process"
    )


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    """Mark as slow each case of a `slow_variants` test but the first."""
    for item in items:
        if item.get_closest_marker("slow_variants") and any(item.callspec.indices.values()):
            item.add_marker("slow")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Hide what has survived so far from the garbage collector, which would search it often."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def templates():
    """The processes that child interpreters are forked from."""
    with tempfile.TemporaryDirectory(prefix="warm-", dir="/tmp") as folder:  # for a short address
        started = warm_start.Templates(folder)
        yield started
        started.close()


@pytest.fixture
def warm(request, templates, monkeypatch):
    """Fork this test's child interpreters from the templates, unless it is marked `cold_start`."""
    cold = request.config.getoption("cold_start") or request.node.get_closest_marker("cold_start")
    if not cold and hasattr(os, "pidfd_open"):
        monkeypatch.setattr(warm_start, "routes", dict(templates.routes))
        monkeypatch.setattr(subprocess, "Popen", warm_start.WarmPopen)


@pytest.fixture
def clean_environment(monkeypatch):
    """Clear the keys and the settings of whoever runs the tests, and undo what a test sets."""
    monkeypatch.setenv("PYTEST_ADDOPTS", " ".join(preloading.WITHOUT_OTHER_PLUGINS))
    monkeypatch.setenv("COLUMNS", "200")
    for name in ("PYTEST_XDIST_WORKER", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    with mock.patch.dict(os.environ):  # A project's own tests may run in this process.
        yield


@pytest.fixture
def lab(pytester, clean_environment, warm):
    """A small project, and ways to run the product on it."""
    return Lab(pytester)


@pytest.fixture
def server(clean_environment, monkeypatch):
    """A scripted model on loopback."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ModelServer() as running:
        yield running
        running.shutdown()


@pytest.fixture
def marked(lab):
    """A project whose board is yet to be written as tests."""
    (lab.root / "board.jsonl").unlink()
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"level": 3})
    return lab
