"""Finding out which entries may start before their test item does, and under what environment."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import pytest

from pytest_zicato.board.collection import EntryItem

_ENDS = (pytest.exit.Exception, KeyboardInterrupt)
_ONE_AT_A_TIME = (
    'the fixture "{}" is set up for each run, so each worker makes such runs one at a time. '
    "{}, or add workers with -n."
)


def probe_fixtures(
    items: Sequence[EntryItem],
    set_up: Callable[[], None],
    warn: Callable[[str], None],
    lasting: Collection[str] = ("module", "package", "session"),
) -> dict[str, dict[str, str]]:
    """Set each entry up and tear it down, unreported, so that wider fixtures and skips are settled.

    An entry that is left out waits for its item, which then reports whatever is wrong.
    `lasting` are the scopes whose fixtures stay up between the items that will run.
    """
    environments: dict[str, dict[str, str]] = {}
    for template in items:
        item = template.copy(template.name, template.action)
        fixtures = dict(_fixtures_of_each_run(item, lasting))
        if own := [name for name, is_installed in fixtures.items() if not is_installed]:
            warn(_ONE_AT_A_TIME.format(own[0], 'Give it scope="session"'))
            continue
        hooks = item.ihook
        setup = pytest.CallInfo.from_call(
            partial(hooks.pytest_runtest_setup, item=item), "setup", _ENDS
        )
        environment = dict(os.environ)
        set_up()
        end = partial(hooks.pytest_runtest_teardown, item=item, nextitem=template)
        teardown = pytest.CallInfo.from_call(end, "teardown", _ENDS)
        environment.pop("PYTEST_CURRENT_TEST", None)
        # An installed plugin's fixture mostly serves pytest's process, unless it sets variables.
        if fixtures and (teardown.excinfo or environment.items() - os.environ.items()):
            warn(_ONE_AT_A_TIME.format(next(iter(fixtures)), "Turn its plugin off with -p no:NAME"))
        elif setup.excinfo is None and teardown.excinfo is None:
            same = next(reversed(environments.values()), {})  # a large board holds just one copy
            environments[item.entry.id] = same if same == environment else environment
    return environments


def _fixtures_of_each_run(item: EntryItem, lasting: Collection[str]) -> Iterator[tuple[str, bool]]:
    """Each with whether it is an installed plugin's. Outside a class, class scope is a run's."""
    manager = item.config.pluginmanager.getplugin("funcmanage")
    for name in item.fixturenames:
        for fixture in manager.getfixturedefs(name, item) or ():
            source = inspect.getfile(inspect.unwrap(fixture.func))
            if fixture.scope not in lasting:
                yield name, "site-packages" in source.split(os.sep)
