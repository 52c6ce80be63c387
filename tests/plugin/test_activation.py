"""What activating the plugin does, and does not do, to the user's process."""

import pytest

# It notes the state of the process during each import of one of our modules.
WATCHER = """
import gc, sys

states = set()

class Watcher:
    def find_spec(self, name, path=None, target=None):
        if name.startswith("zicato."):
            hooked = any(type(each).__name__ == "AssertionRewritingHook" for each in sys.meta_path)
            states.add((hooked, gc.isenabled()))

sys.meta_path.insert(0, Watcher())
frozen = gc.get_freeze_count()

def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"states: {states}, frozen: {gc.get_freeze_count() - frozen}")
"""


@pytest.mark.cold_start
def test_the_assertion_rewriter_and_the_garbage_collector_are_left_alone(lab):
    lab.write("conftest.py", WATCHER)
    result = lab.pytest("board.jsonl::q1", in_subprocess=True)
    assert "states: {(True, True)}, frozen: 0" in result.text


def test_the_debug_switch_reaches_standard_error_through_capture(lab, monkeypatch):
    monkeypatch.setenv("ZICATO_DEBUG", "1")
    logged = lab.cli("evolve").stderr
    assert "zicato.cli.handover: " in logged
    assert "pytest_zicato.job.controller: " in logged
