"""Count each model call once, however many spans and reports describe it.

A report is a count that comes from `call_llm` or from `ctx.usage`, and not from a span.
"""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from zicato.isolation.program import usage_message
from zicato.isolation.wire import Link

_CACHE_PARTS = ("cache_read", "cache_write", "cache_creation")
# These are the names in the GenAI conventions, in their earlier version, and in OpenInference.
_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
)
_TOO_MANY_TOKENS = 2**53
"""A count from here on, such as infinity, is nonsense and cannot be held exactly in a float."""


class TokenCount(NamedTuple):
    """Counts model calls and their tokens."""

    calls: int = 0
    input: int = 0
    output: int = 0
    cached: int = 0
    """The part of `input` that some APIs leave out of their own figure."""
    reasoning: int = 0
    """The part of `output` that some APIs leave out of their own figure."""

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> TokenCount:
        """Return the one call that a span's attributes describe."""

        def tokens(*names: str) -> int:
            for value in map(attributes.get, names):
                if isinstance(value, int | float) and 0 < value < _TOO_MANY_TOKENS:
                    return int(value)
            return 0

        cached = sum(tokens(f"gen_ai.usage.{part}.input_tokens") for part in _CACHE_PARTS)
        reasoning = tokens("gen_ai.usage.reasoning.output_tokens")
        return cls(1, tokens(*_INPUT), tokens(*_OUTPUT), cached, reasoning)

    @property
    def has_tokens(self) -> bool:
        return bool(self.input or self.output)

    def plus(self, other: TokenCount) -> TokenCount:
        return TokenCount(*(a + b for a, b in zip(self, other, strict=True)))

    def minus(self, other: TokenCount) -> TokenCount:
        """Return what this count has beyond `other`. No field goes below zero."""
        return TokenCount(*(max(a - b, 0) for a, b in zip(self, other, strict=True)))

    def agrees_with(self, report: TokenCount) -> bool:
        """Return whether a report has these tokens, with or without cached and reasoning ones."""
        inputs = (self.input, self.input - self.cached)
        outputs = (self.output, self.output - self.reasoning)
        return report.input in inputs and report.output in outputs


class SpanNode:
    """Tracks a span's position in its trace, and what has been counted at or below it."""

    def __init__(self, parent: SpanNode | None) -> None:
        self.parent = parent
        self.began = time.monotonic()
        self.counted = TokenCount()
        self.counted_at = -math.inf
        self.is_tool = False
        self.tool_failed_below = False
        self.tools_below: set[str] = set()
        self.reported: list[bool] | None = None
        """The `reported_usage` list of the `call_llm` within which the span began, if any."""

    def path_to_root(self, *, past_tools: bool = False) -> list[SpanNode]:
        """Return this span and its ancestors, stopping before a tool unless `past_tools`.

        A model call that a tool makes is separate from the call that asked for the tool.
        """
        nodes: list[SpanNode] = []
        node = self
        while past_tools or not node.is_tool:
            nodes.append(node)
            if node.parent is None:
                break
            node = node.parent
        return nodes


class CallCounter:
    """Counts the model calls of one turn. Each is sent as it ends, so that a crash loses none."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._unmatched_spans: list[TokenCount] = []
        """The calls from spans that no report has repeated yet."""
        self._unmatched_reports: list[tuple[float, TokenCount]] = []
        """The calls from reports that no span has repeated yet, each with its time."""
        self._replies: dict[str, Counter[str]] = defaultdict(Counter)
        """For each reply id, how many spans each library has given it."""

    def add_span(self, node: SpanNode, count: TokenCount, reply_id: str, library: str) -> None:
        """Count a model call from a span that has ended, less what is already counted of it."""
        if node.reported is not None:
            if not count.has_tokens:
                return  # `call_llm` will estimate them
            node.reported.append(True)
        repeated = self._seen_by_another(reply_id, library)
        # A stream's span can outlive that of the framework around it.
        if repeated or any(above.counted_at > node.began for above in node.path_to_root()):
            return
        node.counted_at = time.monotonic()
        known = node.counted if node.counted.calls else self._take_report(node, count)
        more = count.minus(known)
        self._send(more, node)
        if more.calls:
            self._unmatched_spans.append(count)
        elif (
            more.has_tokens and self._unmatched_spans
        ):  # it has more tokens than the span within it
            self._unmatched_spans[-1] = self._unmatched_spans[-1].plus(more)

    def add_report(self, count: TokenCount, within: SpanNode | None, *, may_repeat: bool) -> None:
        """Count a reported call. With `may_repeat`, a span may have counted it already."""
        known = self._take_spans(count) if may_repeat else TokenCount()
        self._send(count.minus(known), within)
        if not known.calls:
            self._unmatched_reports.append((time.monotonic(), count))

    def _seen_by_another(self, reply_id: str, library: str) -> bool:
        """Record a reply id, and return whether another library has already described that reply.

        Ids are counted for each library, because some servers give every reply the same id.
        """
        if not reply_id:
            return False
        seen = self._replies[reply_id]
        most = max(seen.values(), default=0)
        seen[library] += 1
        return seen[library] <= most

    def _take_report(self, node: SpanNode, count: TokenCount) -> TokenCount:
        """Remove and return a matching report made while the span was open, as by a stream."""
        for index, (made, report) in reversed(list(enumerate(self._unmatched_reports))):
            if made >= node.began and (count.agrees_with(report) or not count.has_tokens):
                return self._unmatched_reports.pop(index)[1]
        return TokenCount()

    def _take_spans(self, report: TokenCount) -> TokenCount:
        """Remove and return what a report repeats: one span, or the total of the latest few."""
        total = TokenCount()
        for index in reversed(range(len(self._unmatched_spans))):
            if self._unmatched_spans[index].agrees_with(report):
                return self._unmatched_spans.pop(index)
            total = total.plus(self._unmatched_spans[index])
            if total.agrees_with(report):
                del self._unmatched_spans[index:]
                return total
        if self._unmatched_spans and not self._unmatched_spans[-1].has_tokens:
            return self._unmatched_spans.pop()
        return TokenCount()

    def _send(self, count: TokenCount, within: SpanNode | None) -> None:
        """Send a count to the client, and add it to the span `within` and to those above it."""
        for node in within.path_to_root() if within else ():
            node.counted = node.counted.plus(count)
        if count.calls or count.has_tokens:
            self._link.send(usage_message(count.calls, count.input, count.output))
