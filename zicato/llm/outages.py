"""Decides which errors are outages, whatever client raised them, and how long to wait for one."""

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

from zicato.contract.models import PROVIDERS
from zicato.errors import (
    InfrastructureError,
    ServiceError,
    ServiceUnavailable,
    describe,
    is_disk_full,
)

FIRST_DELAY = 0.25
"""The first wait in seconds. It is short because many errors pass at once."""
LONGEST_DELAY = 15.0
"""The longest wait in seconds. A longer one would spare the server, but notice its return later."""

_TRANSIENT_STATUSES = (408, 409, 425, 429, 498, 499)
"""The HTTP statuses that are worth a retry, besides every 5xx."""
_DOWN_STATUSES = (502, 503, 504, 529)
"""The statuses that mean that the whole service is down, so no one request can be the cause."""
_ACCOUNT_STATUSES = (401, 402, 403)
"""The statuses of a problem with the key or the account, which waiting does not fix."""
_NO_KEY = re.compile(
    "Missing credentials|Could not resolve authentication method|No API key was provided"
    "|The api_key client option must be set|Unable to locate credentials"
)
_ACCOUNT_PROBLEM = re.compile(
    "insufficient_quota|billing_error|billing_hard_limit|credit balance is too low"
    r"|reached your [\w ]*usage limits|API key not valid|API_KEY_INVALID"
)
_BAD_REQUEST = re.compile(
    "request too large|context[ _](size|length|window)|prompt is too long"
    "|error parsing tool call|input was flagged",
    re.IGNORECASE,
)
"""What some servers say, with the status of an outage, when only this request is at fault."""
_TRANSIENT_KINDS = re.compile(
    "overloaded|server_?error|api_error|rate_?limit|timeout_error|throttl|unavailable"
    "|internalServer|modelStreamError",
    re.IGNORECASE,
)
"""The types and codes of errors that are worth a retry.

An error inside a stream, or sent with the status 200, has no status to go by.
"""
_LOST_CONNECTION = {
    *("APIConnectionError", "ClientConnectionError", "ClientPayloadError", "ConnectionError"),
    *("HTTPClientError", "IncompleteRead", "SSLEOFError", "TransportError"),
}
"""The errors of HTTP clients, by class name, so that no client must be imported to test for them.
"""
_NOT_THE_NETWORK = {"BrokenPipeError", "LocalProtocolError", "UnsupportedProtocol"}
"""Subclasses of those errors whose cause is on this machine."""
_NETWORK_MODULES = ("aiohttp", "http", "socket", "ssl")
_AGENT_ACCOUNT_PROBLEM = re.compile(
    r"not logged in|login expired|invalid api key|run /login|token could not be refreshed"
    r"|missing environment variable|hit your [\w' ]*limit|usage limit reached|out of credits"
    r"|credit balance is too low|quota exceeded\. check your plan|TerminalQuotaError",
    re.IGNORECASE,
)
"""What coding agents' programs say when a login is missing, or a quota is spent for hours."""
_AGENT_TRANSIENT = re.compile(
    "rate.?limit|overloaded|high demand|at capacity|RetryableQuotaError|request timed out"
    "|unable to connect|connection (error|failed)|stream disconnected|fetch failed",
    re.IGNORECASE,
)
_AGENT_STATUS = re.compile(r'(?:API Error:|status:?|"code":) ?([45]\d\d)\b')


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
        status = _status(cause)
        body = _error_body(cause)
        if status or body:
            if _BAD_REQUEST.search(_server_message(body) or text):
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
    fields = _error_fields(body)
    if _BAD_REQUEST.search(_server_message(fields)):
        return RuntimeError(text)
    return _outage_of(text, _status_in(fields) or 502, fields, None) or RuntimeError(text)


def coding_agent_outage(error: str, status: int | None) -> InfrastructureError | None:
    """Return the outage that a coding agent's program reports, or None for any other error.

    These programs pass on most errors only as text. `error` must not be the agent's own words.
    """
    if _BAD_REQUEST.search(error):
        return None
    if _AGENT_ACCOUNT_PROBLEM.search(error):
        return ServiceError(error, retry=False)
    if status is None and (found := _AGENT_STATUS.search(error)):
        status = int(found[1])
    outage = _outage_of(error, status, {}, None)
    return (
        ServiceError(error) if not (outage or status) and _AGENT_TRANSIENT.search(error) else outage
    )


def _outage_of(
    text: str, status: int | None, body: dict[str, Any], retry_after: float | None
) -> ServiceError | None:
    """Return the outage that a status and an error's fields show, or None if they show none."""
    status = status or _status_in(body) or 0
    if _ACCOUNT_PROBLEM.search(_server_message(body) or text):
        return ServiceError(text, retry=False)
    if status in _ACCOUNT_STATUSES:
        return ServiceError(text, retry=retry_after is not None, retry_after=retry_after)
    kind = f"{body.get('type')} {body.get('code')}"
    # With a status, the kind matters only for AWS, which throttles with a 400.
    is_transient = "throttl" in kind.lower() if status else _TRANSIENT_KINDS.search(kind)
    if is_transient or status in _TRANSIENT_STATUSES or status >= 500:
        is_down = status in _DOWN_STATUSES
        return (ServiceUnavailable if is_down else ServiceError)(text, retry_after=retry_after)
    return None


def _attribute(holder: object, name: str) -> Any:
    """Return a key or an attribute of `holder`, or None if it has none."""
    with contextlib.suppress(Exception):  # A property may raise anything.
        return holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)
    return None


def _holders(error: BaseException) -> list[object]:
    """Return the error and its response, on which clients keep the status and the headers."""
    response = _attribute(error, "response")
    metadata = _attribute(response, "ResponseMetadata")
    return [error, response, _attribute(error, "raw_response"), metadata]


def _status(error: BaseException) -> int | None:
    """Return the HTTP error status of an exception or its response, if there is one."""
    return next(filter(None, map(_status_in, _holders(error))), None)


def _status_in(holder: object) -> int | None:
    """Return the HTTP error status that an object holds, under any of the names that SDKs use."""
    if isinstance(holder, SystemExit):  # Its `code` is an exit status.
        return None
    for name in ("status_code", "status", "http_status", "HTTPStatusCode", "code"):
        if isinstance(status := _attribute(holder, name), int):
            return status if 400 <= status <= 599 else None
    return None


def _error_body(error: BaseException) -> dict[str, Any]:
    """Return the error object that the server sent, with its keys in lower case."""
    response = _attribute(error, "response")
    bodies = [_attribute(error, "body"), _attribute(response, "Error")]
    if _status(error):
        with contextlib.suppress(Exception):  # The body may be an unread stream, or not JSON.
            bodies.append(json.loads(response.text))
    return next(filter(None, map(_error_fields, bodies)), {})


def _error_fields(body: object) -> dict[str, Any]:
    """Return the innermost error object of a response body, with its keys in lower case."""
    body = body[0] if isinstance(body, list) and body else body
    if not isinstance(body, dict):
        return {}
    if isinstance(inner := body.get("error"), str):
        return {"message": inner}
    return _error_fields(inner) or {str(key).lower(): value for key, value in body.items()}


def _server_message(body: dict[str, Any]) -> str:
    """Return the server's own words. Other keys may quote the user's or the model's."""
    return " ".join(str(body[key]) for key in ("type", "code", "message") if body.get(key))


def _is_lost_connection(error: BaseException) -> bool:
    """Return whether an exception means that a server could not be reached or stopped answering."""
    names = {kind.__name__ for kind in type(error).__mro__}
    if names & _LOST_CONNECTION:
        return names.isdisjoint(_NOT_THE_NETWORK)
    if isinstance(error, TimeoutError):
        # A harness's own `wait_for` raises this too, so look at where it came from.
        frames = traceback.walk_tb(error.__traceback__)
        modules = (str(frame.f_globals.get("__name__")) for frame, _ in frames)
        return any(module.partition(".")[0] in _NETWORK_MODULES for module in modules)
    is_unreachable = _attribute(error, "errno") in (errno.ENETUNREACH, errno.EHOSTUNREACH)
    return is_unreachable or isinstance(error, socket.gaierror)


def _causes(error: BaseException) -> Iterator[BaseException]:
    """Yield `error` and every exception that it was raised from or groups, each once."""
    pending = [error]
    seen = set()
    while pending:
        current = pending.pop()
        if id(current) in seen:
            continue
        seen.add(id(current))
        yield current
        if isinstance(current, NameError | SyntaxError):
            continue  # This is a bug in the code, whatever error that code was handling.
        pending += [x for x in (current.__context__, current.__cause__) if x is not None]
        if isinstance(current, BaseExceptionGroup):
            pending += current.exceptions


def _retry_after(error: BaseException, text: str) -> float | None:
    """Return the seconds that the server asked its client to wait, if it did."""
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
    # Google's APIs give the delay in the body.
    asked = re.search(r"""retryDelay['"]: ['"](\d+(?:\.\d+)?)s""", text)
    return float(asked[1]) if asked else None


class Backoff:
    """Gives delays that double, until an outage has lasted for `patience` seconds."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._since: float | None = None
        self._delay = FIRST_DELAY

    def next_delay(self, retry_after: float | None) -> float | None:
        """Return the seconds to wait before the next attempt, or None to give up."""
        now = time.monotonic()
        self._since = now if self._since is None else self._since
        # Jitter must not draw from the global generator, which belongs to the harness.
        delay = max(retry_after or 0.0, self._delay * random.SystemRandom().uniform(0.5, 1))
        self._delay = min(2 * self._delay, LONGEST_DELAY)
        return delay if now + delay - self._since <= self._patience else None

    def reset(self) -> None:
        """Start again from the shortest delay, because the outage is over."""
        self._since = None
        self._delay = FIRST_DELAY


def watch_sdk_backoff(waiting: Callable[[float], None]) -> None:
    """Call `waiting` with the length of each wait inside a harness's own SDK client.

    The SDKs announce retries only in their logs. This lowers those loggers' levels to see them, and
    filters out the records that the user would not otherwise have seen.
    """
    for sdk in PROVIDERS:
        logger = logging.getLogger(f"{sdk}._base_client")
        shown_from = logger.getEffectiveLevel()

        def report_retry(record: logging.LogRecord, shown_from: int = shown_from) -> bool:
            if str(record.msg).startswith("Retrying request"):
                waiting(next((arg for arg in record.args or () if isinstance(arg, float)), 0.0))
            return record.levelno >= shown_from

        logger.addFilter(report_retry)
        logger.setLevel(min(shown_from, logging.INFO))
