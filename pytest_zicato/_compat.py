"""Wraps every private or undocumented part of pytest and its plugins that we use.

No other module touches these parts, so an upgrade of pytest can break only this one.
`tests/plugin/test_pytest_contract.py` checks each of them. For xdist, see `distributed/_compat.py`.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import inspect
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pytest

# Options that pytest and its plugins have already parsed.


def early_options(early_config: pytest.Config) -> argparse.Namespace:
    """Return the options as they are known before any `conftest.py` is loaded."""
    return early_config.known_args_namespace


def path_arguments(options: argparse.Namespace) -> list[str]:
    """Return the paths and node ids on the command line."""
    return list(options.file_or_dir or ())


def load_conftests_for(early_config: pytest.Config, paths: list[str]) -> None:
    """Make pytest load its first `conftest.py` files as if it had been given these paths."""
    early_options(early_config).file_or_dir = paths


def has_path_arguments(config: pytest.Config) -> bool:
    """Return whether `config.args` came from the user, and not from `testpaths` or the default."""
    return config.args_source == config.ArgsSource.ARGS


def collect_only_from(config: pytest.Config, arguments: list[str]) -> None:
    """Replace the paths and node ids that pytest will collect."""
    config.args = arguments


def disable_pytest_cov(early_config: pytest.Config) -> None:
    """Make pytest-cov act as if `--cov` had not been given."""
    early_options(early_config).cov_source = []


def default_to_classic_progress(parser: pytest.Parser) -> None:
    """Hide the percentage of progress, unless the user's own settings ask for it."""
    parser.addini("console_output_style", "How progress is shown", default="classic")


def ignore_xfail_marks(config: pytest.Config) -> None:
    """Act as if `--runxfail` had been given."""
    config.option.runxfail = True


def clear_mark_expression(config: pytest.Config) -> None:
    """Act as if `-m` had not been given."""
    config.option.markexpr = ""


def clear_session_options(config: pytest.Config) -> None:
    """Act as if `--lf`, `--sw`, `--maxfail`, `--junitxml` and `--pdb` had not been given."""
    vars(config.option).update(lf=False, stepwise=False, maxfail=0, xmlpath=None, usepdb=False)


# The session and its items.


def stop_session(session: pytest.Session, reason: str) -> None:
    """Make pytest stop after the current test, and give this reason."""
    session.shouldstop = reason


def is_stopping(session: pytest.Session) -> bool:
    """Return whether `-x` or a plugin has asked pytest to stop."""
    return bool(session.shouldstop or session.shouldfail)


def had_collection_errors(session: pytest.Session) -> bool:
    """Return whether collection failed. Valid only before the first test."""
    return bool(session.testsfailed)


def run_without_plugins(item: pytest.Item, next_item: pytest.Item | None) -> None:
    """Run an item by pytest's own protocol, which a plugin that reruns tests would replace."""
    _plugin(item.config, "runner").pytest_runtest_protocol(item=item, nextitem=next_item)


def tear_down_unneeded_fixtures(item: pytest.Item) -> None:
    """Before an item's setup, tear down the modules and classes that it does not belong to."""
    _plugin(item.config, "runner").pytest_runtest_teardown(item=item, nextitem=item)


def forget_exception(call: pytest.CallInfo[None]) -> None:
    """Keep pytest from opening a debugger for this call, and plugins from reacting to its error."""
    call.excinfo = None


class Fixture(NamedTuple):
    """Describes one definition of a fixture."""

    function: Callable[..., Any]
    scope: str
    requested: Sequence[str]
    """The names of the fixtures that it takes as arguments."""


def is_installed(function: Callable[..., Any]) -> bool:
    """Return whether a fixture or a hook comes from an installed package, and not the project."""
    return "site-packages" in inspect.getfile(inspect.unwrap(function)).split(os.sep)


def fixtures_named(name: str, item: pytest.Item) -> list[Fixture]:
    """Return the definitions of a fixture that an item sees. Each overrides the one before it."""
    definitions = _plugin(item.config, "funcmanage").getfixturedefs(name, item) or ()
    return [Fixture(each.func, each.scope, each.argnames) for each in definitions]


def parameters_of(item: pytest.Function) -> dict[str, Any]:
    """Return the values that `parametrize` gave this item, by name."""
    return item.callspec.params if hasattr(item, "callspec") else {}


def copy_function(
    template: pytest.Function, suffix: str, test: object, parameters: dict[str, Any]
) -> pytest.Function:
    """Return a new item that calls `test` with the template's fixtures and these parameters.

    Its node id ends in `suffix`. Its name does not, because fixtures find data files by the name.
    """
    name = template.name + suffix
    item = type(template).from_parent(
        template.parent,
        name=name,
        originalname=name,
        callobj=test,
        keywords=dict(template.keywords),
        fixtureinfo=template._fixtureinfo,  # Nothing public has the fixtures of the parameters.
    )
    item.name = template.name
    item.originalname = template.originalname
    if hasattr(template, "callspec"):
        item.callspec = dataclasses.replace(template.callspec, params=parameters)
    return item


# The terminal.


@contextlib.contextmanager
def uncaptured(config: pytest.Config, *, keyboard: bool = False) -> Iterator[None]:
    """Let output reach the terminal. With `keyboard`, also let the block read standard input."""
    capture = _plugin(config, "capturemanager")
    if capture is None:
        yield
        return
    with capture.global_and_fixture_disabled():
        if keyboard:
            capture.suspend_global_capture(in_=True)
        yield


def terminal_reporter(config: pytest.Config) -> pytest.TerminalReporter | None:
    """Return pytest's reporter, or None under `-p no:terminal`."""
    reporter: pytest.TerminalReporter | None = _plugin(config, "terminalreporter")
    return reporter


def terminal_width(config: pytest.Config) -> int:
    """Return the width of the terminal in columns. There must be a reporter."""
    return config.get_terminal_writer().fullwidth


def hide_file_names(reporter: pytest.TerminalReporter) -> None:
    """Keep the reporter from starting a new line of progress for each test file."""
    reporter.showfspath = False


def write_unrecorded(reporter: pytest.TerminalReporter, text: str) -> None:
    """Write to the terminal, without pytest taking the text for the start of a line."""
    stream = reporter.config.get_terminal_writer()._file
    stream.write(text.encode(stream.encoding, "replace").decode(stream.encoding))
    stream.flush()


def end_progress_line(reporter: pytest.TerminalReporter) -> None:
    """End an unfinished line that `reporter.write_line` would not end itself."""
    writer = reporter.config.get_terminal_writer()
    if writer.width_of_current_line and not reporter.currentfspath:
        writer.line()


# pytest-timeout.


def default_timeout(config: pytest.Config) -> float | None:
    """Return pytest-timeout's limit for unmarked tests: 0 for none, None without the plugin."""
    plugin = _plugin(config, "timeout")
    return None if plugin is None else float(plugin.get_env_settings(config).timeout or 0)


def is_timeout(error: BaseException) -> bool:
    """Return whether pytest-timeout raised this. It uses `pytest.fail`, so only the text tells."""
    return isinstance(error, pytest.fail.Exception) and bool(re.match(r"Timeout \(?>", str(error)))


def _plugin(config: pytest.Config, name: str) -> Any:
    return config.pluginmanager.getplugin(name)
