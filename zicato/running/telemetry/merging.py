"""Compare and combine two descriptions of the same model calls, such as a span and a report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from zicato.llm.usage import ModelCall

_COUNTS = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "reasoning")
"""The token counts of a call. Each comes after the count that it is a part of."""
_NO_TOKENS: dict[str, Any] = dict.fromkeys(_COUNTS, 0)


def token_sum(calls: Sequence[ModelCall]) -> ModelCall:
    """Return a call that has the tokens of all these calls, and nothing else."""
    sums: dict[str, Any] = {name: sum(getattr(call, name) for call in calls) for name in _COUNTS}
    return ModelCall(**sums)


def agree(span: ModelCall, report: ModelCall) -> bool:
    """Return whether a report has a span's tokens, with or without cached and reasoning ones."""
    inputs = (span.input, span.input - span.cache_read - span.cache_write)
    outputs = (span.output, span.output - span.reasoning)
    return report.input in inputs and report.output in outputs


def merged(parts: Sequence[ModelCall], whole: ModelCall, *, renames: bool) -> list[ModelCall]:
    """Return `parts`, with whatever only `whole` knows. It describes all of them together.

    A part keeps the name of its model, unless `renames`.
    """
    if whole.tokens_are == "reported" and parts:
        parts = _with_tokens_of(whole, parts)
    calls = [
        part._replace(
            names=(whole.names or part.names) if renames else (part.names or whole.names),
            provider=part.provider or whole.provider,
            url=part.url or whole.url,
        )
        for part in parts
    ]
    if whole.usd is None:
        return calls
    return [call._replace(usd=0.0 if index else whole.usd) for index, call in enumerate(calls)]


def _with_tokens_of(whole: ModelCall, parts: Sequence[ModelCall]) -> list[ModelCall]:
    """Return `parts`, with the tokens that `whole` has beyond theirs. Estimates are dropped."""
    calls = [
        part
        if part.tokens_are == "reported"
        else part._replace(**_NO_TOKENS, tokens_are="reported")
        for part in parts
    ]
    known = token_sum(calls)
    for name in _COUNTS:
        extra = max(getattr(whole, name) - getattr(known, name), 0)
        for index, call in enumerate(calls):
            share = extra if index == len(calls) - 1 else min(extra, _room(call, name))
            calls[index] = call._replace(**{name: getattr(call, name) + share})
            extra -= share
    return calls


def _room(call: ModelCall, name: str) -> int:
    """Return how far a count can grow without exceeding the count that it is a part of."""
    uncached = call.input - call.cache_read - call.cache_write
    room = {
        "cache_read": uncached,
        "cache_write": uncached,
        "cache_write_1h": call.cache_write - call.cache_write_1h,
        "reasoning": call.output - call.reasoning,
    }
    return max(room.get(name, 0), 0)
