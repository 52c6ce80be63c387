"""Calls the built-in model providers through their official SDKs.

To add a provider, implement `Api` in a new module of this package, and add a row for it to
`PROVIDERS` in `zicato/contract/models.py`.
"""

from __future__ import annotations

import os

from zicato._util import importing
from zicato.contract.models import PROVIDERS, parse_provider
from zicato.llm.chat import Chat, Reply
from zicato.llm.providers.api import Api
from zicato.llm.usage import model_names


class Provider:
    """Sends chats to the model that a spec such as `openai:MODEL` names."""

    def __init__(self, spec: str) -> None:
        self._spec = parse_provider(spec)
        self._api: Api = importing.load(PROVIDERS[self._spec.provider].api)(self._spec)

    def chat(self, chat: Chat, model: str = "") -> Reply:
        """Make one request, with no retry on an outage. `model` replaces the one in the spec."""
        model = model or self._spec.model
        reply = self._api.chat(chat, model)
        usage = reply.usage._replace(
            names=model_names(*reply.usage.names, model),
            provider=self._spec.provider,
            url=self._spec.custom_url(os.environ) or "",
        )
        return reply._replace(usage=usage)
