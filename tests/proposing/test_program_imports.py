"""The proposer's fork server starts once per evolve, so it must import little."""

import subprocess
import sys

import pytest

HEAVY = {"asyncio", "click", "jinja2", "jsonschema", "numpy", "pydantic", "pytest", "yaml"}


@pytest.mark.cold_start
def test_the_proposers_program_imports_no_heavy_library():
    script = (
        "import sys, zicato.isolation.supervisor, zicato.proposing.program; print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert HEAVY.isdisjoint(modules)
