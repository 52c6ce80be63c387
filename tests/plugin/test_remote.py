"""Workers behind socket gateways on loopback, each in a folder of its own."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile

import pytest
from lab import AGENT, NO_HOLDOUT, entry, questions

SERVER = [sys.executable, "-u", "-m", "execnet.script.socketserver", "127.0.0.1:0"]
READS_DATA = f"""{AGENT}
import helper

def answer(message):
    with open("served.log", "a") as log:
        log.write(".")
    return helper.spell(open("data/word.bin").read()) if int(message) <= LEVEL else "no"
"""


@pytest.fixture
def hosts(lab, tmp_path):
    """Two machines with the project's data, and a checkout that is out of date."""
    lab.agent(READS_DATA)
    lab.write("helper.py", "def spell(word): return word.lower()")
    lab.write("graders.py", "def is_yes(result): return result.final_output == 'yes'")
    lab.board(*questions(7), entry("q8", "1", "graders:is_yes", "predicate"))
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"level": 5})
    flags, homes = ["-d"], [tmp_path / name for name in "ab"]
    with contextlib.ExitStack() as stack:
        for home in homes:
            (home / "data").mkdir(parents=True)
            (home / "data/word.bin").write_text("YES")
            (home / "served.log").touch()
            for stale in ("helper.py", "graders.py", "conftest.py"):
                (home / stale).write_text("raise SystemExit('stale')")
            scratch = stack.enter_context(tempfile.TemporaryDirectory())  # short, for sockets
            environment = {**os.environ, "TMPDIR": scratch}
            (home / ".tmp").symlink_to(scratch)
            server = stack.enter_context(
                subprocess.Popen(SERVER, cwd=home, env=environment, stdout=subprocess.PIPE)
            )
            stack.callback(server.kill)
            port = re.search(rb", (\d+)\)", server.stdout.readline())[1].decode()
            flags.append(f"--tx=socket=127.0.0.1:{port}//chdir={home}")
        yield flags, homes


def served(homes):
    return [len((home / "served.log").read_text()) for home in homes]


@pytest.mark.parametrize("more", [(), ("--zicato-concurrency=4",)])
@pytest.mark.slow_variants
def test_evolve_uses_our_source_and_their_data_and_only_we_write(lab, hosts, more):
    flags, homes = hosts
    before = [sorted(home.rglob("*")) for home in homes]
    result = lab.evolve(*flags, *more, in_subprocess=True)
    assert result.decisions == ["promoted"]
    assert (result.challengers[0]["champion_scalar"], result.challengers[0]["scalar"]) == (
        0.75,
        0.25,
    )
    assert sum(served(homes)) == result.data["runs"]["executed"] == len(lab.stored_runs())
    assert min(served(homes)) > 0
    assert [sorted(home.rglob("*")) for home in homes] == before
    assert not [path for home in homes for path in (home / ".tmp").glob("zicato-*")]


@pytest.mark.cold_start
@pytest.mark.slow
def test_the_gate_and_then_entries_on_the_same_gateways(lab, hosts):
    flags, homes = hosts
    lab.write(
        "conftest.py", "def pytest_runtest_setup(item): item.user_properties.append(('a', 1))"
    )
    lab.git("init")
    lab.git("add", ".")
    lab.git("commit", "-m", "base")
    lab.write("helper.py", "def spell(word): return word")
    result = lab.job(
        "--zicato-gate=HEAD",
        "board.jsonl::q1",
        "board.jsonl::q8",
        *flags,
        status=1,
        in_subprocess=True,
    )
    assert sum(served(homes)) == result.data["runs"]["executed"]
    lab.git("checkout", ".")
    lab.pytest(
        str(lab.root / "board.jsonl"), "--junitxml", "out.xml", *flags, in_subprocess=True
    ).assert_outcomes(2, failed=6)
    assert lab.read("out.xml").count('<property name="a"') == 8


@pytest.mark.slow
def test_a_project_below_pytests_root(lab, hosts):
    flags, _ = hosts
    moved = list(lab.root.iterdir())
    (lab.root / "bot").mkdir()
    for path in moved:
        path.rename(lab.root / "bot" / path.name)
    lab.git("init")
    lab.write("pytest.ini", "[pytest]")
    lab.write("conftest.py", "import os\nos.environ['FROM_ABOVE'] = 'yes'")
    lab.write("bot/helper.py", "import os\ndef spell(word): return os.environ['FROM_ABOVE']")
    assert lab.evolve("bot", "-c", "pytest.ini", *flags, in_subprocess=True).decisions == [
        "promoted"
    ]


@pytest.mark.slow
def test_a_snapshot_travels_once_to_each_worker(lab, hosts, tmp_path):
    flags, _ = hosts
    lab.propose({"level": 3}, {"level": 0}, {"level": 5})
    lab.write(
        "conftest.py",
        f"""
        import json, os
        from zicato.running.server_pool import ServerPool

        def spy(self, snapshot, add=ServerPool.add_snapshot):
            with open({str(tmp_path / "sent")!r}, "a") as log:
                print(json.dumps([os.getpid(), snapshot.digest]), file=log)
            add(self, snapshot)

        ServerPool.add_snapshot = spy
        """,
    )
    assert lab.evolve("--zicato-rounds=3", *flags, in_subprocess=True).data["gain"]
    sent = [tuple(json.loads(line)) for line in (tmp_path / "sent").read_text().splitlines()]
    assert len(sent) == len(set(sent)) == 8


@pytest.mark.slow
def test_a_lost_host_stops_the_round_and_it_resumes_on_the_other(lab, hosts):
    flags, homes = hosts
    (homes[1] / "doomed.bin").touch()
    lab.write(
        "conftest.py",
        """
        import os

        def pytest_runtest_call(item):
            if "[v1" in item.name and os.path.exists("doomed.bin"):
                os._exit(1)
        """,
    )
    assert (
        "was lost, and cannot be reached again"
        in lab.evolve(*flags, status=2, in_subprocess=True).text
    )
    assert "cannot be reached (" in lab.evolve("-d", flags[2], status=2, in_subprocess=True).text
    result = lab.evolve(*flags[:2], in_subprocess=True)
    assert (result.decisions, result.challengers[0]["scalar"]) == (["promoted"], 0.25)
    assert result.data["runs"]["cached"] >= 1


def test_a_host_without_the_plugin_is_named(lab, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    spec = f"--tx=popen//python={tmp_path}/bare/bin/python//chdir={tmp_path}"
    result = lab.evolve("-d", spec, status=4, in_subprocess=True)
    assert "Its Python needs pytest-zicato" in result.text


@pytest.mark.slow
def test_tracked_data_is_ours_and_no_variable_outlives_an_invocation(lab, hosts):
    flags, homes = hosts
    lab.write("data/word.bin", "NO")
    lab.write("conftest.py", "import os\nos.environ.setdefault('WORD', 'stale')")
    lab.git("init")
    lab.git("add", ".")
    lab.pytest("board.jsonl::q1", *flags, in_subprocess=True).assert_outcomes(failed=1)
    assert (homes[0] / "data/word.bin").read_text() == "YES"
    lab.agent("import os\ndef answer(message): return os.environ['WORD']")
    lab.write("conftest.py", "import os\nos.environ.setdefault('WORD', 'yes')")
    lab.pytest("board.jsonl::q1", *flags, in_subprocess=True).assert_outcomes(passed=1)
