"""Builds the run requests of entries that run as ordinary tests."""

from __future__ import annotations

import pytest

from pytest_zicato.options import seed_of
from zicato.contract.variants import WORKTREE
from zicato.running.record import RunRequest, run_seed
from zicato.running.server_pool import ServerPool


class RequestFactory:
    """Makes requests for the working tree, or for the generation of `--zicato-generation`."""

    def __init__(self, config: pytest.Config, pool: ServerPool) -> None:
        """Look the generation up, and add its snapshot to the pool. Raises `ConfigError`."""
        self._seed = seed_of(config)
        self._template = RunRequest(WORKTREE, entry="", replicate=0, seed=0)
        if name := config.option.zicato_generation:
            from zicato.jobs.versions import find_version

            snapshot, harness, *_ = find_version(pool.project, name)
            pool.add_snapshot(snapshot)
            self._template = self._template._replace(
                generation=name, snapshot=snapshot.digest, harness=harness
            )

    def request(self, entry_id: str, replicate: int) -> RunRequest:
        seed = run_seed(self._seed, entry_id, replicate)
        return self._template._replace(entry=entry_id, replicate=replicate, seed=seed)
