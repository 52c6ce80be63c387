"""Detect drift in tool calls. Only a digest of their arguments is kept, and only in memory."""

from __future__ import annotations

import contextlib
import json
from collections import Counter
from collections.abc import Iterator

from zicato.running.telemetry.calls import SpanNode

LOOP_FROM = 3
"""This many equal calls are a loop. The second may be an ordinary retry."""


class ToolDriftDetector:
    """Detects the failed and the looping tool calls of one turn."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._repeats: Counter[str] = Counter()
        """How often each call was made since the last call that was new."""

    def drift(
        self, node: SpanNode, name: str, arguments: object, *, failed: bool
    ) -> Iterator[tuple[str, str]]:
        """Record a tool call that has ended, and yield the kind and detail of any drift.

        Several nested spans can describe one call, and only the innermost counts.
        """
        for above in node.path_to_root(past_tools=True)[1:]:
            above.tool_failed_below |= failed
            if arguments is not None:
                above.tools_below.add(name)
        if failed and not node.tool_failed_below:
            yield "tool_error", f"the tool {name} failed"
        if (
            name not in node.tools_below
            and (times := self._count_repeats(name, arguments)) >= LOOP_FROM
        ):
            yield "looping_tool_call", f"the tool {name} got the same arguments {times} times"

    def _count_repeats(self, name: str, arguments: object) -> int:
        """Record a call, and return how often it has been made since the last new one."""
        if arguments is None:  # the span does not record them, so they may well differ
            return 0
        from zicato._util.hashing import digest

        # Parsing makes the order of keys irrelevant.
        with contextlib.suppress(TypeError, ValueError):
            arguments = json.loads(str(arguments))
        call = digest([name, arguments])
        if call not in self._seen:
            self._seen.add(call)
            self._repeats.clear()
        self._repeats[call] += 1
        return self._repeats[call]
