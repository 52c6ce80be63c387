"""Applies pytest-timeout's limit to runs that start before their item. This is a pytest plugin."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import pytest

from pytest_zicato import _compat

_SETTINGS = pytest.StashKey[object]()


def timeout_of(item: pytest.Item) -> float:
    """Return pytest-timeout's limit for an item in seconds, or 0 if it has none."""
    default = _compat.default_timeout(item.config)
    marker = item.get_closest_marker("timeout")
    if default is None or marker is None:
        return default or 0
    marked = marker.kwargs.get("timeout", marker.args[0] if marker.args else None)
    return default if marked is None else float(marked or 0)


def timeout_message(limit: float) -> str:
    """Return what pytest-timeout would have said, had it seen the run."""
    return f"Timeout (>{limit:g}s) from pytest-timeout."


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_timeout_set_timer(item: pytest.Item, settings: object) -> None:
    """Remember the timer's settings, so that `untimed` can start it again."""
    item.stash[_SETTINGS] = settings


@contextlib.contextmanager
def untimed(item: pytest.Item) -> Iterator[None]:
    """Stop pytest-timeout's timer while an item waits for a run that has its own time limit.

    The timer would count the time in the queue too, or go off while pytest writes its report.
    """
    if _SETTINGS not in item.stash:
        yield
        return
    item.config.hook.pytest_timeout_cancel_timer(item=item)
    yield
    item.config.hook.pytest_timeout_set_timer(item=item, settings=item.stash[_SETTINGS])
