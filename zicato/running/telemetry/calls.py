"""Counting each model call once, however many spans and reports tell of it."""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from zicato.isolation.program import usage_message
from zicato.isolation.wire import Link

_CACHE_PARTS = ("cache_read", "cache_write", "cache_creation")
# The GenAI conventions, their earlier names, and OpenInference's.
_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
)


class Count(NamedTuple):
    calls: int = 0
    input: int = 0
    output: int = 0
    cached: int = 0
    """The part of `input` that some APIs leave out of their own figure."""
    reasoning: int = 0
    """Likewise, of `output`."""

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> Count:
        def tokens(*names: str) -> int:
            values = (attributes.get(name) for name in names)
            return next((int(x) for x in values if isinstance(x, int | float) and 0 < x < 2**53), 0)

        cached = sum(tokens(f"gen_ai.usage.{part}.input_tokens") for part in _CACHE_PARTS)
        reasoning = tokens("gen_ai.usage.reasoning.output_tokens")
        return cls(1, tokens(*_INPUT), tokens(*_OUTPUT), cached, reasoning)

    @property
    def has_tokens(self) -> bool:
        return bool(self.input or self.output)

    def plus(self, other: Count) -> Count:
        return Count(*(a + b for a, b in zip(self, other, strict=True)))

    def beyond(self, other: Count) -> Count:
        return Count(*(max(a - b, 0) for a, b in zip(self, other, strict=True)))

    def agrees_with(self, report: Count) -> bool:
        inputs, outputs = (
            (self.input, self.input - self.cached),
            (self.output, self.output - self.reasoning),
        )
        return report.input in inputs and report.output in outputs


class Node:
    """A span's place in its trace, and what has been counted at or below it."""

    def __init__(self, parent: Node | None) -> None:
        self.parent, self.began = parent, time.monotonic()
        self.counted = Count()
        self.counted_at = -math.inf
        self.is_tool = self.tool_failed_below = False
        self.tools_below: set[str] = set()
        self.reported: list[bool] | None = None
        """That of the `call_llm` within which it began."""

    def lineage(self, past_tools: bool = False) -> list[Node]:
        """From itself upward. A call that a tool makes is not the call that asked for the tool."""
        nodes, node = list[Node](), self
        while past_tools or not node.is_tool:
            nodes.append(node)
            if node.parent is None:
                break
            node = node.parent
        return nodes


class Calls:
    """The model calls of one turn. Each is sent as it ends, so that a crash loses none."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._spans: list[Count] = []  # those that no report has repeated yet
        self._reports: list[tuple[float, Count]] = []  # and the reverse
        self._replies: dict[str, Counter[str]] = defaultdict(Counter)

    def span(self, node: Node, count: Count, reply_id: str, library: str) -> None:
        if node.reported is not None:
            if not count.has_tokens:
                return  # `call_llm` will estimate them
            node.reported.append(True)
        repeated = self._seen_by_another(reply_id, library)
        # A stream's span can outlive that of the framework around it.
        if repeated or any(above.counted_at > node.began for above in node.lineage()):
            return
        node.counted_at = time.monotonic()
        known = node.counted if node.counted.calls else self._take_report(node, count)
        self._send(more := count.beyond(known), node)
        if more.calls:
            self._spans.append(count)
        elif more.has_tokens and self._spans:  # it knows more than the span within it
            self._spans[-1] = self._spans[-1].plus(more)

    def report(self, count: Count, within: Node | None, may_repeat: bool) -> None:
        known = self._take_spans(count) if may_repeat else Count()
        self._send(count.beyond(known), within)
        if not known.calls:
            self._reports.append((time.monotonic(), count))

    def _seen_by_another(self, reply_id: str, library: str) -> bool:
        """Per library, since some servers give every reply the same id."""
        if not reply_id:
            return False
        seen = self._replies[reply_id]
        most = max(seen.values(), default=0)
        seen[library] += 1
        return seen[library] <= most

    def _take_report(self, node: Node, count: Count) -> Count:
        """One that was made while the span was open, as at the end of a stream."""
        for index, (made, report) in reversed(list(enumerate(self._reports))):
            if made >= node.began and (count.agrees_with(report) or not count.has_tokens):
                return self._reports.pop(index)[1]
        return Count()

    def _take_spans(self, report: Count) -> Count:
        """A report may repeat one span, or give the total of the latest few."""
        total = Count()
        for index in reversed(range(len(self._spans))):
            if self._spans[index].agrees_with(report):
                return self._spans.pop(index)
            if (total := total.plus(self._spans[index])).agrees_with(report):
                del self._spans[index:]
                return total
        return self._spans.pop() if self._spans and not self._spans[-1].has_tokens else Count()

    def _send(self, count: Count, within: Node | None) -> None:
        for node in within.lineage() if within else ():
            node.counted = node.counted.plus(count)
        if count.calls or count.has_tokens:
            self._link.send(usage_message(count.calls, count.input, count.output))
