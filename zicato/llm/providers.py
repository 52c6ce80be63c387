"""The built-in providers, through their official SDKs."""

from __future__ import annotations

import importlib
import json
import os
from functools import cached_property
from typing import Any

from zicato.contract.models import parse_provider
from zicato.errors import InfrastructureError
from zicato.llm.chat import Chat, Json, Reply, ToolCall
from zicato.llm.outages import reply_error

ANTHROPIC_MAX_TOKENS = 4096  # the API has no default
ANTHROPIC_MAX_PROPOSAL_TOKENS = 8192  # the most that the SDK allows every model without streaming
LONGEST_REPLY_SECONDS = 3600.0

_BROKE_OFF = ("error", "abort", "insufficient_system_resource")
"""Finish reasons by which OpenRouter, vLLM and DeepSeek say that they could not finish."""
_CUT_OFF = (
    "a reply of {} was cut off at its output limit, which thinking counts towards. "
    'To raise the limit, add " max_tokens=N" after the model\'s name or URL.'
)
_REFUSED = "{} refused to answer, or a content filter stopped its reply."


class Provider:
    def __init__(self, spec: str) -> None:
        self._spec = parse_provider(spec)
        self._sdk = importlib.import_module(name := self._spec.provider)
        # The SDKs load these on first use. Here, that is paid once and not in every run.
        importlib.import_module(f"{name}.resources.{'chat' if name == 'openai' else 'messages'}")

    @cached_property
    def _client(self) -> Any:
        """Made on first use, so after the fork: connections are never shared between runs."""
        spec = self._spec
        # Retries are ours, so that waits are not charged to the entry.
        options: dict[str, Any] = {"max_retries": 0, "base_url": spec.url}
        if spec.api_key_env:
            if not os.environ.get(spec.api_key_env):
                raise InfrastructureError(f"{spec.api_key_env} is not set", retry=False)
            options["api_key"] = os.environ[spec.api_key_env]
        if spec.provider == "anthropic":
            # Without a timeout of ours, the SDK refuses a high limit unless the reply is streamed.
            timeout = {"timeout": LONGEST_REPLY_SECONDS} if spec.max_tokens else {}
            return self._sdk.Anthropic(**options, **timeout)
        if (spec.url or os.environ.get("OPENAI_BASE_URL")) and not os.environ.get("OPENAI_API_KEY"):
            options.setdefault("api_key", "none")  # local servers need no key, but the SDK does
        return self._sdk.OpenAI(**options)

    def chat(self, chat: Chat, model: str = "") -> Reply:
        spec, model = self._spec, model or self._spec.model
        if spec.provider == "anthropic":
            return _ask_anthropic(self._client, model, chat, spec.max_tokens)
        # OpenAI's reasoning models take only the newer name, which many other servers ignore.
        name = "max_tokens" if spec.host(os.environ) else "max_completion_tokens"
        options: Json = {name: spec.max_tokens} if spec.max_tokens else {}
        try:
            return _ask_openai(self._client, model, chat, options)
        except self._sdk.BadRequestError as error:
            if not (chat.tools and "reasoning_effort" in str(error)):
                raise
        reply = _ask_openai(self._client, model, chat, options | {"reasoning_effort": "none"})
        warning = f"{model} cannot both reason and call tools on this API, so it did not reason."
        return reply._replace(warning=reply.warning or warning)


def _ask_anthropic(client: Any, model: str, chat: Chat, limit: int | None) -> Reply:
    messages: list[Any] = chat.opening
    for said, results in chat.steps:
        answers = [
            {"type": "tool_result", "tool_use_id": call.id, "content": result}
            for call, result in zip(said.calls, results, strict=True)
        ]
        messages += [said.message, {"role": "user", "content": answers}]
    usual = ANTHROPIC_MAX_PROPOSAL_TOKENS if chat.tools or chat.schema else ANTHROPIC_MAX_TOKENS
    options: Json = {"max_tokens": limit or usual}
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
    if getattr(reply, "content", None) is None:  # gateways report a provider's error with a 200
        raise reply_error(getattr(reply, "error", reply))
    cut_off = reply.stop_reason in ("max_tokens", "model_context_window_exceeded")
    cached = ("cache_creation_input_tokens", "cache_read_input_tokens")
    extra = sum(getattr(reply.usage, name, None) or 0 for name in cached)
    uses = [block for block in reply.content if block.type == "tool_use"]
    return Reply(
        "".join(block.text for block in reply.content if block.type == "text"),
        reply.usage.input_tokens + extra,
        reply.usage.output_tokens,
        [ToolCall(use.id, use.name, json.dumps(use.input, ensure_ascii=False)) for use in uses],
        {"role": "assistant", "content": [_plain(b) for b in reply.content]} if uses else None,
        cut_off,
        _warning(model, cut_off, reply.stop_reason == "refusal"),
    )


def _ask_openai(client: Any, model: str, chat: Chat, extra: Json) -> Reply:
    messages: list[Any] = [{"role": "system", "content": chat.system}] if chat.system else []
    messages += chat.opening
    for said, results in chat.steps:
        messages.append(said.message)
        messages += [
            {"role": "tool", "tool_call_id": call.id, "content": result}
            for call, result in zip(said.calls, results, strict=True)
        ]
    options: Json = {"extra_body": extra}  # which older releases of the SDK take too
    if chat.tools:
        options["tools"] = [{"type": "function", "function": t._asdict()} for t in chat.tools]
    if chat.schema:
        schema = {"name": "reply", "schema": chat.schema, "strict": True}
        options["response_format"] = {"type": "json_schema", "json_schema": schema}
    reply = client.chat.completions.create(model=model, messages=messages, **options)
    if not getattr(reply, "choices", None):  # gateways report a provider's error with a 200
        raise reply_error(getattr(reply, "error", reply))
    choice, usage = reply.choices[0], reply.usage
    if choice.finish_reason in _BROKE_OFF:
        raise reply_error(getattr(choice, "error", None) or f"finish_reason {choice.finish_reason}")
    message = choice.message
    refusal = getattr(message, "refusal", None)
    calls = [
        ToolCall(call.id, call.function.name, _arguments(call.function.arguments))
        for call in message.tool_calls or ()
    ]
    cut_off = choice.finish_reason == "length"
    return Reply(
        _content(message.content or refusal),
        usage and usage.prompt_tokens,
        usage and _output_tokens(usage),
        calls,
        _plain(message) if calls else None,
        cut_off,
        _warning(model, cut_off, bool(refusal) or choice.finish_reason == "content_filter"),
    )


def _output_tokens(usage: Any) -> Any:
    """Gemini's compatible endpoint counts thinking only in the total."""
    if None in (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens):
        return usage.completion_tokens
    return max(usage.completion_tokens, usage.total_tokens - usage.prompt_tokens)


def _warning(model: str, cut_off: bool, refused: bool) -> str:
    return (_CUT_OFF if cut_off else _REFUSED if refused else "").format(model)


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
