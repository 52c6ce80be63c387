"""Times 200 marked tests that wait 0.5 s, beside the same tasks in a board file.

python benchmarks/marked_tests.py
"""

import tempfile
from pathlib import Path

from common import run_pytest, show, write_board

TASKS = 200
SETTINGS = '[tool.zicato]\nentrypoint = "agent:answer"\nconcurrency = 32\n'
AGENT = "import time\n\ndef answer(message):\n    time.sleep(0.5)\n    return message\n"
TESTS = f"""
import pytest

@pytest.mark.zicato
@pytest.mark.parametrize("text", [str(number) for number in range({TASKS})])
def test_echo(harness, text):
    assert harness(text) == text
"""


def seconds(is_marked: bool, *options: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        (project / "pyproject.toml").write_text(SETTINGS)
        (project / "agent.py").write_text(AGENT)
        if is_marked:
            (project / "test_tasks.py").write_text(TESTS)
        else:
            write_board(project, ((str(number), str(number)) for number in range(TASKS)))
        return run_pytest(project, "test_tasks.py" if is_marked else "board.jsonl", *options)[0]


def main() -> None:
    rows = []
    for name, options in {"ordinary tests": [], "eval": ["--zicato-eval"]}.items():
        board, marked = (seconds(is_marked, *options) for is_marked in (False, True))
        rows.append([name, f"{board:.1f}", f"{marked:.1f}", f"{marked / board:.1f}"])
    show("Marked tests", ["as", "board file, s", "marked tests, s", "ratio"], rows)


if __name__ == "__main__":
    main()
