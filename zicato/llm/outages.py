"""Which errors are outages, and how long to wait for one to pass."""

from __future__ import annotations

import logging
import math
import random
import re
import time
import traceback
from collections.abc import Callable, Iterator

from zicato.errors import InfrastructureError, describe, is_disk_full

FIRST_DELAY = 0.25
LONGEST_DELAY = 15.0

_SDKS = ("openai", "anthropic")
_RETRIED_STATUSES = (408, 409, 429)  # with 5xx, what both SDKs retry themselves
_ACCOUNT_STATUSES = (401, 402, 403)
_ACCOUNT_WORDS = (
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit",
    "credit balance",
    "usage limits",
)
_NO_KEY_WORDS = ("api_key", "Missing credentials", "Could not resolve authentication method")
_GEMINI_MODULES = ("google.genai.errors", "google.genai._api_client")
_GEMINI_KEY_WORDS = ("No API key was provided", "API key not valid", "API_KEY_INVALID")
_LOST_CONNECTIONS = {"ClientConnectionError", "ConnectionError", "TransportError", "URLError"}


def as_outage(error: BaseException) -> InfrastructureError | None:
    """The outage behind `error`, however a framework wrapped it, or None for any other fault."""
    for cause in _causes(error):
        if isinstance(cause, InfrastructureError):
            return cause
        if is_disk_full(cause):
            return InfrastructureError(f"the disk is full: {describe(cause)}", retry=False)
        if outage := _as_gemini_outage(cause):
            return outage
        # By name, so that no SDK is imported to find out that it was not used.
        classes = {c.__name__ for c in type(cause).__mro__ if c.__module__.split(".")[0] in _SDKS}
        text = describe(cause)
        if "APIError" not in classes:
            if (classes and _has(text, _NO_KEY_WORDS)) or _NO_KEY_WORDS[-1] in text:
                return InfrastructureError(text, retry=False)
            continue
        status = getattr(cause, "status_code", 0)
        details = f"{text} {getattr(cause, 'body', '')}"  # the error's code is only in its body
        if status in _ACCOUNT_STATUSES or _has(details, _ACCOUNT_WORDS):
            return InfrastructureError(text, retry=False)
        # A stream that breaks after its 200 reports the error in its body.
        broke_off = status < 400 and _has(details, ("overloaded", "server_error", "api_error"))
        lost = "APIConnectionError" in classes
        if lost or broke_off or status in _RETRIED_STATUSES or status >= 500:
            return InfrastructureError(text, retry_after=_retry_after(cause))
    return None


def _as_gemini_outage(error: BaseException) -> InfrastructureError | None:
    """Google's SDK lets its HTTP library's errors through, so they are known by their frames."""
    modules = [
        *(c.__module__ for c in type(error).__mro__),
        *(frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)),
    ]
    if not any(module in _GEMINI_MODULES for module in modules):
        return None
    text, status = describe(error), getattr(error, "code", None)
    if status in _ACCOUNT_STATUSES or _has(text, _GEMINI_KEY_WORDS):
        return InfrastructureError(text, retry=False)
    if isinstance(status, int) and (status in _RETRIED_STATUSES or status >= 500):
        asked = re.search(r"'retryDelay': '(\d+(?:\.\d+)?)s'", str(getattr(error, "details", "")))
        return InfrastructureError(
            text, retry_after=float(asked[1]) if asked else _retry_after(error)
        )
    return InfrastructureError(text) if _is_lost_connection(error) else None


def as_http_outage(error: BaseException) -> InfrastructureError | None:
    """For an error known to come from a model call, through httpx, requests or urllib."""
    for cause in _causes(error):
        response = getattr(cause, "response", cause)
        status = getattr(response, "status_code", None) or getattr(response, "status", None)
        if isinstance(status, int):
            if status in _RETRIED_STATUSES or status >= 500:
                return InfrastructureError(describe(cause), retry_after=_retry_after(cause))
            return (
                InfrastructureError(describe(cause), retry=False)
                if status in _ACCOUNT_STATUSES
                else None
            )
        if _is_lost_connection(cause):
            return InfrastructureError(describe(cause))
    return None


def _is_lost_connection(error: BaseException) -> bool:
    return any(c.__name__ in _LOST_CONNECTIONS for c in type(error).__mro__)


def _has(text: str, words: tuple[str, ...]) -> bool:
    return any(word in text for word in words)


def _causes(error: BaseException) -> Iterator[BaseException]:
    pending, seen = [error], set()
    while pending:
        if id(error := pending.pop()) not in seen:
            seen.add(id(error))
            yield error
            pending += [cause for cause in (error.__context__, error.__cause__) if cause]
            pending += error.exceptions if isinstance(error, BaseExceptionGroup) else ()


def _retry_after(error: BaseException) -> float | None:
    import email.utils

    headers = getattr(getattr(error, "response", error), "headers", None) or {}
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        value = headers.get(name, "")
        try:
            seconds = float(value) / per_second
        except ValueError:
            date = email.utils.parsedate_tz(value)
            seconds = email.utils.mktime_tz(date) - time.time() if date else math.nan
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return None


class Backoff:
    """Waits that double, until an outage has lasted for `patience` seconds."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._since: float | None = None
        self._delay = FIRST_DELAY

    def next_delay(self, retry_after: float | None) -> float | None:
        """Seconds to wait before the next try, or None to give up."""
        now = time.monotonic()
        self._since = now if self._since is None else self._since
        # Jitter must not draw from the global generator, which belongs to the harness.
        delay = max(retry_after or 0.0, self._delay * random.SystemRandom().uniform(0.5, 1))
        self._delay = min(2 * self._delay, LONGEST_DELAY)
        return delay if now + delay - self._since <= self._patience else None

    def reset(self) -> None:
        self._since, self._delay = None, FIRST_DELAY


def watch_sdk_backoff(waiting: Callable[[float], None]) -> None:
    """Report the waits inside a harness's own SDK client, which announces them only in its log."""
    for sdk in _SDKS:
        logger = logging.getLogger(f"{sdk}._base_client")
        shown_from = logger.getEffectiveLevel()

        def notice(record: logging.LogRecord, shown_from: int = shown_from) -> bool:
            if str(record.msg).startswith("Retrying request"):
                waiting(next((arg for arg in record.args or () if isinstance(arg, float)), 0.0))
            return record.levelno >= shown_from

        logger.addFilter(notice)
        logger.setLevel(min(shown_from, logging.INFO))
