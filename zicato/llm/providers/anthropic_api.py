"""Calls Anthropic's Messages API."""

from __future__ import annotations

import json
from typing import Any

from zicato.llm.chat import Chat, Json, Reply, ToolCall
from zicato.llm.outages import reply_error
from zicato.llm.providers.api import Api, as_json, reply_warning, token_count
from zicato.llm.usage import ModelCall, model_names

DEFAULT_MAX_TOKENS = 4096
"""The output limit if the spec gives none. The API requires one."""
DEFAULT_MAX_PROPOSAL_TOKENS = 8192
"""The limit with tools or a schema: the most that the SDK allows every model without streaming."""
LONGEST_REPLY_SECONDS = 3600.0
"""Without an explicit timeout, the SDK refuses a high output limit unless the reply is streamed."""


class AnthropicApi(Api):
    """Serves `anthropic:MODEL`."""

    endpoint = "messages"

    def create_client(self, options: Json) -> Any:
        if self.spec.max_tokens:
            options["timeout"] = LONGEST_REPLY_SECONDS
        return self.sdk.Anthropic(**options)

    def chat(self, chat: Chat, model: str) -> Reply:
        options = self._options(chat)
        response = self.client.messages.create(model=model, messages=_messages(chat), **options)
        if getattr(response, "content", None) is None:  # Gateways send errors with the status 200.
            raise reply_error(getattr(response, "error", response))
        return _read_response(response, model)

    def _options(self, chat: Chat) -> Json:
        """Return the parameters of a request, apart from the model and the messages."""
        default = DEFAULT_MAX_PROPOSAL_TOKENS if chat.tools or chat.schema else DEFAULT_MAX_TOKENS
        options: Json = {"max_tokens": self.spec.max_tokens or default}
        if chat.system:
            options["system"] = chat.system
        if chat.tools:
            options["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters}
                for t in chat.tools
            ]
        if chat.schema:
            output = {"format": {"type": "json_schema", "schema": _without_max_items(chat.schema)}}
            # Older releases of the SDK have no `output_config`, but they do take `extra_body`.
            options["extra_body"] = {"output_config": output}
        return options


def _messages(chat: Chat) -> list[Any]:
    """Return the conversation so far, including tool calls and their results."""
    messages: list[Any] = chat.first_messages
    for reply, results in chat.steps:
        answers = [
            {"type": "tool_result", "tool_use_id": call.id, "content": result}
            for call, result in zip(reply.calls, results, strict=True)
        ]
        messages += [reply.message, {"role": "user", "content": answers}]
    return messages


def _read_response(response: Any, model: str) -> Reply:
    """Convert the SDK's response."""
    cut_off = response.stop_reason in ("max_tokens", "model_context_window_exceeded")
    blocks = response.content
    calls = [
        ToolCall(block.id, block.name, json.dumps(block.input, ensure_ascii=False))
        for block in blocks
        if block.type == "tool_use"
    ]
    return Reply(
        text="".join(block.text for block in blocks if block.type == "text"),
        usage=_read_usage(response),
        calls=calls,
        message={"role": "assistant", "content": list(map(as_json, blocks))} if calls else None,
        cut_off=cut_off,
        warning=reply_warning(model, cut_off=cut_off, refused=response.stop_reason == "refusal"),
    )


def _read_usage(response: Any) -> ModelCall:
    """Return the call's tokens. The API leaves cached tokens out of its own count of input."""
    usage = response.usage
    read = token_count(usage, "cache_read_input_tokens")
    written = token_count(usage, "cache_creation_input_tokens")
    return ModelCall(
        input=usage.input_tokens + read + written,
        output=usage.output_tokens,
        cache_read=read,
        cache_write=written,
        cache_write_1h=token_count(usage, "cache_creation", "ephemeral_1h_input_tokens"),
        names=model_names(response.model),
    )


def _without_max_items(schema: Any) -> Any:
    """Return `schema` without `maxItems`, which Anthropic's structured output does not accept."""
    if not isinstance(schema, dict):
        return schema
    return {key: _without_max_items(value) for key, value in schema.items() if key != "maxItems"}
