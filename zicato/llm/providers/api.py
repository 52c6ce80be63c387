"""Defines what the module of each provider implements, and the helpers that they share."""

from __future__ import annotations

import contextlib
import importlib
import operator
import os
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar

from zicato.contract.models import ProviderSpec
from zicato.errors import InfrastructureError
from zicato.llm.chat import Chat, Json, Reply


class Api(ABC):
    """Translates between zicato's chats and one provider's SDK.

    It is constructed in a fork server, and used in the processes that are forked from it.
    """

    endpoint: ClassVar[str]
    """The attribute of the SDK's client that makes requests, such as `chat.completions`."""

    def __init__(self, spec: ProviderSpec) -> None:
        self.spec = spec
        self.sdk = importlib.import_module(spec.provider)
        # An SDK imports much of itself for its first client, which would cost each run 0.2 s.
        # If this fails, so will a run's own client, and the run reports that.
        with contextlib.suppress(Exception), self.create_client({"api_key": "none"}) as client:
            operator.attrgetter(self.endpoint)(client)

    @abstractmethod
    def create_client(self, options: Json) -> Any:
        """Return the SDK's client. `options` has `max_retries`, `base_url` and maybe `api_key`."""

    @abstractmethod
    def chat(self, chat: Chat, model: str) -> Reply:
        """Make one request. Let the SDK's errors through: `outages.py` classifies them."""

    @cached_property
    def client(self) -> Any:
        """Return the client. It is made after the fork, so runs never share a connection."""
        # zicato retries by itself, so that the waits do not count against the entry's budget.
        options: Json = {"max_retries": 0, "base_url": self.spec.url}
        if variable := self.spec.api_key_env:
            if not os.environ.get(variable):
                raise InfrastructureError(f"{variable} is not set", retry=False)
            options["api_key"] = os.environ[variable]
        return self.create_client(options)


def reply_warning(model: str, *, cut_off: bool, refused: bool) -> str:
    """Return what the user should be told about an incomplete reply, or the empty string."""
    if cut_off:
        return (
            f"a reply of {model} was cut off at its output limit, which thinking counts towards. "
            'To raise the limit, add " max_tokens=N" after the model\'s name or URL.'
        )
    return f"{model} refused to answer, or a content filter stopped its reply." if refused else ""


def token_count(usage: Any, *path: str) -> int:
    """Return a count from a response's usage, or 0 if the server or the SDK has none."""
    for name in path:
        # An older SDK keeps the fields that it does not know as plain data.
        usage = usage.get(name) if isinstance(usage, dict) else getattr(usage, name, None)
    return max(int(usage), 0) if isinstance(usage, int | float) else 0


def as_json(sdk_object: Any) -> Any:
    """Return a part of an SDK's response as plain data that can be sent back in a request."""
    return sdk_object.to_dict(mode="json", exclude_none=True, warnings=False)
