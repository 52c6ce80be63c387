"""`--zicato-gate`: the working tree against a commit."""

import shutil
import statistics
import subprocess
import venv
from xml.etree import ElementTree

import ci_gate
import pytest
from lab import AGENT, entry, questions

PLAIN = "LEVEL = {}\ndef answer(message): return 'yes' if int(message) <= LEVEL else 'no'\n"


@pytest.fixture
def repo(lab):
    """A committed project at level 3, with no marker, brief or mutable tree."""
    lab.configure(mutable_trees=None)
    lab.agent(PLAIN.format(3))
    lab.board(*questions(6))
    lab.write(".gitignore", "std*\nrunpytest*\n__pycache__\n.env\n")
    lab.git("init", "-b", "main")
    commit(lab)
    return lab


def commit(lab):
    lab.git("add", "-A")
    lab.git("commit", "-m", "a step")


def gate(lab, *flags, status=0, ref="main"):
    return lab.job(f"--zicato-gate={ref}", *flags, status=status)


@pytest.mark.parametrize(
    ("level", "verdict", "status", "broken", "flags"),
    [
        (3.5, "no_regression_shown", 0, [], ()),
        (4, "better", 0, [], ("-n", "2")),
        (1, "worse", 1, ["q2", "q3"], ()),
        (1, "worse", 1, ["q2", "q3"], ("-n", "2")),
    ],
)
@pytest.mark.slow_variants
def test_terminal_junit_json_and_status_agree(repo, level, verdict, status, broken, flags):
    repo.agent(PLAIN.format(level))
    result = gate(
        repo, "--junitxml=runs.xml", "--zicato-markdown=gate.md", "-x", *flags, status=status
    )
    assert (result.data["mode"], result.data["verdict"]) == ("gate", verdict)
    assert result.data["broken_entries"] == broken
    assert result.data["gain"]["estimate"] == pytest.approx((int(level) - 3) / 6)
    cases = {
        case.get("name"): case
        for case in ElementTree.parse(repo.root / "runs.xml").iter("testcase")
    }
    assert {"q1[base-r0]", "q1[head-r1]"} < cases.keys()
    assert [name for name, case in cases.items() if case.find("failure") is not None] == [
        "gate[verdict]"
    ] * status
    assert len(cases) == result.data["runs"]["executed"] + 1
    assert ("1 failed" in result.text) == bool(status)
    assert repo.read("gate.md").startswith(f"### zicato gate {'blocked' if status else 'passed'}: ")


def test_the_repository_and_its_index_are_left_alone(repo):
    repo.agent(PLAIN.format(2))
    repo.git("add", "-A")
    repo.agent(PLAIN.format(3.5))

    def state():
        return {
            p: p.read_bytes()
            for p in repo.root.rglob("*")
            if p.is_file() and "cache" not in str(p.relative_to(repo.root))
        }

    before = state()
    gate(repo)
    assert state() == before


def test_an_unchanged_project_spends_nothing(repo):
    repo.write(".env", "A=1")
    for _ in range(2):
        data = gate(repo, "--zicato-markdown=gate.md", "--junitxml=runs.xml").data
        assert (data["verdict"], data["runs"]["executed"]) == ("unchanged", 0)


@pytest.mark.slow_variants
@pytest.mark.parametrize(("level", "status"), [(3, 1), (3.5, 1), (4, 0)])
def test_an_improvement_can_be_required(repo, level, status):
    repo.agent(PLAIN.format(level))
    assert (
        "improvement is required" in gate(repo, "--zicato-require=improvement", status=status).text
    ) == bool(status)


@pytest.mark.slow
def test_the_scope_and_floors_apply(repo):
    repo.agent("def answer(message): return 'no' if message == '1' else 'yes'")
    assert repo.jobs.gate("main", status=1).data["broken_entries"] == ["q1"]
    repo.scoring(pass_rate_monotonicity_scope="aggregate")
    assert repo.jobs.gate("main").data["verdict"] == "better"
    repo.board(entry("q1", min_pass_rate=0.5), *questions(6)[1:])
    data = repo.jobs.gate("main", status=1).data
    assert (data["reasons"][0][:13], data["broken_entries"]) == ("min_pass_rate", ["q1"])


def test_a_change_of_the_yardstick_is_named_first(repo):
    repo.write("strict.py", "WANTED = 'yes'")
    repo.write("checks.py", "import strict\ndef ok(run): return run.final_output == strict.WANTED")
    repo.board(*questions(5), entry("q6", "6", "checks:ok", "predicate"))
    commit(repo)
    repo.write("strict.py", "WANTED = 'no' ")
    repo.board(
        entry("q1"),
        entry("q2", expected="no"),
        entry("q6", "6", "checks:ok", "predicate"),
        entry("q7"),
    )
    repo.scoring(promote_margin=9)
    result = gate(repo, "--zicato-markdown=gate.md")
    changes = [
        "Removed 3 entries: q3, q4, q5",
        "Edited 1 entry: q2",
        "Added 1 entry: q7",
        "Scoring changed: promote_margin",
        "Graders changed: strict.py",
    ]
    assert result.data["contract_changes"] == changes
    result.stdout.fnmatch_lines(
        ["Gate passed*", *(f"CHECK: {change}" for change in changes)], consecutive=True
    )
    assert repo.read("gate.md").index("Removed 3") < repo.read("gate.md").index("Gain")


def test_all_tracked_files_and_settings_come_from_the_ref(repo):
    repo.write("data/three.bin", "3")
    repo.write("data/one.bin", "1")
    repo.write("data/same.bin", "0")
    (repo.root / "data/current").symlink_to("three.bin")
    repo.write(".env", "0")
    repo.agent(
        """
        import importlib.util, pathlib
        root = pathlib.Path(__file__).resolve().parents[1]
        names = ("data/current", "data/same.bin", ".env")
        LEVEL = sum(int((root / name).read_text()) for name in names)
        assert not (root / "data/new.bin").exists() and not importlib.util.find_spec("renamed")
        def answer(message): return "yes" if int(message) <= LEVEL else "no"
        """
    )
    commit(repo)
    shutil.rmtree(repo.root / "agent")
    repo.write("renamed.py", PLAIN.format(3))
    repo.write("data/three.bin", "6")
    repo.write("data/new.bin", "")
    repo.configure(entrypoint="renamed:answer")
    repo.git("add", "-A")
    assert repo.jobs.gate("main").data["gain"]["estimate"] == 0


def test_a_project_in_a_subfolder(repo, monkeypatch):
    repo.write("shared/level.txt", "3")
    repo.agent(PLAIN.format("int(open('../../shared/level.txt').read())"))
    (repo.root / "apps/bot").mkdir(parents=True)
    repo.git("mv", "agent", "board.jsonl", "pyproject.toml", "apps/bot")
    commit(repo)
    repo.write("elsewhere.py", "")
    commit(repo)
    data = gate(repo, "apps/bot", ref="HEAD~1").data
    assert (data["verdict"], data["not_compared"]) == ("unchanged", ["elsewhere.py"])
    assert "has no file in" in gate(repo, "apps/bot", ref="HEAD~2", status=4).text
    repo.write("apps/bot/agent/core.py", PLAIN.format(2))
    monkeypatch.chdir(repo.root / "apps/bot")
    assert gate(repo, status=1).data["broken_entries"] == ["q3"]


def test_the_base_can_run_in_another_environment(repo, tmp_path):
    repo.agent(
        "try:\n from old_sdk import LEVEL as L\nexcept ImportError:\n L = 1\n" + PLAIN.format("L")
    )
    commit(repo)
    venv.create(tmp_path / "old", symlinks=True)
    (next((tmp_path / "old").glob("lib/*/site-packages")) / "old_sdk.py").write_text("LEVEL = 2")
    assert gate(repo, f"--zicato-base-python={tmp_path}/old/bin/python", status=1).data[
        "broken_entries"
    ] == ["q2"]
    assert "not a Python" in gate(repo, "--zicato-base-python=nowhere", status=4).text


@pytest.mark.parametrize(
    "selection", [("-k", "q1 or q6"), ("board.jsonl::q1", "board.jsonl::q6", "-n", "2")]
)
@pytest.mark.slow_variants
def test_a_selection_is_allowed_and_said(repo, selection):
    repo.agent(PLAIN.format(2))
    assert "only 2 of the board's 6 entries" in gate(repo, *selection).text
    assert "nothing to compare" in gate(repo, "-k", "none", status=4).text


@pytest.mark.slow_variants
@pytest.mark.parametrize("obstacle", ["outage", "cap", "low cap", "skip", "grader", "base"])
def test_no_verdict_is_never_green(repo, obstacle):
    flags = {"cap": ["--zicato-max-runs=30"], "low cap": ["--zicato-max-runs=3"]}.get(obstacle, [])
    if obstacle == "base":
        repo.agent("def answer(m): raise KeyError")
        commit(repo)
    repo.agent(PLAIN.format(4))
    if obstacle == "outage":
        repo.agent("import zicato\ndef answer(m): raise zicato.InfrastructureError(retry=False)")
    elif obstacle == "skip":
        repo.write("conftest.py", "import pytest\ndef pytest_runtest_setup(item): pytest.skip()")
    elif obstacle == "grader":
        repo.write("checks.py", "def ok(run): return {'no': True}[run.final_output]")
        repo.board(entry("q4", "4", "checks:ok", "predicate"))
    result = gate(repo, *flags, "--zicato-markdown=gate.md", status=2)
    assert result.data["verdict"] == "undecided"
    assert "FAILED board.jsonl::gate[verdict]" in result.text
    assert "no verdict" in repo.read("gate.md")


def test_a_head_that_cannot_import_is_worse(repo):
    repo.agent("def answer(")
    assert repo.jobs.gate("main", status=1).data["verdict"] == "worse"


@pytest.mark.slow
def test_a_missing_ref_names_a_command_that_fetches_it(repo, monkeypatch, tmp_path):
    assert "git fetch origin nope:nope" in gate(repo, ref="nope", status=4).text
    repo.git("checkout", "-b", "feature")
    repo.agent(PLAIN.format(4))
    commit(repo)
    for ref in ("origin/main", "HEAD~1", "main"):
        clone = tmp_path / ref.replace("/", "-")
        repo.git("clone", "--depth=1", f"file://{repo.root}", str(clone))
        monkeypatch.chdir(clone)
        message = gate(repo, ref=ref, status=4).stderr.str()
        assert "shallow clone" in message
        subprocess.run(message.partition("fetch it: ")[2].split(), check=True, capture_output=True)
        assert gate(repo, ref=ref).data["verdict"] == "better"


def test_outside_a_repository_and_with_flags_of_another_mode(lab):
    assert "git init" in gate(lab, status=4).text
    assert (
        "--zicato-rounds has no effect with --zicato-gate"
        in gate(lab, "--zicato-rounds=2", status=4).text
    )


def test_users_text_stays_text_in_the_markdown(repo):
    hostile = "a | b\n# h <img src=x> [l](http://x.example) @someone `c` #12"
    repo.agent("def answer(message): return 'yes'")
    repo.board(entry("q1", hostile))
    commit(repo)
    repo.agent("def answer(message): return message")
    gate(repo, "--zicato-markdown=gate.md", status=1)
    (row,) = (line for line in repo.read("gate.md").splitlines() if line.startswith("| q1"))
    assert row.replace("\\|", "").count("|") == 4
    assert not [x for x in (" <img", " [l]", "@someone", " `c", "http://x", "#12") if x in row]


def test_the_command_and_its_cost(repo):
    repo.agent(PLAIN.format(2))
    cost = repo.cli_json("cost", "--gate")
    assert (cost["min_runs"], cost["max_runs"]) == (2 * 12, (16 + 2 + 16) * 12)
    assert (
        repo.cli_json("cost", "--gate", "--require", "improvement")["max_runs"]
        == (32 + 2 + 16) * 12
    )
    assert "Broken: q3: expected 'yes', got 'no'" in repo.cli("gate", "main", "-q", status=1).stdout


@pytest.mark.slow
def test_error_rates():
    def blocked(points, trials):
        return statistics.fmean(ci_gate.gate(seed, points)[0] for seed in range(trials))

    assert blocked(0, 200) <= 0.05
    assert blocked(None, 60) >= 0.95
    assert blocked(-10, 60) >= 0.95


def test_entries_run_against_a_commit_or_a_stored_generation(repo):
    repo.configure(mutable_trees=["agent"])
    repo.agent(AGENT)
    repo.scoring(overfitting={"enabled": False})
    repo.propose({"level": 5})
    repo.jobs.evolve()
    for name, passed in {"main": 3, "v1": 5, "e0:v0": 1}.items():
        repo.pytest("board.jsonl", f"--zicato-generation={name}").assert_outcomes(
            passed=passed, failed=6 - passed
        )
    result = repo.pytest("board.jsonl", "--zicato-generation=v7")
    assert (result.ret, 'no generation "v7"' in result.text) == (4, True)


def test_a_child_python_of_the_base_runs_the_base(repo, monkeypatch):
    repo.write("src/bot/cli.py", "import sys\n" + PLAIN.format(1) + "print(answer(sys.argv[1]))")
    repo.write("src/bot/__init__.py", "")
    repo.agent(
        "import subprocess, sys\ndef answer(m): return subprocess.check_output([sys.executable, "
        "'-m', 'bot.cli', m], text=True)"
    )
    commit(repo)
    repo.write("src/bot/cli.py", "print('no')")
    monkeypatch.setenv("PYTHONPATH", str(repo.root / "src"))  # as an editable install would
    repo.pytest("board.jsonl::q1", "--zicato-generation=main").assert_outcomes(passed=1)


@pytest.mark.slow
def test_an_editable_install_under_another_name_runs_the_base(repo, monkeypatch):
    repo.configure(entrypoint="renamed.core:answer")
    hook = repo.write(
        "../renaming/sitecustomize.py",
        f"""
        import importlib.util, sys

        class Editable:
            def find_spec(name, path=None, target=None):
                if name == "renamed":
                    home = {str(repo.root / "agent/__init__.py")!r}
                    return importlib.util.spec_from_file_location(name, home)

        sys.meta_path.append(Editable)
        """,
    )
    commit(repo)
    repo.agent(PLAIN.format(2))
    monkeypatch.setenv("PYTHONPATH", str(hook.parent))
    assert repo.job("--zicato-gate=main", status=1, in_subprocess=True).data["broken_entries"] == [
        "q3"
    ]


def test_changed_answers_and_what_was_not_compared_are_named(repo):
    repo.write("gold.txt", "yes")
    repo.write("checks.py", "def ok(run): return run.final_output == open('gold.txt').read()")
    repo.board(entry("q1", "1", "checks:ok", "predicate"))
    repo.configure(mutable_trees=["agent"])
    commit(repo)
    repo.write("gold.txt", "no")
    repo.write("agent/rules.csv", "")
    result = repo.jobs.gate("main")
    assert result.data["contract_changes"] == ["Graders changed: gold.txt"]
    result.stdout.fnmatch_lines(["CHECK: Not compared *: agent/rules.csv"])
    assert "not one commit" in gate(repo, ref="main...HEAD", status=4).text
