"""Finds out which entries may start before their test item does, and in what environment."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import pytest

from pytest_zicato import _compat
from pytest_zicato.board.collection import EntryItem

logger = logging.getLogger(__name__)

_ENDS_THE_SESSION = (pytest.exit.Exception, KeyboardInterrupt)
_ONE_AT_A_TIME = (
    'the fixture "{fixture}" is set up for each run, so each worker makes such runs one at a time. '
    "{remedy}, or add workers with -n."
)


def probe_fixtures(
    items: Sequence[EntryItem],
    *,
    after_setup: Callable[[], None],
    warn: Callable[[str], None],
    lasting_scopes: Collection[str] = ("module", "package", "session"),
) -> dict[str, dict[str, str]]:
    """Return the environment variables of each entry that may start early, by entry id.

    Each entry is set up and torn down once, without a report. That starts the fixtures of wider
    scopes, and shows which entries are skipped. An entry that is left out waits for its item,
    which then reports whatever is wrong. Fixtures of the `lasting_scopes` stay set up between
    the items that will run.
    """
    environments: dict[str, dict[str, str]] = {}
    previous: dict[str, str] = {}
    for template in items:
        item = template.copy(template.name, template.action)
        is_installed = dict(_per_run_fixtures(item, lasting_scopes))
        if own := [name for name in is_installed if not is_installed[name]]:
            warn(_ONE_AT_A_TIME.format(fixture=own[0], remedy='Give it scope="session"'))
            continue
        set_up = partial(item.ihook.pytest_runtest_setup, item=item)
        tear_down = partial(item.ihook.pytest_runtest_teardown, item=item, nextitem=template)
        setup = pytest.CallInfo.from_call(set_up, "setup", _ENDS_THE_SESSION)
        environment = dict(os.environ)
        after_setup()
        teardown = pytest.CallInfo.from_call(tear_down, "teardown", _ENDS_THE_SESSION)
        environment.pop("PYTEST_CURRENT_TEST", None)
        # An installed plugin's fixture mostly serves pytest's process, unless it sets variables.
        if is_installed and (teardown.excinfo or environment.items() - os.environ.items()):
            remedy = "Turn its plugin off with -p no:NAME"
            warn(_ONE_AT_A_TIME.format(fixture=next(iter(is_installed)), remedy=remedy))
        elif setup.excinfo is None and teardown.excinfo is None:
            if environment != previous:  # Equal environments share one dict, to save memory.
                previous = environment
            environments[item.entry.id] = previous
    logger.debug("%d of %d entries may start before their item", len(environments), len(items))
    return environments


def _per_run_fixtures(
    item: EntryItem, lasting_scopes: Collection[str]
) -> Iterator[tuple[str, bool]]:
    """Yield the name of each fixture that is set up for every run, and whether it is installed.

    An entry is in no class, so class scope also means once for every run.
    """
    for name in item.fixturenames:
        for fixture in _compat.fixtures_named(name, item):
            if fixture.scope not in lasting_scopes:
                yield name, _compat.is_installed(fixture.function)
