"""An xdist scheduler that keeps each share of a board on one worker."""

from __future__ import annotations

from xdist.scheduler import LoadScopeScheduling

from pytest_zicato.ahead import share_of


class ShareScheduling(LoadScopeScheduling):  # type: ignore[misc]
    """It overrides the method that xdist's own `loadfile` and `loadgroup` do."""

    def _split_scope(self, nodeid: str) -> str:
        return str(share_of(nodeid, self.numnodes)) if ".jsonl::" in nodeid else nodeid
