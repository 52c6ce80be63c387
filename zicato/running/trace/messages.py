"""Gives the messages of model calls one form, and leaves out those that a trace has already."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from zicato.running.trace.reporting import parsed_json

Message = dict[str, Any]
"""Has `role`, and `content` or `tool_calls` or both."""

_ROLES = {"model": "assistant", "developer": "system"}


def message(role: object, content: object, calls: Sequence[dict[str, Any]] = ()) -> Message:
    """Return a message. `calls` are the tool calls that it asks for."""
    made: Message = {"role": _ROLES.get(str(role), str(role))}
    if content or not calls:
        made["content"] = content
    if calls:
        made["tool_calls"] = list(calls)
    return made


def asked_call(name: object, arguments: object) -> dict[str, Any]:
    """Return a tool call that a model asks for."""
    return {"name": str(name), "arguments": parsed_json(arguments)}


def as_output(reply: Message) -> Any:
    """Return a reply's text. If it asks for tools, return its `content` and `tool_calls`."""
    if "tool_calls" not in reply:
        return reply["content"]
    return {name: value for name, value in reply.items() if name != "role"}


class SentMessages:
    """Remembers what one run has sent to models, since each call repeats the conversation."""

    def __init__(self) -> None:
        self._system: list[Message] = []
        self._beginnings: set[int] = set()
        """A hash of each beginning of each conversation so far."""

    def news(self, sent: Sequence[Message], reply: Message | None) -> list[Message]:
        """Record a call, and return its system prompt if that has changed, and its new messages.

        If the call repeats an earlier one, its last message is returned.
        """
        system = [each for each in sent if each["role"] == "system" and each.get("content")]
        others = [each for each in sent if each["role"] != "system"]
        known = beginning = 0
        for each in [*others, reply] if reply else others:
            beginning = hash((beginning, repr(each)))
            known += beginning in self._beginnings
            self._beginnings.add(beginning)
        changed = system if system != self._system else []
        self._system = system
        return changed + (others[known:] or others[-1:])
