"""A pytest plugin that adds one byte to a file for each run, so that a preflight has progress."""

import os

VARIABLE = "ZICATO_RUN_COUNTER"


def pytest_zicato_run_finished() -> None:
    with open(os.environ[VARIABLE], "ab") as counter:
        counter.write(b".")
