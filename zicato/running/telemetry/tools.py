"""Drift that tool calls show. Of their arguments only a digest is held, and only in memory."""

from __future__ import annotations

import contextlib
import json
from collections import Counter
from collections.abc import Iterator

from zicato.running.telemetry.calls import Node

LOOP_FROM = 3
"""The second of equal calls may be an honest retry."""


class Tools:
    """The tool calls of one turn."""

    def __init__(self) -> None:
        self._ever: set[str] = set()
        self._lately: Counter[str] = Counter()  # since the last call that was new

    def drift(
        self, node: Node, name: str, arguments: object, failed: bool
    ) -> Iterator[tuple[str, str]]:
        """Each kind, with its detail."""
        for above in node.lineage(past_tools=True)[1:]:
            above.tool_failed_below |= failed
            if arguments is not None:
                above.tools_below.add(name)
        if failed and not node.tool_failed_below:
            yield "tool_error", f"the tool {name} failed"
        if name not in node.tools_below and (times := self._times(name, arguments)) >= LOOP_FROM:
            yield "looping_tool_call", f"the tool {name} got the same arguments {times} times"

    def _times(self, name: str, arguments: object) -> int:
        if arguments is None:  # not recorded, so they may well differ
            return 0
        from zicato._util.hashing import digest

        with contextlib.suppress(TypeError, ValueError):  # so that the order of keys is nothing
            arguments = json.loads(str(arguments))
        if (call := digest([name, arguments])) not in self._ever:
            self._ever.add(call)
            self._lately.clear()
        self._lately[call] += 1
        return self._lately[call]
