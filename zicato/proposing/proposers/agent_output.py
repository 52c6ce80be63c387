"""Reads what Claude Code, Codex and Gemini CLI print when they are asked for JSON.

Each reports an error in a field of its own, apart from the agent's words and whatever the exit
status. The output is recognized by its shape, so that a wrapper script can pass it on.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from zicato._util.text import last_line
from zicato.llm.chat import Json
from zicato.llm.usage import ModelCall, model_names

UNNAMED_MODEL = "default of Codex"
"""Codex does not print its model. Without `--model`, a user can give a price under this name."""
_MOST_CALLS = 1_000
"""More requests than this are counted as this many, with the same tokens in all."""
_LARGEST_NUMBER = 1e15
_JSON_START = re.compile(r'^(?:\[[A-Z]+\] )?(?=\[?\{\s*")', re.MULTILINE)
"""Matches the start of a line that opens an object. Gemini CLI puts `[ERROR] ` before some."""
_GEMINI_NO_LOGIN = 41


@dataclass(frozen=True, kw_only=True)
class AgentOutput:
    """Says how a command's work ended, and what it used."""

    message: str = ""
    """The agent's final message, or all that was printed if the format is unknown."""
    error: str = ""
    """Why the program says that it failed. It never holds the agent's own words."""
    status: int | None = None
    """The HTTP status that goes with the error, if the program gives it apart."""
    calls: Sequence[ModelCall] = field(default_factory=list)

    @property
    def summary(self) -> str:
        """Return the last line of the message that is not the end of a code block."""
        return last_line(self.message.strip().removesuffix("```"))


def asks_for_json(argv: Sequence[str]) -> bool:
    """Return whether a command line seems to ask one of the three programs for its JSON."""
    return any(word.rpartition("=")[2] in ("--json", "json", "stream-json") for word in argv)


def read_output(printed: str, argv: Sequence[str]) -> AgentOutput:
    """Return what a command reported. Its standard output and error may be mixed."""
    objects = list(_objects(printed))
    for data in reversed(objects):
        if data.get("type") == "result" and "is_error" in data:
            return _claude_code(data)
        if data.get("type") in ("turn.started", "turn.completed", "turn.failed"):
            return _codex(objects, _model_in(argv))
        if "session_id" in data and "type" not in data and data.keys() & {"response", "error"}:
            return _gemini(data)
    return AgentOutput(message=printed)


def _claude_code(result: Json) -> AgentOutput:
    """Read the `result` message. It has totals for each model, so each counts as one call."""
    calls = []
    for name, usage in _dict(result, "modelUsage").items():
        read = int(_number(usage, "cacheReadInputTokens"))
        written = int(_number(usage, "cacheCreationInputTokens"))
        usd = _number(usage, "costUSD")
        call = ModelCall(
            input=int(_number(usage, "inputTokens")) + read + written,
            output=int(_number(usage, "outputTokens")),
            cache_read=read,
            cache_write=written,
            names=model_names(name),
            provider="anthropic",
            usd=usd if usd and usage.get("costBasis") != "unknown" else None,
        )
        calls.append(call)
    text = _text(result, "result")
    if not result["is_error"]:
        return AgentOutput(message=text, calls=calls)
    errors = result.get("errors")
    text = text or " ".join(map(str, errors if isinstance(errors, list) else ()))
    status = int(_number(result, "api_error_status")) or None
    return AgentOutput(
        error=text or _text(result, "subtype") or "error", status=status, calls=calls
    )


def _codex(events: Sequence[Json], model: str) -> AgentOutput:
    """Read a stream of events. An `error` event is also sent for a retry that then succeeds."""
    message = error = ""
    calls = []
    for event in events:
        kind = event.get("type")
        if kind == "item.completed" and _dict(event, "item").get("type") == "agent_message":
            message = _text(event["item"], "text")
        elif kind == "error":
            error = _text(event, "message")
        elif kind == "turn.failed":
            error = _text(event.get("error"), "message") or "the turn failed"
        elif kind == "turn.completed":
            error = ""
            usage = event.get("usage")
            call = ModelCall(
                input=int(_number(usage, "input_tokens")),
                output=int(_number(usage, "output_tokens")),
                cache_read=int(_number(usage, "cached_input_tokens")),
                cache_write=int(_number(usage, "cache_write_input_tokens")),
                reasoning=int(_number(usage, "reasoning_output_tokens")),
                names=[model],
                provider="openai",
            )
            calls.append(call)
    return AgentOutput(message=message, error=error, calls=calls)


def _gemini(result: Json) -> AgentOutput:
    """Read the one object that Gemini CLI prints."""
    calls = []
    for name, stats in _dict(result.get("stats"), "models").items():
        api = _dict(stats, "api")
        tokens = _dict(stats, "tokens")
        answered = _number(api, "totalRequests") - _number(api, "totalErrors")
        thoughts = int(_number(tokens, "thoughts"))
        totals = {
            "input": int(_number(tokens, "prompt") + _number(tokens, "tool")),
            "output": int(_number(tokens, "candidates")) + thoughts,
            "cache_read": int(_number(tokens, "cached")),
            "reasoning": thoughts,
        }
        # As one call, the totals would be priced at the higher rate for very long prompts.
        parts = min(max(int(answered), 1), _MOST_CALLS)
        for part in range(parts):
            share: dict[str, Any] = {key: (total + part) // parts for key, total in totals.items()}
            calls.append(ModelCall(**share, names=model_names(name), provider="google"))
    error = _dict(result, "error")
    code = int(_number(error, "code"))
    return AgentOutput(
        message=_text(result, "response"),
        error=f"{_text(error, 'type')}: {_text(error, 'message')}" if error else "",
        status=401 if code == _GEMINI_NO_LOGIN else code if 400 <= code <= 599 else None,
        calls=calls,
    )


def _objects(printed: str) -> Iterator[Json]:
    """Yield the JSON objects that begin a line, or that are in a list which does."""
    decoder = json.JSONDecoder()
    end = 0
    for start in _JSON_START.finditer(printed):
        if start.start() >= end:
            try:
                value, end = decoder.raw_decode(printed, start.end())
            except (ValueError, RecursionError):
                continue
            values = value if isinstance(value, list) else [value]
            yield from (item for item in values if isinstance(item, dict))


def _model_in(argv: Sequence[str]) -> str:
    words = [part for word in argv for part in word.split("=", 1)]
    named = [value for option, value in pairwise(words) if option in ("-m", "--model")]
    return named[-1] if named else UNNAMED_MODEL


# Another release may leave a field out or change its type, which must not end the evolve.


def _dict(holder: object, key: str) -> Json:
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, dict) else {}


def _text(holder: object, key: str) -> str:
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, str) else ""


def _number(holder: object, key: str) -> float:
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, int | float) and 0 <= value < _LARGEST_NUMBER else 0
