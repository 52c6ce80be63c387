"""Finding out which entries may start before their test item does, and under what environment."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pytest

from pytest_zicato.collection import EntryItem

_ENDS = (pytest.exit.Exception, KeyboardInterrupt)


def rehearse(
    items: Sequence[EntryItem], set_up: Callable[[], None], warn: Callable[[str], None]
) -> dict[str, dict[str, str]]:
    """Set each entry up and tear it down, unreported, so that wider fixtures and skips are settled.

    An entry that is left out waits for its item, which then reports whatever is wrong.
    """
    environments: dict[str, dict[str, str]] = {}
    for template in items:
        item = template.copy(template.name, template.action)
        if fixture := next(_own_function_fixtures(item), None):
            warn(
                f'the fixture "{fixture}" is set up for each run, so each worker makes such runs '
                "one at a time. Give it a wider scope, or add workers with -n."
            )
            continue
        hooks = item.ihook
        setup = pytest.CallInfo.from_call(
            partial(hooks.pytest_runtest_setup, item=item), "setup", _ENDS
        )
        environment = dict(os.environ)
        set_up()
        end = partial(hooks.pytest_runtest_teardown, item=item, nextitem=template)
        teardown = pytest.CallInfo.from_call(end, "teardown", _ENDS)
        if setup.excinfo is None and teardown.excinfo is None:
            same = next(reversed(environments.values()), {})  # a large board holds just one copy
            environment.pop("PYTEST_CURRENT_TEST", None)
            environments[item.entry.id] = same if same == environment else environment
    return environments


def _own_function_fixtures(item: EntryItem) -> Iterator[str]:
    """Those of installed plugins serve pytest's process, and no run."""
    manager = item.config.pluginmanager.getplugin("funcmanage")
    for name in item.fixturenames:
        for fixture in manager.getfixturedefs(name, item) or ():
            source = inspect.getfile(inspect.unwrap(fixture.func))
            if fixture.scope == "function" and "site-packages" not in source.split(os.sep):
                yield name
