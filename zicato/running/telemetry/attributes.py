"""Read a model call from a span's attributes, under the names that libraries give them.

In each list, the GenAI conventions come first, then older and libraries' own names, and
OpenInference last.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from zicato.llm.usage import ModelCall, model_names

_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
)
_CACHE_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_CACHE_WRITE = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_CACHE_WRITE_1H = ("anthropic.usage.cache_creation.ephemeral_1h_input_tokens",)
_REASONING = (
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.details.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
)
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_PROVIDER = ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system")
_TOO_MANY_TOKENS = 2**53
"""A count from here on, such as infinity, is nonsense and cannot be held exactly in a float."""


def read_call(attributes: Mapping[str, Any]) -> ModelCall:
    """Return the one call that a span's attributes describe."""

    def tokens(names: tuple[str, ...]) -> int:
        for value in map(attributes.get, names):
            if isinstance(value, int | float) and 0 < value < _TOO_MANY_TOKENS:
                return int(value)
        return 0

    host = attributes.get("server.address")
    call = ModelCall(
        input=tokens(_INPUT),
        output=tokens(_OUTPUT),
        cache_read=tokens(_CACHE_READ),
        cache_write=tokens(_CACHE_WRITE),
        cache_write_1h=tokens(_CACHE_WRITE_1H),
        reasoning=tokens(_REASONING),
        names=model_names(*map(attributes.get, _MODEL)),
        provider=str(next(filter(None, map(attributes.get, _PROVIDER)), "")),
        url=f"https://{host}/" if host else "",
    )
    return call if call.has_tokens else call._replace(tokens_are="missing")
