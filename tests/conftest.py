import compileall
import importlib
import os
import pkgutil

import pytest
from lab import NO_HOLDOUT, Lab
from model_server import ModelServer

import pytest_zicato
import zicato

# pytester forgets what an in-process run imported, and numpy cannot be imported twice.
for package in (zicato, pytest_zicato):
    compileall.compile_dir(package.__path__[0], quiet=1)  # for the many child processes
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if module.name not in ("zicato.__main__", "zicato.builder.mcp_server"):
            importlib.import_module(module.name)
for name in ("numpy.random", "jsonschema", "yaml", "jinja2"):
    importlib.import_module(name)

# These are slow to load, and come with the development tools only.
OTHER_PLUGINS = [
    "hypothesispytest",
    "anyio",
    "pytest_cov",
    "timeout",
    "asyncio",
    "randomly",
    "rerunfailures",
    "langsmith_plugin",
]


@pytest.fixture
def lab(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", " ".join(f"-p no:{name}" for name in OTHER_PLUGINS))
    monkeypatch.setenv("COLUMNS", "200")
    for name in ("PYTEST_XDIST_WORKER", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    return Lab(pytester)


@pytest.fixture
def server(lab, monkeypatch):
    """After `lab`, which clears the keys of whoever runs the tests."""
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
