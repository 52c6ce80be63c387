"""Declares our flags, marker and fixture. This is the entry point that pytest loads.

Every pytest run imports this module, so it imports the rest only once zicato is used.
"""

from __future__ import annotations

import argparse
import contextlib
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_zicato import hookspecs
from zicato.flags import FLAGS

if TYPE_CHECKING:
    from pytest_zicato.marked.fixture import Harness, HarnessFixture


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add our flags. Each is None unless it is given, so that `[tool.zicato]` can apply."""
    if "ZICATO_DEBUG" in os.environ:
        from zicato._util import log

        log.enable_if_requested()  # No later hook runs before pytest captures standard error.
    group = parser.getgroup("zicato", "scoring, gating and evolving an LLM harness")
    for flag in FLAGS.values():
        name = f"--zicato-{flag.name}"
        if flag.metavar is None:
            group.addoption(name, action="store_true", default=None, help=flag.help)
        else:
            group.addoption(
                name,
                action="append" if flag.is_repeatable else "store",
                type=flag.parse,
                choices=flag.choices,
                metavar=flag.metavar,
                help=flag.help,
            )


# A wrapper comes before pytest-cov, which is `tryfirst`.
@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser
) -> Generator[None]:
    # This is `_compat.early_options`, which an unused plugin should not have to import.
    if _starts_a_job(early_config.known_args_namespace):
        from pytest_zicato import activation

        activation.prepare_for_job(early_config, parser)
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    """Run a `zicato` command that needs pytest but no session, such as `zicato validate`."""
    if config.option.zicato_command is None:
        return None
    from pytest_zicato import activation

    return activation.run_command(config)


def pytest_configure(config: pytest.Config) -> None:
    """Register the marker. Activate zicato if one of its flags, or a board file, was given."""
    config.addinivalue_line(
        "markers",
        "zicato(weight=1, min_pass_rate=None, tags=[], context={}, budget_s=120): "
        "this test, which uses the harness fixture, is an entry of the board",
    )
    if config.getoption("--help"):
        return
    has_flag = any(config.getoption(flag.dest) is not None for flag in FLAGS.values())
    if has_flag or any(arg.partition("::")[0].endswith(".jsonl") for arg in config.args):
        from pytest_zicato import activation

        activation.activate(config, is_job=_starts_a_job(config.option))


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """Skip the epochs of a workspace that is not hidden, since snapshots may hold test files."""
    if collection_path.name == "epochs" and (collection_path.parent / "lineage.json").exists():
        return True
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """Create a marked test's `harness` first, so that we notice other fixtures that patch it."""
    if "harness" in getattr(item, "fixturenames", ()) and item.get_closest_marker("zicato"):
        _harness_of(item)


@pytest.fixture
def harness(request: pytest.FixtureRequest) -> Iterator[Harness]:
    """Send a message to the agent under test, and get its reply. Calls form one conversation."""
    from pytest_zicato.marked.fixture import Harness

    with contextlib.closing(_harness_of(request.node)) as fixture:
        yield Harness(fixture)


def _harness_of(item: Any) -> HarnessFixture:
    from pytest_zicato.entries.marked_tests import harness_of

    return harness_of(item)


def _starts_a_job(options: argparse.Namespace) -> bool:
    return any(flag.starts_job and vars(options)[flag.dest] is not None for flag in FLAGS.values())
