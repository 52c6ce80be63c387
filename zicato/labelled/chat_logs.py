"""Reads a logged conversation, in the forms that OpenAI, Anthropic, Gemini and ShareGPT use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from zicato._util.reasoning import without_reasoning
from zicato._util.tables.columns import as_text
from zicato._util.text import one_line

_ROLE_KEYS = ("role", "from", "speaker", "type")
_TEXT_KEYS = ("content", "value", "text", "parts")
_ROLES = {
    **dict.fromkeys(["user", "human", "customer", "prompter"], "user"),
    **dict.fromkeys(["assistant", "gpt", "ai", "bot", "model", "agent"], "assistant"),
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["tool", "function", "function_call", "function_call_output"], "tool"),
    "observation": "tool",
}
_TOOL_PARTS = {"tool_use", "tool_result", "functionCall", "functionResponse"}
_THOUGHT_PARTS = {"thinking", "redacted_thinking", "reasoning"}


class ChatLog(NamedTuple):
    """Holds a conversation up to the user's last message, and what an entry has no turn for."""

    turns: list[dict[str, str]]
    """Each is `{"user": TEXT}` or `{"assistant": TEXT}`."""
    last_reply: str = ""
    system: str = ""
    has_tool_steps: bool = False
    """Whether a turn before the last of the user's has tool calls."""
    last_calls: Sequence[Any] = ()


def is_chat(value: Any) -> bool:
    """Return whether a cell is a message, or a list that starts with one."""
    first = value[0] if isinstance(value, list) and value else value
    if not isinstance(first, dict) or first.keys().isdisjoint(_TEXT_KEYS):
        return False
    return _role(first).lower() in _ROLES


def read_chat(value: Any) -> ChatLog:
    """Read a cell that `is_chat`, or raise `ValueError` with a phrase that follows its name."""
    turns = []
    system = []
    has_tool_steps = False
    calls: list[Any] = []
    for message in value if isinstance(value, list) else [value]:
        if not isinstance(message, dict) or not (role := _ROLES.get(_role(message).lower())):
            shown = one_line(_role(message), 40) if isinstance(message, dict) else ""
            raise ValueError(f'has a message with the role "{shown}". Use "user" or "assistant".')
        content = next((message[key] for key in _TEXT_KEYS if key in message), None)
        parts = content if isinstance(content, list) else [content]
        made = message.get("tool_calls")
        calls += made if isinstance(made, list) else []
        calls += [
            part for part in parts if isinstance(part, dict) and part.get("type") == "tool_use"
        ]
        has_tool_steps |= any(_is_one_of({"functionCall"}, part) for part in parts)
        text = "" if role == "tool" else "\n".join(filter(None, map(_part_text, parts))).strip()
        if text and role == "system":
            system.append(text)
        elif text and role == "user":
            turns.append({role: text})
            has_tool_steps |= bool(calls)
            calls = []
        elif text := without_reasoning(text):
            turns.append({role: text})
    replies = []
    while turns and "assistant" in turns[-1]:
        replies.append(turns.pop()["assistant"])
    if system and not turns:  # Some evaluation sets put the whole task into the system message.
        turns, system = [{"user": "\n\n".join(system)}], []
    return ChatLog(turns, next(iter(replies), ""), "\n\n".join(system), has_tool_steps, calls)


def _role(message: dict[str, Any]) -> str:
    return str(next((message[key] for key in _ROLE_KEYS if key in message), ""))


def _is_one_of(types: set[str], part: Any) -> bool:
    return isinstance(part, dict) and not types.isdisjoint([str(part.get("type")), *part])


def _part_text(part: Any) -> str:
    """Return the text of one part of a message. Calls of tools and reasoning have none."""
    if not isinstance(part, dict):
        return as_text(part)
    if _is_one_of(_TOOL_PARTS | _THOUGHT_PARTS, part) or part.get("thought"):
        return ""
    if "text" not in part:
        raise ValueError("has a part that is not text, such as an image. Drop the row.")
    return as_text(part["text"])
