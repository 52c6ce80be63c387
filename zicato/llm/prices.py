"""Prices a model call, by the user's own prices or by the list prices of `genai-prices`.

That library takes over half a second to import, so it is imported only when a list price is needed.
Only the data that it was installed with is used, and nothing is downloaded.
"""

from __future__ import annotations

import functools
import json
import os
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any

from zicato._util.text import one_line
from zicato.contract.models import parse_provider, provider_of
from zicato.contract.prices import Price
from zicato.llm.usage import ModelCall

_LIBRARY = "genai-prices"
_FIRST_RELEASE = date(2025, 1, 1)
"""The library is younger than this. Some installers give every file a date in 1970 or 1980."""
_MILLION = 1_000_000


class PriceList:
    """Prices calls. The user's prices, from `[tool.zicato.prices]`, win over list prices."""

    def __init__(self, own: Mapping[str, Price]) -> None:
        self._own = {name.casefold(): price for name, price in own.items()}

    def usd(self, call: ModelCall) -> float | None:
        """Return what a call cost, or None if that is unknown."""
        if call.usd is not None:
            return call.usd
        if call.tokens_are == "missing":
            return None
        if (cached := call.cache_read + call.cache_write) > call.input:
            call = call._replace(input=call.input + cached)  # its source leaves them out of input
        call = call._replace(names=_with_bare_names(call.names))
        for name in call.names:
            if price := self._own.get(name.casefold()):
                return _at_own_price(call, price)
        # An estimate sees neither reasoning nor what a function adds, so it can be far too low.
        return _at_list_price(call) if call.tokens_are == "reported" else None


def why_unpriced(call: ModelCall) -> str:
    """Return a sentence that says why a call has no price, and one that says how to give it one."""
    name = json.dumps(one_line(call.names[-1], 100), ensure_ascii=False) if call.names else ""
    if call.tokens_are == "missing":
        return (
            f"a call of {name or 'a model'} reported no tokens. If it is a stream, ask the server "
            "to include usage, or report the call with ctx.usage()."
        )
    if not name:
        return 'a call named no model. Name it, as in ctx.usage(..., model="gpt-5-nano").'
    row = f"add {name} = {{ input = 0.25, output = 2.0 }} to [tool.zicato.prices]"
    remedy = f"{row}, with your own dollars per million tokens."
    if call.tokens_are == "estimated":
        return f"the tokens of {name} are only estimated. To price the estimate, {remedy}"
    return f"the model {name} has no known price. To give it one, {remedy}"


def call_to(spec: str | None, input_tokens: int, output_tokens: int) -> ModelCall | None:
    """Return a call of this size to a built-in provider, or None if `spec` names none."""
    if not spec or not provider_of(spec):
        return None
    parsed = parse_provider(spec)
    url = parsed.custom_url(os.environ) or ""
    return ModelCall(
        input_tokens, output_tokens, names=[parsed.model], provider=parsed.provider, url=url
    )


@functools.cache
def price_source() -> str:
    """Return the release that list prices come from, and the day on which it was installed.

    The library's data carries no date. It cannot be newer than its installation.
    """
    from importlib import metadata

    package = metadata.distribution(_LIBRARY)
    release = f"{_LIBRARY} {package.version}"
    for file in package.files or ():
        if file.name == "RECORD":  # installers write this file themselves
            day = date.fromtimestamp(os.path.getmtime(str(file.locate())))
            return f"{release}, installed on {day}" if day > _FIRST_RELEASE else release
    return release


def _with_bare_names(names: Sequence[str]) -> list[str]:
    """Return the names, and after them the model of each that is written as `openai:MODEL`."""
    bare = (name.partition(":")[2] for name in names if provider_of(name))
    return [*names, *filter(None, bare)]


def _at_own_price(call: ModelCall, price: Price) -> float:
    """Return the cost of a call. Cached tokens without a price of their own cost as input does."""
    read = price.input if price.cached_input is None else price.cached_input
    write = price.input if price.cache_write is None else price.cache_write
    long_write = write if price.cache_write_1h is None else price.cache_write_1h
    return (
        (call.input - call.cache_read - call.cache_write) * price.input
        + call.cache_read * read
        + call.cache_write * write
        + min(call.cache_write_1h, call.cache_write) * (long_write - write)
        + call.output * price.output
    ) / _MILLION


def _at_list_price(call: ModelCall) -> float | None:
    """Return the cost of a call by the library's prices of today, or None if it has none."""
    lookup = call.names and _find_listing(tuple(call.names), call.provider, call.url)
    if not lookup:
        return None
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=call.input,
        output_tokens=call.output,
        cache_read_tokens=call.cache_read,
        cache_write_tokens=call.cache_write,
        cache_write_1h_tokens=min(call.cache_write_1h, call.cache_write),
        output_reasoning_tokens=min(call.reasoning, call.output),
    )
    now = datetime.fromtimestamp(time.clock_gettime(time.CLOCK_REALTIME), UTC)  # never frozen
    try:
        price = genai_prices.calc_price(usage, **lookup, genai_request_timestamp=now)
    except ValueError:  # the model's price needs a count that zicato does not have
        return None
    return float(price.total_price)


@functools.lru_cache(256)
def _find_listing(names: tuple[str, ...], provider: str, url: str) -> dict[str, Any] | None:
    """Return the arguments with which the library finds a price for the model, if there are any.

    The server's own price is best, then the provider's, and then that of the model's maker.
    """
    import genai_prices

    # For "litellm", the library goes by the name alone, and understands "openai/gpt-5" too.
    places = [("provider_api_url", url), ("provider_id", provider), ("provider_id", "litellm")]
    for key, place in places:
        for name in names if place else ():
            lookup: dict[str, Any] = {"model_ref": name, key: place}
            try:
                listed = genai_prices.calc_price(genai_prices.Usage(), **lookup).model_price
            except LookupError:
                continue
            # The library also lists models with no prices, and would say that they cost nothing.
            if listed.input_mtok is not None or name.endswith(":free"):
                return lookup
    return None
