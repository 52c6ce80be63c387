"""The errors that reach users."""

from __future__ import annotations

import errno
from collections.abc import Iterable

MAX_PROBLEMS_SHOWN = 50


class InfrastructureError(Exception):
    """Raise this from a harness to say "an outage, not my fault".

    The run is retried with back-off, and is never scored or cached.
    """

    def __init__(self, *args: object, retry_after: float | None = None, retry: bool = True) -> None:
        super().__init__(*args)
        self.retry_after = retry_after
        self.retry = retry


class ServiceError(InfrastructureError):
    """An outage that zicato took from a service's error, which one request alone may cause."""


class ServiceUnavailable(ServiceError):
    """The service could not be reached, or said that it is down."""


class ConfigError(Exception):
    """Bad input, found before any run. Each problem gives subject, cause and remedy."""

    def __init__(self, *problems: str) -> None:
        shown = list(problems[:MAX_PROBLEMS_SHOWN])
        if len(problems) > len(shown):
            shown.append(f"... and {len(problems) - len(shown)} more")
        super().__init__("\n".join(shown))
        self.problems = problems


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else the list."""
    import difflib  # every harness process imports this module

    names = sorted(known)
    if close := difflib.get_close_matches(word.strip().lower(), names, n=1):
        return f'Did you mean "{close[0]}"?'
    more = ", ..." if len(names) > 12 else ""
    return f"Choose from: {', '.join(names[:12])}{more}." if names else "There are none."


def install_advice(extra: str) -> str:
    """Return a command that installs an extra's packages, wherever pytest-zicato came from."""
    import shlex
    from importlib.metadata import requires

    needs = (need.partition(";") for need in requires("pytest-zicato") or ())
    wanted = (
        name.strip() for name, _, marker in needs if marker.rstrip("'\"")[-len(extra) :] == extra
    )
    return shlex.join(["pip", "install", *wanted])


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def cannot_write(error: OSError) -> str:
    remedy = " Free some space." if is_disk_full(error) else ""
    return f"cannot write {error.filename or 'a file'}: {error.strerror or error}.{remedy}"


def describe(error: BaseException) -> str:
    """An exception in one phrase, with its type."""
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
