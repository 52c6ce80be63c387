"""Turn on debug logging when the environment has `ZICATO_DEBUG=1`.

The switch is an environment variable so that it reaches the CLI, pytest and xdist workers alike.
"""

from __future__ import annotations

import logging
import os

VARIABLE = "ZICATO_DEBUG"

_LOGGERS = ("zicato", "pytest_zicato")
_HANDLER_NAME = "zicato-debug"
_FORMAT = "%(asctime)s.%(msecs)03d [%(process)d] %(name)s: %(message)s"


def is_requested() -> bool:
    """Return whether `ZICATO_DEBUG` is set to anything other than 0 or the empty string."""
    return os.environ.get(VARIABLE, "") not in ("", "0")


def enable_if_requested() -> None:
    """Send the records of our loggers to standard error, if `ZICATO_DEBUG` asks for that.

    Records go to whatever is standard error at the first call, even after pytest has redirected
    it. A plugin must therefore call this before capturing starts, as in `pytest_addoption`.
    Later calls change nothing.
    """
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    is_enabled = any(handler.name == _HANDLER_NAME for handler in loggers[0].handlers)
    if is_enabled or not is_requested():
        return
    # The copy stays open until the process exits, so that the last records are not lost.
    stream = os.fdopen(os.dup(2), "w", errors="backslashreplace", closefd=False)
    handler = logging.StreamHandler(stream)
    handler.name = _HANDLER_NAME
    handler.setFormatter(logging.Formatter(_FORMAT, datefmt="%H:%M:%S"))
    for logger in loggers:
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG)
        logger.propagate = False  # otherwise pytest would repeat each record in its reports
