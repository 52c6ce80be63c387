"""Lists the built-in model providers, and parses the specs that name their models.

A spec is `PROVIDER:MODEL[@URL] [max_tokens=N] [api_key_env=NAME]`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from zicato.errors import suggest


class ProviderInfo(NamedTuple):
    """Describes a provider, so that settings can be checked without importing its SDK."""

    api: str
    """The subclass of `zicato.llm.providers.api.Api` that calls it."""
    domains: tuple[str, ...]
    """The endings of the provider's own host names. Any other host is a third party."""


PROVIDERS = {
    "openai": ProviderInfo(
        api="zicato.llm.providers.openai_api:OpenAIApi", domains=(".openai.com", ".azure.com")
    ),
    "anthropic": ProviderInfo(
        api="zicato.llm.providers.anthropic_api:AnthropicApi", domains=(".anthropic.com",)
    ),
}
"""The built-in providers. To add one, write its `Api` and add a row here.

The name is the prefix of a spec, the SDK's module, and the extra in `pyproject.toml` that installs
the SDK. In capitals, it starts the names of the variables `NAME_API_KEY` and `NAME_BASE_URL`.
"""

_OPTIONS = {
    "max_tokens": (r"[1-9]\d{0,8}", "a whole number, such as 16000"),
    "api_key_env": (r"[A-Z_][A-Z0-9_]{0,63}", "the name of a variable in capitals, never the key"),
}
"""For each option of a spec, the pattern of a valid value and the words that describe it."""


class ProviderSpec(NamedTuple):
    """Holds the parts of a spec."""

    provider: str
    model: str
    url: str | None = None
    max_tokens: int | None = None
    api_key_env: str | None = None

    @property
    def default_key_variable(self) -> str:
        return f"{self.provider.upper()}_API_KEY"

    def custom_url(self, environment: Mapping[str, str]) -> str | None:
        """Return the server's address, or None if it is left to the SDK."""
        return self.url or environment.get(f"{self.provider.upper()}_BASE_URL")

    def third_party_host(self, environment: Mapping[str, str]) -> str | None:
        """Return the server's host, or None if it is the provider's own."""
        from urllib.parse import urlsplit  # Imported late: every harness process loads this module.

        url = self.custom_url(environment)
        host = urlsplit(url).hostname if url else None
        return None if host is None or host.endswith(PROVIDERS[self.provider].domains) else host


def provider_of(spec: str) -> str | None:
    """Return the built-in provider that `spec` names, or None if it names a callable."""
    name = spec.partition(":")[0]
    return name if name in PROVIDERS else None


def parse_provider(spec: str) -> ProviderSpec:
    """Parse a spec, or raise `ValueError`. The message repeats no value, since one may be a key."""
    first, *words = spec.split()
    provider, _, rest = first.partition(":")
    model, *url = re.split(r"@(?=https?://)", rest, maxsplit=1)
    if not model:
        raise ValueError(f'name the model, as in "{provider}:MODEL".')
    options = {key.lower(): value for key, _, value in (word.partition("=") for word in words)}
    for key, value in options.items():
        if key not in _OPTIONS:
            raise ValueError(f"an option after the model is unknown. {suggest(key, _OPTIONS)}")
        pattern, description = _OPTIONS[key]
        if not re.fullmatch(pattern, value):
            raise ValueError(f'write "{key}=" and then {description}, with no space between.')
    return ProviderSpec(
        provider=provider,
        model=model,
        url=url[0] if url else None,
        max_tokens=int(options["max_tokens"]) if "max_tokens" in options else None,
        api_key_env=options.get("api_key_env"),
    )


def key_warning(spec: str, environment: Mapping[str, str]) -> str:
    """Return a warning if the provider's own key would be sent to a third party, or else ""."""
    if not provider_of(spec):
        return ""
    parsed = parse_provider(spec)
    host = parsed.third_party_host(environment) if parsed.url else None
    sends_default_key = not parsed.api_key_env and environment.get(parsed.default_key_variable)
    if not host or _is_local(host) or not sends_default_key:
        return ""
    return (
        f"{parsed.default_key_variable} will be sent to {host}. If that server has a key of its "
        'own, name its variable after the URL, as in " api_key_env=MY_KEY".'
    )


def _is_local(host: str) -> bool:
    return re.fullmatch(r"localhost|::1|127(\.\d+){3}", host) is not None
