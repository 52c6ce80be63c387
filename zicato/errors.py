"""Defines the errors that reach users, and helpers that word their messages."""

from __future__ import annotations

import errno
from collections.abc import Iterable

MAX_PROBLEMS_SHOWN = 50
"""One mistake that is repeated on every line of a large board should not flood the terminal."""
_MAX_CHOICES_SHOWN = 12
"""How many known names a suggestion lists. More would not fit on a line or two."""


class InfrastructureError(Exception):
    """Raise this from a harness to say "an outage, not my fault".

    The run is retried with back-off, and is never scored or cached. `retry_after` is the shortest
    wait in seconds. Pass `retry=False` if waiting cannot help, as with a missing key.
    """

    def __init__(self, *args: object, retry_after: float | None = None, retry: bool = True) -> None:
        super().__init__(*args)
        self.retry_after = retry_after
        self.retry = retry


class ServiceError(InfrastructureError):
    """Reports an outage that zicato inferred from a service's error.

    One request may be the cause.
    """


class ServiceUnavailable(ServiceError):
    """Reports that the service could not be reached, or said that it is down."""


class ConfigError(Exception):
    """Reports bad input that was found before any run.

    Each problem has subject, cause and remedy.
    """

    def __init__(self, *problems: str) -> None:
        shown = list(problems[:MAX_PROBLEMS_SHOWN])
        if len(problems) > len(shown):
            shown.append(f"... and {len(problems) - len(shown)} more")
        super().__init__("\n".join(shown))
        self.problems = problems


def suggest(word: str, known: Iterable[str]) -> str:
    """Return the remedy for an unknown name: the nearest known name, or else a list of them."""
    import difflib  # Imported late: every harness process loads this module.

    names = sorted(known)
    if close := difflib.get_close_matches(word.strip().lower(), names, n=1):
        return f'Did you mean "{close[0]}"?'
    if not names:
        return "There are none."
    more = ", ..." if len(names) > _MAX_CHOICES_SHOWN else ""
    return f"Choose from: {', '.join(names[:_MAX_CHOICES_SHOWN])}{more}."


def install_advice(extra: str) -> str:
    """Return a command that installs an extra's packages, wherever pytest-zicato came from."""
    import shlex
    from importlib.metadata import requires

    packages = []
    for requirement in requires("pytest-zicato") or ():
        package, _, marker = requirement.partition(";")  # For example: openai>=1; extra == 'openai'
        if marker.rstrip("'\"").endswith(extra):
            packages.append(package.strip())
    return shlex.join(["pip", "install", *packages])


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def cannot_write(error: OSError) -> str:
    """Return the message for a failed write."""
    remedy = " Free some space." if is_disk_full(error) else ""
    return f"cannot write {error.filename or 'a file'}: {error.strerror or error}.{remedy}"


def describe(error: BaseException) -> str:
    """Return an exception's type and message as one phrase."""
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
