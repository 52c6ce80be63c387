"""A conversation in which a model may call tools, in terms that every provider can serve."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Json = dict[str, Any]


class Tool(NamedTuple):
    name: str
    description: str
    parameters: Json


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str
    """JSON, as the model wrote it."""


class Reply(NamedTuple):
    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    calls: Sequence[ToolCall] = ()
    message: Json | None = None
    """In the provider's own form, since signed reasoning must go back as it came."""
    cut_off: bool = False
    warning: str = ""
    """What the user should be told about this reply."""


class Step(NamedTuple):
    reply: Reply
    results: Sequence[str]
    """One for each of its calls."""


class Chat(NamedTuple):
    system: str
    user: str
    steps: Sequence[Step] = ()
    tools: Sequence[Tool] = ()
    schema: Json | None = None
    """Of the JSON that the reply must be."""
    history: Sequence[Mapping[str, str]] = ()
    """Messages before `user`, each with `role` and `content`."""

    @property
    def opening(self) -> list[Json]:
        earlier = ({"role": said["role"], "content": said["content"]} for said in self.history)
        return [*earlier, {"role": "user", "content": self.user}]

    @property
    def as_text(self) -> str:
        """For a `call_llm`, which takes one message."""
        lines = (f"{said['role']}: {said['content']}" for said in self.opening)
        return "\n\n".join(lines) if self.history else self.user

    @property
    def characters(self) -> int:
        said = [self.system, self.as_text]
        for reply, results in self.steps:
            said += [reply.text, *(call.arguments for call in reply.calls), *results]
        return sum(map(len, said))


def object_schema(**properties: Json) -> Json:
    """With every key required and no other allowed, as the providers' strict modes demand."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
