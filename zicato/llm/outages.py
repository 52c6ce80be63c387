"""Which errors are outages, whatever client raised them, and how long to wait for one to pass."""

from __future__ import annotations

import contextlib
import errno
import json
import logging
import math
import random
import re
import socket
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from zicato.errors import (
    InfrastructureError,
    ServiceError,
    ServiceUnavailable,
    describe,
    is_disk_full,
)

FIRST_DELAY = 0.25
LONGEST_DELAY = 15.0

_SDKS = ("openai", "anthropic")
_PASSING_STATUSES = (408, 409, 425, 429, 498, 499)  # and every 5xx
_DOWN_STATUSES = (502, 503, 504, 529)
_ACCOUNT_STATUSES = (401, 402, 403)
_NO_KEY = re.compile(
    "Missing credentials|Could not resolve authentication method|No API key was provided"
    "|The api_key client option must be set|Unable to locate credentials"
)
_ACCOUNT = re.compile(
    "insufficient_quota|billing_error|billing_hard_limit|credit balance is too low"
    r"|reached your [\w ]*usage limits|API key not valid|API_KEY_INVALID"
)
_ONE_REQUEST = re.compile(
    "request too large|context[ _](size|length|window)|prompt is too long"
    "|error parsing tool call|input was flagged",
    re.IGNORECASE,
)
"""What some servers say with the status of an outage, though only this request is at fault."""
_PASSING = re.compile(
    "overloaded|server_?error|api_error|rate_?limit|timeout_error|throttl|unavailable"
    "|internalServer|modelStreamError",
    re.IGNORECASE,
)
"""The kinds of error that pass. In a stream, or with a 200, there is no status to tell by."""
_LOST_CONNECTION = {
    *("APIConnectionError", "ClientConnectionError", "ClientPayloadError", "ConnectionError"),
    *("HTTPClientError", "IncompleteRead", "SSLEOFError", "TransportError"),
}
"""Class names, so that no library is imported to find out that it was not used."""
_NOT_THE_NETWORK = {"BrokenPipeError", "LocalProtocolError", "UnsupportedProtocol"}
_NETWORK_MODULES = ("aiohttp", "http", "socket", "ssl")


def as_outage(error: BaseException) -> InfrastructureError | None:
    """Return the outage behind `error`, however it was wrapped, or None for any other fault."""
    for cause in _causes(error):
        if isinstance(cause, InfrastructureError):
            return cause
        if is_disk_full(cause):
            return InfrastructureError(f"the disk is full: {describe(cause)}", retry=False)
    return as_http_outage(error)


def as_http_outage(error: BaseException) -> InfrastructureError | None:
    """Return the outage that a status, a lost connection or a missing key in the chain shows."""
    for cause in _causes(error):
        text = describe(cause)
        status, body = _status(cause), _error_body(cause)
        if status or body:
            if _ONE_REQUEST.search(_words(body) or text):
                return None
            if outage := _outage_of(text, status, body, _retry_after(cause, text)):
                return outage
        elif _NO_KEY.search(text):
            return InfrastructureError(text, retry=False)
        elif _is_lost_connection(cause):
            return ServiceUnavailable(text)
    return None


def reply_error(body: object) -> Exception:
    """Return what to raise for an error that a server sent with the status 200."""
    text = f"the server sent no answer: {body}"
    fields = _unwrapped(body)
    if _ONE_REQUEST.search(_words(fields)):
        return RuntimeError(text)
    return _outage_of(text, _status_in(fields) or 502, fields, None) or RuntimeError(text)


def _outage_of(
    text: str, status: int | None, body: dict[str, Any], retry_after: float | None
) -> ServiceError | None:
    status = status or _status_in(body) or 0
    if _ACCOUNT.search(_words(body) or text):
        return ServiceError(text, retry=False)
    if status in _ACCOUNT_STATUSES:
        return ServiceError(text, retry=retry_after is not None, retry_after=retry_after)
    kind = f"{body.get('type')} {body.get('code')}"
    # AWS throttles with a 400.
    is_passing = _PASSING.search(kind) if not status else "throttl" in kind.lower()
    if is_passing or status in _PASSING_STATUSES or status >= 500:
        is_down = status in _DOWN_STATUSES
        return (ServiceUnavailable if is_down else ServiceError)(text, retry_after=retry_after)
    return None


def _attribute(holder: object, name: str) -> Any:
    with contextlib.suppress(Exception):  # a property may raise anything
        return holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)
    return None


def _holders(error: BaseException) -> list[object]:
    """Return the error and its response, on which clients keep the status and the headers."""
    response = _attribute(error, "response")
    metadata = _attribute(response, "ResponseMetadata")
    return [error, response, _attribute(error, "raw_response"), metadata]


def _status(error: BaseException) -> int | None:
    return next(filter(None, map(_status_in, _holders(error))), None)


def _status_in(holder: object) -> int | None:
    if isinstance(holder, SystemExit):
        return None
    names = ("status_code", "status", "http_status", "HTTPStatusCode", "code")
    first = next((x for name in names if isinstance(x := _attribute(holder, name), int)), 0)
    return first if 400 <= first <= 599 else None


def _error_body(error: BaseException) -> dict[str, Any]:
    """Return the error object that the server sent, with its keys in lower case."""
    response = _attribute(error, "response")
    bodies = [_attribute(error, "body"), _attribute(response, "Error")]
    if _status(error):
        with contextlib.suppress(Exception):  # an unread stream, or no JSON
            bodies.append(json.loads(response.text))
    return next(filter(None, map(_unwrapped, bodies)), {})


def _unwrapped(body: object) -> dict[str, Any]:
    body = body[0] if isinstance(body, list) and body else body
    if not isinstance(body, dict):
        return {}
    if isinstance(inner := body.get("error"), str):
        return {"message": inner}
    return _unwrapped(inner) or {str(key).lower(): value for key, value in body.items()}


def _words(body: dict[str, Any]) -> str:
    """Return the server's own words. Other keys may quote the user's or the model's."""
    return " ".join(str(body[key]) for key in ("type", "code", "message") if body.get(key))


def _is_lost_connection(error: BaseException) -> bool:
    names = {kind.__name__ for kind in type(error).__mro__}
    if names & _LOST_CONNECTION:
        return names.isdisjoint(_NOT_THE_NETWORK)
    if isinstance(error, TimeoutError):  # which a harness's own `wait_for` raises too
        frames = traceback.walk_tb(error.__traceback__)
        modules = (str(frame.f_globals.get("__name__")) for frame, _ in frames)
        return any(module.partition(".")[0] in _NETWORK_MODULES for module in modules)
    is_unreachable = _attribute(error, "errno") in (errno.ENETUNREACH, errno.EHOSTUNREACH)
    return is_unreachable or isinstance(error, socket.gaierror)


def _causes(error: BaseException) -> Iterator[BaseException]:
    pending, seen = [error], set()
    while pending:
        if id(error := pending.pop()) not in seen:
            seen.add(id(error))
            yield error
            if isinstance(error, NameError | SyntaxError):  # a bug, whatever it was handling
                continue
            pending += [
                cause for cause in (error.__context__, error.__cause__) if cause is not None
            ]
            pending += error.exceptions if isinstance(error, BaseExceptionGroup) else ()


def _retry_after(error: BaseException, text: str) -> float | None:
    import email.utils

    found = (
        _attribute(holder, key) for holder in _holders(error) for key in ("headers", "HTTPHeaders")
    )
    headers = {str(k).lower(): str(v) for x in found if hasattr(x, "items") for k, v in x.items()}
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        value = headers.get(name, "")
        try:
            seconds = float(value) / per_second
        except ValueError:
            date = email.utils.parsedate_tz(value)
            seconds = email.utils.mktime_tz(date) - time.time() if date else math.nan
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    asked = re.search(r"""retryDelay['"]: ['"](\d+(?:\.\d+)?)s""", text)  # as Google's APIs say it
    return float(asked[1]) if asked else None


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
