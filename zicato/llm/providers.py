"""The built-in providers, through their official SDKs."""

from __future__ import annotations

import importlib
import json
import os
import re
from functools import cached_property
from typing import Any

from zicato.errors import InfrastructureError
from zicato.llm.chat import Chat, Json, Reply, ToolCall

ANTHROPIC_MAX_TOKENS = 4096  # the API has no default
ANTHROPIC_MAX_PROPOSAL_TOKENS = 8192  # the most that the SDK allows every model without streaming


def provider_of(spec: str) -> str | None:
    name = spec.partition(":")[0]
    return name if name in ("openai", "anthropic") else None


class Provider:
    """`openai:MODEL[@URL]` or `anthropic:MODEL[@URL]`."""

    def __init__(self, spec: str) -> None:
        self.name, _, rest = spec.partition(":")
        self.model, *url = re.split(r"@(?=https?://)", rest, maxsplit=1)
        self._url = url[0] if url else None
        self._sdk = importlib.import_module(self.name)
        # The SDKs load these on first use. Here, that is paid once and not in every run.
        resource = "chat" if self.name == "openai" else "messages"
        importlib.import_module(f"{self.name}.resources.{resource}")

    @cached_property
    def _client(self) -> Any:
        """Made on first use, so after the fork: connections are never shared between runs."""
        # Retries are ours, so that waits are not charged to the entry.
        options: dict[str, Any] = {"max_retries": 0, "base_url": self._url}
        if self.name == "anthropic":
            return self._sdk.Anthropic(**options)
        if (self._url or os.environ.get("OPENAI_BASE_URL")) and not os.environ.get(
            "OPENAI_API_KEY"
        ):
            options["api_key"] = "none"  # local servers need no key, but the SDK needs one
        return self._sdk.OpenAI(**options)

    def chat(self, chat: Chat, model: str = "") -> Reply:
        ask = _ask_anthropic if self.name == "anthropic" else _ask_openai
        return ask(self._client, model or self.model, chat)


def _ask_anthropic(client: Any, model: str, chat: Chat) -> Reply:
    messages: list[Any] = chat.opening
    for said, results in chat.steps:
        answers = [
            {"type": "tool_result", "tool_use_id": call.id, "content": result}
            for call, result in zip(said.calls, results, strict=True)
        ]
        messages += [said.message, {"role": "user", "content": answers}]
    long = chat.tools or chat.schema
    options: Json = {"max_tokens": ANTHROPIC_MAX_PROPOSAL_TOKENS if long else ANTHROPIC_MAX_TOKENS}
    if chat.system:
        options["system"] = chat.system
    if chat.tools:
        options["tools"] = [
            {"name": t.name, "description": t.description, "input_schema": t.parameters}
            for t in chat.tools
        ]
    if chat.schema:  # through extra_body, which older releases of the SDK take too
        output = {"format": {"type": "json_schema", "schema": _without_limits(chat.schema)}}
        options["extra_body"] = {"output_config": output}
    reply = client.messages.create(model=model, messages=messages, **options)
    cached = ("cache_creation_input_tokens", "cache_read_input_tokens")
    extra = sum(getattr(reply.usage, name, None) or 0 for name in cached)
    uses = [block for block in reply.content if block.type == "tool_use"]
    return Reply(
        "".join(block.text for block in reply.content if block.type == "text"),
        reply.usage.input_tokens + extra,
        reply.usage.output_tokens,
        [ToolCall(use.id, use.name, json.dumps(use.input, ensure_ascii=False)) for use in uses],
        {"role": "assistant", "content": [_plain(b) for b in reply.content]} if uses else None,
        reply.stop_reason == "max_tokens",
    )


def _ask_openai(client: Any, model: str, chat: Chat) -> Reply:
    messages: list[Any] = [{"role": "system", "content": chat.system}] if chat.system else []
    messages += chat.opening
    for said, results in chat.steps:
        messages.append(said.message)
        messages += [
            {"role": "tool", "tool_call_id": call.id, "content": result}
            for call, result in zip(said.calls, results, strict=True)
        ]
    options: Json = {}
    if chat.tools:
        options["tools"] = [{"type": "function", "function": t._asdict()} for t in chat.tools]
    if chat.schema:
        schema = {"name": "reply", "schema": chat.schema, "strict": True}
        options["response_format"] = {"type": "json_schema", "json_schema": schema}
    reply = client.chat.completions.create(model=model, messages=messages, **options)
    if not getattr(reply, "choices", None):  # gateways report a provider's error with a 200
        raise InfrastructureError(f"the server sent no answer: {getattr(reply, 'error', reply)}")
    message = reply.choices[0].message
    calls = [
        ToolCall(call.id, call.function.name, _arguments(call.function.arguments))
        for call in message.tool_calls or ()
    ]
    return Reply(
        _content(message.content),
        reply.usage and reply.usage.prompt_tokens,
        reply.usage and reply.usage.completion_tokens,
        calls,
        _plain(message) if calls else None,
        reply.choices[0].finish_reason == "length",
    )


def _content(content: Any) -> str:
    """Some compatible servers send a list of parts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content if part.get("type") == "text")
    return str(content or "")


def _arguments(arguments: Any) -> str:
    """Some send an object, and not its JSON."""
    return arguments if isinstance(arguments, str) else json.dumps(arguments or {})


def _without_limits(schema: Any) -> Any:
    """Anthropic's structured output takes no `maxItems`."""
    if not isinstance(schema, dict):
        return schema
    return {key: _without_limits(value) for key, value in schema.items() if key != "maxItems"}


def _plain(part: Any) -> Any:
    return part.to_dict(mode="json", exclude_none=True, warnings=False)
