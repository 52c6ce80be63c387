"""Describes a conversation in which a model may call tools, in terms that fit every provider."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from zicato.llm.usage import ModelCall

Json = dict[str, Any]


class Tool(NamedTuple):
    """Describes a tool that the model may call. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Json


class ToolCall(NamedTuple):
    """Holds one call of a tool that the model asked for."""

    id: str
    name: str
    arguments: str
    """The arguments as JSON text, exactly as the model wrote them."""


class Reply(NamedTuple):
    """Holds a model's reply."""

    text: str
    usage: ModelCall = ModelCall(tokens_are="missing")
    calls: Sequence[ToolCall] = ()
    message: Json | None = None
    """The reply in the provider's own form, because signed reasoning must be sent back unchanged.
    """
    cut_off: bool = False
    warning: str = ""
    """What the user should be told about this reply."""


class Step(NamedTuple):
    """Holds an earlier reply that called tools, and what those tools returned."""

    reply: Reply
    results: Sequence[str]
    """One result for each of the reply's calls."""


class Chat(NamedTuple):
    """Holds everything that one request sends to a model."""

    system: str
    user: str
    steps: Sequence[Step] = ()
    tools: Sequence[Tool] = ()
    schema: Json | None = None
    """The JSON Schema that the reply must fit."""
    history: Sequence[Mapping[str, str]] = ()
    """Messages before `user`, each with `role` and `content`."""

    @property
    def first_messages(self) -> list[Json]:
        """Return the history and the user's message, which come before any tool call."""
        earlier = (
            {"role": message["role"], "content": message["content"]} for message in self.history
        )
        return [*earlier, {"role": "user", "content": self.user}]

    @property
    def as_text(self) -> str:
        """Return the history and the user's message as the one text that a `call_llm` takes."""
        lines = (f"{message['role']}: {message['content']}" for message in self.first_messages)
        return "\n\n".join(lines) if self.history else self.user

    @property
    def characters(self) -> int:
        """Return the length of all the text that is sent, from which tokens can be estimated."""
        texts = [self.system, self.as_text]
        for reply, results in self.steps:
            texts += [reply.text, *(call.arguments for call in reply.calls), *results]
        return sum(map(len, texts))


def object_schema(**properties: Json) -> Json:
    """Return a schema that requires every key and allows no other, as strict modes demand."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
