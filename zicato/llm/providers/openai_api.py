"""Calls OpenAI's Chat Completions API, and the many servers that are compatible with it."""

from __future__ import annotations

import json
import os
from typing import Any

from zicato.llm.chat import Chat, Json, Reply, ToolCall
from zicato.llm.outages import reply_error
from zicato.llm.providers.api import Api, as_json, reply_warning, token_count
from zicato.llm.usage import ModelCall, model_names

_FAILED_FINISH_REASONS = ("error", "abort", "insufficient_system_resource")
"""How OpenRouter, vLLM and DeepSeek say that they could not finish a reply."""


class OpenAIApi(Api):
    """Serves `openai:MODEL` and `openai:MODEL@URL`."""

    endpoint = "chat.completions"

    def create_client(self, options: Json) -> Any:
        has_own_url = self.spec.url or os.environ.get("OPENAI_BASE_URL")
        if has_own_url and not os.environ.get("OPENAI_API_KEY"):
            options.setdefault("api_key", "none")  # A local server needs no key, but the SDK does.
        return self.sdk.OpenAI(**options)

    def chat(self, chat: Chat, model: str) -> Reply:
        """Make a request, and repeat it without reasoning if the model refuses that with tools."""
        # OpenAI's reasoning models take only the newer name, which many other servers ignore.
        is_third_party = self.spec.third_party_host(os.environ)
        limit_key = "max_tokens" if is_third_party else "max_completion_tokens"
        extra: Json = {limit_key: self.spec.max_tokens} if self.spec.max_tokens else {}
        try:
            return self._request(chat, model, extra)
        except self.sdk.BadRequestError as error:
            if not (chat.tools and "reasoning_effort" in str(error)):
                raise
        reply = self._request(chat, model, extra | {"reasoning_effort": "none"})
        warning = f"{model} cannot both reason and call tools on this API, so it did not reason."
        return reply._replace(warning=reply.warning or warning)

    def _request(self, chat: Chat, model: str, extra: Json) -> Reply:
        """Make one request. `extra` goes in `extra_body`, which older SDK releases take too."""
        options: Json = {"extra_body": extra}
        if chat.tools:
            options["tools"] = [{"type": "function", "function": t._asdict()} for t in chat.tools]
        if chat.schema:
            schema = {"name": "reply", "schema": chat.schema, "strict": True}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        messages = _messages(chat)
        response = self.client.chat.completions.create(model=model, messages=messages, **options)
        if not getattr(response, "choices", None):  # Gateways send errors with the status 200.
            raise reply_error(getattr(response, "error", response))
        return _read_response(response, model)


def _messages(chat: Chat) -> list[Any]:
    """Return the conversation so far, including tool calls and their results."""
    messages: list[Any] = [{"role": "system", "content": chat.system}] if chat.system else []
    messages += chat.first_messages
    for reply, results in chat.steps:
        messages.append(reply.message)
        messages += [
            {"role": "tool", "tool_call_id": call.id, "content": result}
            for call, result in zip(reply.calls, results, strict=True)
        ]
    return messages


def _read_response(response: Any, model: str) -> Reply:
    """Convert the SDK's response, or raise if the server could not finish it."""
    choice = response.choices[0]
    if choice.finish_reason in _FAILED_FINISH_REASONS:
        raise reply_error(getattr(choice, "error", None) or f"finish_reason {choice.finish_reason}")
    message = choice.message
    refusal = getattr(message, "refusal", None)
    calls = [
        ToolCall(call.id, call.function.name, _arguments_as_json(call.function.arguments))
        for call in message.tool_calls or ()
    ]
    cut_off = choice.finish_reason == "length"
    refused = bool(refusal) or choice.finish_reason == "content_filter"
    return Reply(
        text=_content_as_text(message.content or refusal),
        usage=_read_usage(response),
        calls=calls,
        message=as_json(message) if calls else None,
        cut_off=cut_off,
        warning=reply_warning(model, cut_off=cut_off, refused=refused),
    )


def _read_usage(response: Any) -> ModelCall:
    """Return the call's tokens. Gemini counts its thinking only in the total."""
    usage = response.usage
    names = model_names(response.model)
    if usage is None or None in (usage.prompt_tokens, usage.completion_tokens):
        return ModelCall(tokens_are="missing", names=names)
    return ModelCall(
        input=usage.prompt_tokens,
        output=max(usage.completion_tokens, (usage.total_tokens or 0) - usage.prompt_tokens),
        cache_read=token_count(usage, "prompt_tokens_details", "cached_tokens"),
        cache_write=token_count(usage, "prompt_tokens_details", "cache_write_tokens"),
        reasoning=token_count(usage, "completion_tokens_details", "reasoning_tokens"),
        names=names,
    )


def _content_as_text(content: Any) -> str:
    """Return the text of a message, which some servers send as a list of parts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content if part.get("type") == "text")
    return str(content or "")


def _arguments_as_json(arguments: Any) -> str:
    """Return a tool call's arguments as JSON text, which some servers send already parsed."""
    return arguments if isinstance(arguments, str) else json.dumps(arguments or {})
