"""The architecture page names files that exist, and its example of a job works."""

import re
from pathlib import Path

from lab import questions

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
IMPORTS = """
from dataclasses import dataclass
from pathlib import Path
from zicato.contract.loading import load_contract, read_texts
from zicato.contract.settings import load_project
from zicato.engine.evaluator import CachingEvaluator, Version
from zicato.engine.job import Execution, Job
from zicato.engine.no_cache import NoCache
from zicato.engine.options import Options
from zicato.engine.results import Result
from zicato.engine.runner import local_runner
from zicato.source.snapshot import take_snapshot
from zicato.tournament.evaluator import SideBySide
from zicato.tournament.replicates import ReplicateKey
"""


def test_every_path_exists():
    paths = re.findall(r"`(\w[\w/]*/(?:\w+\.\w+)?)`", PAGE)
    assert len(paths) > 50
    assert [p for p in paths if not ((ROOT / p).exists() or (ROOT / "zicato" / p).exists())] == []


def test_the_example_job_counts_the_passes(lab):
    lab.board(*questions(3))
    names = {"__name__": __name__}
    exec(IMPORTS + re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    result = names["result"]
    assert (result.passed, result.spending.executed, result.stop) == (1, 3, None)
    assert result.as_json()["runs"]["executed"] == 3
