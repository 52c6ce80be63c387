"""pytest-timeout's limit, for runs that start before their item."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import pytest

_SETTINGS = pytest.StashKey[object]()


def timeout_of(item: pytest.Item) -> float:
    if (plugin := item.config.pluginmanager.getplugin("timeout")) is None:
        return 0
    marker = item.get_closest_marker("timeout")
    marked = marker and marker.kwargs.get("timeout", next(iter(marker.args), None))
    return float((plugin.get_env_settings(item.config).timeout if marked is None else marked) or 0)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_timeout_set_timer(item: pytest.Item, settings: object) -> None:
    item.stash[_SETTINGS] = settings


@contextlib.contextmanager
def untimed(item: pytest.Item) -> Iterator[None]:
    """A second clock would count the wait for a seat, or ring while pytest writes its report."""
    if _SETTINGS not in item.stash:
        yield
        return
    item.config.hook.pytest_timeout_cancel_timer(item=item)
    yield
    item.config.hook.pytest_timeout_set_timer(item=item, settings=item.stash[_SETTINGS])
