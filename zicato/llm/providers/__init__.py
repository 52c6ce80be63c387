"""Calls the built-in model providers through their official SDKs.

To add a provider, implement `Api` in a new module of this package, and add a row for it to
`PROVIDERS` in `zicato/contract/models.py`.
"""

from __future__ import annotations

from zicato._util import importing
from zicato.contract.models import PROVIDERS, parse_provider
from zicato.llm.chat import Chat, Reply
from zicato.llm.providers.api import Api


class Provider:
    """Sends chats to the model that a spec such as `openai:MODEL` names."""

    def __init__(self, spec: str) -> None:
        self._spec = parse_provider(spec)
        self._api: Api = importing.load(PROVIDERS[self._spec.provider].api)(self._spec)

    def chat(self, chat: Chat, model: str = "") -> Reply:
        """Make one request, with no retry on an outage. `model` replaces the one in the spec."""
        return self._api.chat(chat, model or self._spec.model)
