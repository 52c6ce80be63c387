"""The entry point. Every pytest run loads this, so it imports the rest only when it is needed."""

from __future__ import annotations

import argparse
import contextlib
import gc
import sys
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_zicato import hookspecs

if TYPE_CHECKING:
    from pytest_zicato.marked.fixture import HarnessFixture


def _above_zero(kind: type[int] | type[float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        return value

    return number


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    add, whole = parser.getgroup("zicato", "evolving an LLM harness").addoption, _above_zero(int)

    def flag(name: str, text: str) -> None:
        add(f"--zicato-{name}", action="store_true", default=None, help=text)

    def option(name: str, metavar: str, text: str, **more: object) -> None:
        add(f"--zicato-{name}", metavar=metavar, help=text, **more)

    flag("evolve", "propose changes, duel them, and promote what is really better")
    option("rounds", "N", "rounds to play (default: 1; with a cap, until the cap)", type=whole)
    option("mode", "fast|full", "reuse stored runs (the default), or not", choices=["fast", "full"])
    option("proposer", "SPEC", "search, llm, a folder, pkg.module:callable or command:ARGV")
    option("candidate", "worktree|REF", "enter your own change as a challenger", action="append")
    flag("rebase", "start a new epoch from the working tree; the champion enters as a challenger")
    option("epoch", "ID", "go on in this epoch, under its frozen contract")
    option("epoch-name", "NAME", "what to call an epoch, if one is opened")
    flag("no-auto-epoch", "stop, and open no epoch, if the contract has changed")
    option("tournament-structure", "NAME", "write this structure into scoring.json")
    option("tournament-param", "KEY=VALUE", "write this param into scoring.json", action="append")
    option("gate", "REF", "fail if the working tree is really worse than this git ref")
    requirements = ["no-regression", "improvement"]
    option("require", "|".join(requirements), "what passes the gate", choices=requirements)
    option("markdown", "PATH", "write the gate's summary there, for a pull request")
    option("report", "PATH", "write the gate's report there, as one HTML file")
    option("base-python", "PATH", "run the gate's base with this interpreter")
    option("generation", "GEN|REF", "run entries against a stored generation or a commit")
    option("replicates", "N", "run each entry N times, and give its pass rate", type=whole)
    option("concurrency", "N", "runs in flight (default: one per xdist worker)", type=whole)
    option("max-runs", "N", "stop before passing this many runs", type=whole)
    option("max-tokens", "N", "stop before passing this many tokens", type=whole)
    option("max-seconds", "N", "stop after this long", type=_above_zero(float))
    option("seed", "N", "the seed of runs and proposals (default: 0)", type=int)
    option("harness-call-llm", "SPEC", "the model behind ctx.call_llm")
    option("auxiliary-call-llm", "SPEC", "the model that proposes, grades and plays users")
    option("workspace", "PATH", "where results are kept (default: .zicato)")
    option("json", "PATH", "write the result there")
    # Private: how the zicato command hands its work to pytest.
    option("command", "JSON", argparse.SUPPRESS)
    option("find", "PATH", argparse.SUPPRESS)
    option("json-descriptor", "N", argparse.SUPPRESS, type=int)


@contextlib.contextmanager
def _quick_imports(config: pytest.Config) -> Iterator[None]:
    """Our modules hold no test and never become garbage, so spare them two slow searches."""
    if "zicato.running.executor" in sys.modules or not gc.isenabled():
        yield
        return
    rewriter: Any = config.pluginmanager.rewrite_hook
    places = [index for index, finder in enumerate(sys.meta_path) if finder is rewriter]
    for index in places:
        del sys.meta_path[index]
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for index in places:
            sys.meta_path.insert(index, rewriter)


def _runs_a_job(options: argparse.Namespace) -> bool:
    return bool(options.zicato_evolve or options.zicato_command) or options.zicato_gate is not None


@pytest.hookimpl(wrapper=True)  # so as to come before pytest-cov, which is `tryfirst`
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser
) -> Generator[None]:
    if _runs_a_job(early_config.known_args_namespace):
        with _quick_imports(early_config):
            from pytest_zicato import activation

        activation.prepare(early_config, parser)
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    option = config.option
    if option.zicato_command and not (option.zicato_find or hasattr(config, "workerinput")):
        from pytest_zicato import activation

        return activation.run_command(config)
    return None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "zicato(weight=1, min_pass_rate=None, tags=[], context={}, budget_s=120): "
        "this test, which uses the harness fixture, is an entry of the board",
    )
    if config.option.help:
        return
    flagged = any(k.startswith("zicato_") and v is not None for k, v in vars(config.option).items())
    if flagged or any(arg.partition("::")[0].endswith(".jsonl") for arg in config.args):
        with _quick_imports(config):
            from pytest_zicato import activation

            activation.activate(config, _runs_a_job(config.option))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    # Before its fixtures, so that we notice one that patches the harness.
    if "harness" in getattr(item, "fixturenames", ()) and item.get_closest_marker("zicato"):
        _harness_of(item)


@pytest.fixture
def harness(request: pytest.FixtureRequest) -> Iterator[Callable[[str], str]]:
    """Send a message to the agent under test, and get its reply. Calls form one conversation."""
    with contextlib.closing(_harness_of(request.node)) as fixture:
        yield fixture


def _harness_of(item: Any) -> HarnessFixture:
    from pytest_zicato.marked import ordinary

    return ordinary.harness_of(item)


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    # A workspace that is not hidden may hold snapshots with test files in them.
    if collection_path.name == "epochs" and (collection_path.parent / "lineage.json").exists():
        return True
    return None
