"""The built-in providers, through their official SDKs."""

from __future__ import annotations

import importlib
import os
import re
from functools import cached_property
from typing import Any, NamedTuple

from zicato.errors import InfrastructureError

ANTHROPIC_MAX_TOKENS = 4096  # the API has no default


class Reply(NamedTuple):
    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None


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

    def __call__(self, system: str, user: str, model: str) -> Reply:
        messages = [{"role": "user", "content": user}]
        if self.name == "anthropic":
            reply = self._client.messages.create(
                model=model or self.model,
                max_tokens=ANTHROPIC_MAX_TOKENS,
                messages=messages,
                **({"system": system} if system else {}),
            )
            text = "".join(block.text for block in reply.content if block.type == "text")
            cached = ("cache_creation_input_tokens", "cache_read_input_tokens")
            extra = sum(getattr(reply.usage, name, None) or 0 for name in cached)
            return Reply(text, reply.usage.input_tokens + extra, reply.usage.output_tokens)
        if system:
            messages.insert(0, {"role": "system", "content": system})
        reply = self._client.chat.completions.create(model=model or self.model, messages=messages)
        if not getattr(reply, "choices", None):  # gateways report a provider's error with a 200
            raise InfrastructureError(
                f"the server sent no answer: {getattr(reply, 'error', reply)}"
            )
        text = reply.choices[0].message.content or ""
        if reply.usage is None:
            return Reply(text)
        return Reply(text, reply.usage.prompt_tokens, reply.usage.completion_tokens)
