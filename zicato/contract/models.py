"""How a built-in provider is named: `openai:MODEL[@URL] [max_tokens=N] [api_key_env=NAME]`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from zicato.errors import suggest

_OWN_DOMAINS = {"openai": (".openai.com", ".azure.com"), "anthropic": (".anthropic.com",)}
_OPTIONS = {
    "max_tokens": (r"[1-9]\d{0,8}", "a whole number, such as 16000"),
    "api_key_env": (r"[A-Z_][A-Z0-9_]{0,63}", "the name of a variable in capitals, never the key"),
}


class ProviderSpec(NamedTuple):
    provider: str
    model: str
    url: str | None = None
    max_tokens: int | None = None
    api_key_env: str | None = None

    @property
    def usual_variable(self) -> str:
        return f"{self.provider.upper()}_API_KEY"

    def host(self, environment: Mapping[str, str]) -> str | None:
        """Return the server's host, or None if it is the provider's own."""
        from urllib.parse import urlsplit  # every harness process imports this module

        url = self.url or environment.get(f"{self.provider.upper()}_BASE_URL")
        host = urlsplit(url).hostname if url else None
        return None if host is None or host.endswith(_OWN_DOMAINS[self.provider]) else host


def provider_of(spec: str) -> str | None:
    name = spec.partition(":")[0]
    return name if name in _OWN_DOMAINS else None


def parse_provider(spec: str) -> ProviderSpec:
    """Raises `ValueError`, whose message never repeats a value, since that may be a key."""
    first, *words = spec.split()
    provider, _, rest = first.partition(":")
    model, *url = re.split(r"@(?=https?://)", rest, maxsplit=1)
    if not model:
        raise ValueError(f'name the model, as in "{provider}:MODEL".')
    options = {key.lower(): value for key, _, value in (word.partition("=") for word in words)}
    for key, value in options.items():
        if key not in _OPTIONS:
            raise ValueError(f"an option after the model is unknown. {suggest(key, _OPTIONS)}")
        if not re.fullmatch(_OPTIONS[key][0], value):
            raise ValueError(f'write "{key}=" and then {_OPTIONS[key][1]}, with no space between.')
    limit = int(options["max_tokens"]) if "max_tokens" in options else None
    return ProviderSpec(provider, model, url[0] if url else None, limit, options.get("api_key_env"))


def key_warning(spec: str, environment: Mapping[str, str]) -> str:
    """Return a warning if a provider's usual key would be sent to somebody else's server."""
    if not provider_of(spec):
        return ""
    found = parse_provider(spec)
    host = found.host(environment) if found.url else None
    if (
        not host
        or _is_local(host)
        or found.api_key_env
        or not environment.get(found.usual_variable)
    ):
        return ""
    return (
        f"{found.usual_variable} will be sent to {host}. If that server has a key of its own, "
        'name its variable after the URL, as in " api_key_env=MY_KEY".'
    )


def _is_local(host: str) -> bool:
    return re.fullmatch(r"localhost|::1|127(\.\d+){3}", host) is not None
