"""Count each model call once, however many spans and reports describe it.

A report is a count that comes from `call_llm` or from `ctx.usage`, and not from a span.
"""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from typing import NamedTuple

from zicato._util import clock
from zicato.isolation.program import new_call_key, usage_message
from zicato.isolation.wire import Link
from zicato.llm.model import Revise
from zicato.llm.usage import ModelCall
from zicato.running.telemetry.merging import agree, merged, token_sum


class CountedCall:
    """Holds the best description so far of one call, and the key that the client knows it by."""

    def __init__(self, call: ModelCall) -> None:
        self.key = new_call_key()
        self.call = call
        self.traced: set[str] = set()
        """The fields that its step of the trace has been given."""


class SpanNode:
    """Tracks a span's position in its trace, and what has been counted at or below it."""

    def __init__(self, parent: SpanNode | None) -> None:
        self.parent = parent
        self.began = time.monotonic()
        self.started = clock.now()
        """When it began, by the clock that the client shares."""
        self.counted: dict[str, CountedCall] = {}
        self.counted_at = -math.inf
        self.is_tool = False
        self.tool_key = ""
        """The key of the tool call that the span has been reported as, if any."""
        self.model_failed_below = False
        self.tool_failed_below = False
        self.tools_below: set[str] = set()
        self.reported: list[Revise] | None = None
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


class _EndedSpan(NamedTuple):
    at: float
    counted: CountedCall
    has_reply_id: bool
    libraries: set[str]
    """The libraries whose spans have described the call."""


class CallCounter:
    """Counts the model calls of one turn. Each is sent as it ends, so that a crash loses none.

    If a later span or report says more about a call, the call is sent again under the same key.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._unmatched_spans: list[CountedCall] = []
        """The calls from spans that no report has repeated yet."""
        self._unmatched_reports: list[tuple[float, CountedCall]] = []
        """The calls from reports that no span has repeated yet, each with its time."""
        self._replies: dict[str, list[list[CountedCall]]] = defaultdict(list)
        """For each reply id, the calls of each reply. Some servers give all replies the same id."""
        self._spans_seen: Counter[tuple[str, str]] = Counter()
        """How many spans each library has given each reply id."""
        self._ended: list[_EndedSpan] = []
        """The spans that were counted as calls of their own, in the order in which they ended."""

    def add_span(
        self, node: SpanNode, call: ModelCall, reply_id: str, library: str
    ) -> list[CountedCall]:
        """Count the call of a span that has ended, unless it is counted. Return what it covers."""
        replies = self._replies[reply_id] if reply_id else []
        number = self._spans_seen[reply_id, library]
        self._spans_seen[reply_id, library] += 1
        if number < len(replies):  # another library has described this reply
            return self.revise(replies[number], call)
        covered = self._count_span(node, call, reply_id, library)
        replies.append(covered)
        return covered

    def add_report(
        self, call: ModelCall, within: SpanNode | None, *, may_repeat: bool
    ) -> list[CountedCall]:
        """Count a reported call, and return what it covers. With `may_repeat`, spans may have."""
        if may_repeat and (known := self._take_spans(call)):
            return self.revise(known, call, renames=True)
        counted = self._count(call)
        _attach(counted, within)
        self._unmatched_reports.append((time.monotonic(), counted))
        return [counted]

    def revise(
        self, known: list[CountedCall], whole: ModelCall, *, renames: bool = False
    ) -> list[CountedCall]:
        """Add to these calls what a further description of them all says, and return them."""
        revised = merged([counted.call for counted in known], whole, renames=renames)
        for counted, call in zip(known, revised, strict=True):
            if call != counted.call:
                counted.call = call
                self._link.send(usage_message(counted.key, call))
        return known

    def _count_span(
        self, node: SpanNode, call: ModelCall, reply_id: str, library: str
    ) -> list[CountedCall]:
        """Count a span's call, unless another span or a report has done so."""
        for above in node.path_to_root():
            if above.counted_at > node.began:  # a stream's span can outlive the one around it
                return self.revise(list(above.counted.values()), call)
        node.counted_at = time.monotonic()
        if node.counted:
            return self.revise(list(node.counted.values()), call)
        if counted := self._take_report(node, call) or self._beside(node, call, reply_id, library):
            self.revise([counted], call)
        else:
            counted = self._count(call)
            self._unmatched_spans.append(counted)
            self._ended.append(_EndedSpan(node.counted_at, counted, bool(reply_id), {library}))
        _attach(counted, node)
        return [counted]

    def _beside(
        self, node: SpanNode, call: ModelCall, reply_id: str, library: str
    ) -> CountedCall | None:
        """Return the call of another library's span that had the same tokens at the same time.

        This is for OpenInference, whose spans have no reply id.
        """
        for ended in reversed(self._ended):
            if ended.at <= node.began or not call.has_tokens:
                break
            may_be_same = library not in ended.libraries and not (reply_id and ended.has_reply_id)
            if may_be_same and agree(ended.counted.call, call):
                ended.libraries.add(library)
                return ended.counted
        return None

    def _take_report(self, node: SpanNode, call: ModelCall) -> CountedCall | None:
        """Remove and return a matching report made while the span was open, as by a stream."""
        for index, (made, report) in reversed(list(enumerate(self._unmatched_reports))):
            if made >= node.began and (agree(call, report.call) or not call.has_tokens):
                return self._unmatched_reports.pop(index)[1]
        return None

    def _take_spans(self, report: ModelCall) -> list[CountedCall]:
        """Remove and return what a report repeats: one span, or the total of the latest few."""
        spans = self._unmatched_spans
        total = ModelCall()
        for index in reversed(range(len(spans))):
            if agree(spans[index].call, report):
                return [spans.pop(index)]
            total = token_sum([total, spans[index].call])
            if agree(total, report):
                latest = spans[index:]
                del spans[index:]
                return latest
        return [spans.pop()] if spans and not spans[-1].call.has_tokens else []

    def _count(self, call: ModelCall) -> CountedCall:
        counted = CountedCall(call)
        self._link.send(usage_message(counted.key, call))
        return counted


def _attach(counted: CountedCall, within: SpanNode | None) -> None:
    """Add a call to the span `within`, and to those above it."""
    for node in within.path_to_root() if within else ():
        node.counted[counted.key] = counted
