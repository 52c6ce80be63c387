"""Tells the rest of the plugin what role this process has under xdist.

Every function here also works without xdist, where there is one process and it runs the tests.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import pytest

from pytest_zicato.distributed import _compat
from pytest_zicato.execution.item_runner import private_folder
from zicato.contract.settings import Project
from zicato.running.server_pool import ServerPool

FOLDER = "zicato_folder"
"""The key of a worker's input that names the folder which local workers share."""
CHECKOUT = "zicato_checkout"
"""The key of a remote worker's input that describes its checkout of the project."""


def is_worker(config: pytest.Config) -> bool:
    """Return whether this process is one of xdist's workers."""
    return bool(_compat.worker_input(config))


def has_workers(config: pytest.Config) -> bool:
    """Return whether this process is xdist's controller. Valid once pytest is configured."""
    return _compat.has_workers(config)


def asks_for_workers(config: pytest.Config) -> bool:
    """Return whether `-n` or `--tx` was given, and this process is not itself a worker."""
    return bool(config.getoption("--tx", None)) and not is_worker(config)


def asks_for_remote_workers(config: pytest.Config) -> bool:
    """Return whether `--tx` names any worker other than the plain local ones of `-n`."""
    return asks_for_workers(config) and set(config.getoption("--tx")) != {"popen"}


def is_remote_worker(config: pytest.Config) -> bool:
    """Return whether this process is a worker that was sent the project's source."""
    return CHECKOUT in _compat.worker_input(config)


def share_of_concurrency(config: pytest.Config, total: int) -> int:
    """Return how many runs this process may have in flight, if all together may have `total`."""
    number, workers = _compat.worker_position(config)
    return len(range(number, total, workers))


def open_server_pool(config: pytest.Config, project: Project, seed: int) -> ServerPool:
    """Return a server pool for this process. The workers of one machine share their servers."""
    given = _compat.worker_input(config)
    if checkout := given.get(CHECKOUT):
        moved = replace(project, root=Path(checkout["root"]))
        folder = Path(checkout["folder"])
        return ServerPool(moved, folder, seed=seed, working_source=checkout["source"])
    return ServerPool(project, Path(given.get(FOLDER) or private_folder(config)), seed=seed)
