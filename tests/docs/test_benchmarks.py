"""The scripts in `benchmarks/` use private names, so a rename must not leave them behind."""

import re
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parents[2] / "benchmarks").glob("*.py"))
IMPORT = re.compile(r"^ *((?:from zicato\S* import (?:\([^)]*\)|.*))|import .*\bzicato\b.*)$", re.M)


def test_every_name_that_a_benchmark_imports_exists():
    # The text is searched, because some scripts hold the source of their subprocesses in strings.
    found = {line: path.name for path in SCRIPTS for line in IMPORT.findall(path.read_text())}
    assert found
    for line, name in found.items():
        try:
            exec(line, {})
        except ImportError as error:
            pytest.fail(f"benchmarks/{name}: {error}")
