"""The Python API, in a script and in a real Jupyter kernel."""

import dataclasses
import signal
import subprocess
import sys

import pytest
from lab import AGENT, NO_HOLDOUT, entry, questions, wait_until

import zicato
from zicato import flags
from zicato.api import options


def without_times(data):
    variants = [{**variant, "latency_ms": None} for variant in data["variants"]]
    return {**data, "variants": variants, "id": None, "started_at": None}


def test_evaluate_gives_what_pytest_does_with_fixtures_and_marked_tests(lab, monkeypatch, tmp_path):
    lab.agent("import os\ndef answer(m): return os.environ['REPLY']")
    lab.board(entry("q1", tags=["easy"]), entry("q2", expected="no"))
    fixture = "def reply(monkeypatch): monkeypatch.setenv('REPLY', 'yes')"
    lab.write("conftest.py", f"import pytest\n@pytest.fixture(autouse=True)\n{fixture}")
    lab.write("test_a.py", "import pytest\n@pytest.mark.zicato\ndef test_a(harness): harness('x')")
    expected = lab.job("--zicato-eval", "--zicato-replicates=2").data
    monkeypatch.chdir(tmp_path)
    result = zicato.evaluate(root=lab.root, replicates=2, markdown="summary.md")
    assert without_times(result.to_dict()) == without_times(expected)
    assert (result.id, result.exit_status, result.stopped) == ("r2", 0, None)
    assert result.pass_rate.estimate == pytest.approx(2 / 3)
    assert result.variants[0].by_tag["easy"].estimate == 1
    assert [(row["entry"], row["replicate"], row["passed"]) for row in result.rows()][1:5] == [
        ("q1", 1, True),
        ("q2", 0, False),
        ("q2", 1, False),
        ("test_a.py::test_a", 0, True),
    ]
    assert str(result).startswith("Pass rate: 67% on 3 entries")
    assert (tmp_path / "summary.md").exists()
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.id = "r3"
    result.to_dict()["variants"].clear()
    assert result.to_dict()["variants"]


def test_bad_input_raises(lab):
    with pytest.raises(TypeError, match='Did you mean "replicates"'):
        zicato.evaluate(replicate=2)
    with pytest.raises(TypeError, match="name the variants"):
        zicato.compare(["worktree", "small"])
    with pytest.raises(zicato.ConfigError, match='there is no variant "small"'):
        zicato.compare("worktree", "small")


@pytest.mark.parametrize(
    ("keywords", "mode"),
    [
        (options.EvalOptions, flags.EVAL),
        (options.CompareOptions, flags.COMPARE),
        (options.GateOptions, flags.GATE),
        (options.EvolveOptions, flags.EVOLVE),
    ],
)
def test_every_flag_of_a_mode_is_a_keyword(keywords, mode):
    public = (flag for flag in flags.FLAGS.values() if not (flag.is_private or flag.starts_job))
    names = {flag.name.replace("-", "_") for flag in public if mode in flag.modes}
    assert keywords.__optional_keys__ == {*names, "root", "pytest_args"}


@pytest.mark.slow
def test_gate_and_evolve(lab, monkeypatch):
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"level": 3})
    lab.commit()
    evolved = zicato.evolve(rounds=1)
    assert (evolved.champion, evolved.pass_rate.after) == ("v1", 0.75)
    assert len(evolved.rows()) == evolved.to_dict()["runs"]["executed"]
    assert "promoted" in evolved._repr_html_().partition("<table")[2]
    lab.agent(AGENT.replace("= 1", "= 0"))
    gated = zicato.gate("HEAD")
    assert (gated.verdict, gated.exit_status, gated.pass_rate.change) == ("worse", 1, -0.25)
    assert {row["variant"] for row in gated.rows()} == {"base", "head"}
    assert gated.warnings == ()
    lab.write("python", f'#!/bin/sh\nexec {sys.executable} "$@"\n').chmod(0o755)
    lab.write(".gitignore", lab.read(".gitignore") + "python\n")
    monkeypatch.chdir(lab.root / "agent")
    selected = zicato.gate("HEAD", root="..", base_python="../python", pytest_args=["-k", "q1"])
    assert "The selection has only 1 of the board's 4 entries" in selected.warnings
    monkeypatch.chdir(lab.root)
    capped = zicato.gate("HEAD", max_runs=2)
    assert (capped.verdict, capped.exit_status) == ("undecided", 2)
    assert "too low" in capped.stopped


@pytest.mark.slow
def test_an_interrupt_stops_pytest_and_the_next_call_resumes(lab):
    lab.agent("import time\ndef answer(m): time.sleep(0.1); return 'yes'")
    lab.board(*questions(60))
    runs = lab.root / ".zicato/results/r1/runs.jsonl"
    script = [sys.executable, "-c", "import zicato; zicato.evaluate()"]
    with subprocess.Popen(script, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: runs.exists() and runs.stat().st_size)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate()[1]
    result = zicato.evaluate(concurrency=16)
    assert (result.id, len(result.rows())) == ("r1", 60)
    assert 0 < result.to_dict()["runs"]["executed"] < 60


@pytest.mark.slow
@pytest.mark.cold_start
def test_in_a_jupyter_kernel(lab, monkeypatch, tmp_path):
    for name in ("JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    lab.configure(variants={"high": {"points": {"level": 4}}})
    lab.board(*questions(4), entry("q5", expected="<script>"))
    shown = []
    from jupyter_client.manager import start_new_kernel  # not installed with the lowest releases

    manager, client = start_new_kernel(cwd=str(lab.root))
    try:
        for cell in ("import zicato", "(r := zicato.compare('worktree', 'high'))", "len(r.rows())"):
            reply = client.execute_interactive(cell, output_hook=shown.append, timeout=60)
            assert reply["content"]["status"] == "ok", reply
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    table, rows = (m["content"]["data"] for m in shown if m["msg_type"] == "execute_result")
    assert "80% (38 to 96)" in table["text/html"].partition("<table")[2]
    assert "&lt;script&gt;" in table["text/html"]
    assert table["text/plain"].startswith("Compared with worktree on 5 entries")
    assert rows["text/plain"] == "10"
    assert "Runs: 10" in "".join(m["content"]["text"] for m in shown if m["msg_type"] == "stream")
