"""Each side of a comparison runs in a checkout that differs from the other only by the change."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from lab import AGENT, NO_HOLDOUT, entry, questions

from zicato.engine.stops import StopCode
from zicato.running.checkouts import frozen

UNUSED = '# zicato:mutable id="level" min=0 max=9\nLEVEL = 1\n'


def reading(expression):
    """A harness whose level is the number that `expression` gives, as text."""
    return (
        f"{UNUSED}import os, subprocess, sys\nfrom pathlib import Path\n"
        f"def answer(m): return 'yes' if int(m) <= int({expression}) else 'no'\n"
    )


def gate(lab, *flags, status=0):
    return lab.job("--zicato-gate=HEAD", *flags, status=status)


def save_while_proposing(lab, name, text):
    """Have the second round's proposer, whose change does nothing, save a file as a user would."""
    lab.propose({"level": 2}, {"level": 3})
    save = f"    if request.round_index: open({str(lab.root / name)!r}, 'w').write({text!r})\n"
    lab.write("scripted.py", lab.read("scripted.py").replace("    calls += 1\n", save))


@pytest.mark.parametrize(
    ("name", "before", "after", "expression"),
    [
        ("tools.py", "N = 1", "N = 4", "__import__('tools').N"),
        ("data/n.bin", "1", "4", "open('data/n.bin').read()"),
        ("data/new.bin", None, "4", "1 + 3 * os.path.exists('data/new.bin')"),
    ],
)
@pytest.mark.slow_variants
def test_an_edit_during_evolve_reaches_neither_side(lab, name, before, after, expression):
    lab.agent(reading(expression))
    lab.write(name if before else "data/other.bin", before or "")
    save_while_proposing(lab, name, after)
    lab.commit()
    assert lab.jobs.evolve(rounds=2).decisions == ["rejected", "rejected"]
    assert lab.read(name) == after


@pytest.mark.parametrize("name", ["model.bin", ".env", "gold.txt"])
@pytest.mark.slow_variants
def test_a_file_that_cannot_be_frozen_stops_the_job_when_it_changes(lab, monkeypatch, name):
    monkeypatch.setattr(frozen, "MOST_BYTES", 10_000)
    lab.write(name, "1".ljust(20_000 if name == "model.bin" else 1))
    lab.write("checks.py", "def ok(run): return int(run.input) <= int(open('gold.txt').read())")
    if name == "gold.txt":
        lab.board(*questions(4, kind="predicate", expected="checks:ok"))
    else:
        lab.agent(reading(f"open({name!r}).read()"))
    save_while_proposing(lab, name, "4 ")
    lab.commit()
    result = lab.jobs.evolve(rounds=2, status=2)
    assert result.decisions == ["rejected", "pending"]
    assert result.stop is StopCode.FILE_CHANGED
    assert result.data["stopped"].startswith(f"{name} changed")


@pytest.fixture
def prompted(lab):
    """A committed level of 4, in a file that the working tree lowers to 1."""

    def prepare(expression):
        lab.agent(reading(expression))
        lab.write("prompts/level.md", "4")
        lab.commit()
        lab.write("prompts/level.md", "1")

    return prepare


@pytest.mark.parametrize(
    "expression",
    [
        "Path(os.environ['PROMPTS'], 'level.md').read_text()",
        "Path(os.environ['ADDRESS'].removeprefix('file://')).read_text()",
        "subprocess.check_output('cat $PROMPTS/level.md', shell=True)",
        "open('absolute/level.md').read()",
        "open('agent/linked.md').read()",
        "open('node_modules/@us/prompts/level.md').read()",
    ],
)
@pytest.mark.slow_variants
def test_no_variable_or_link_leads_the_base_to_the_head(lab, prompted, monkeypatch, expression):
    monkeypatch.setenv("PROMPTS", str(lab.root / "prompts"))
    monkeypatch.setenv("ADDRESS", f"file://{lab.root}/prompts/level.md")
    (lab.root / "agent/linked.md").symlink_to("../prompts/level.md")
    prompted(expression)
    (lab.root / "absolute").symlink_to(lab.root / "prompts")
    (lab.root / "node_modules/@us").mkdir(parents=True)
    (lab.root / "node_modules/@us/prompts").symlink_to("../../prompts")
    assert lab.jobs.gate(status=1).data["broken_entries"] == ["q2", "q3", "q4"]


def test_a_mutable_tree_that_is_a_link_is_taken_from_the_commit(lab):
    (lab.root / "agent").rename(lab.root / "real")
    (lab.root / "agent").symlink_to("real")
    lab.commit()
    lab.agent(AGENT.replace("= 1", "= 0"))
    assert lab.jobs.gate(status=1).data["broken_entries"] == ["q1"]


@pytest.mark.parametrize("in_a_child", [False, True])
def test_a_path_written_into_the_code_is_noticed(lab, prompted, in_a_child):
    read = f"open({str(lab.root / 'prompts/level.md')!r}).read()"
    child = f"subprocess.check_output([sys.executable, '-c', {f'print({read})'!r}], env={{}})"
    prompted(child if in_a_child else read)
    assert (
        "it opened prompts/level.md in the working tree" in lab.jobs.gate(status=2).data["stopped"]
    )


CONFTEST = """
import os, pytest
from models import MODEL
NAME = "MODEL"
def pytest_report_header(): return os.environ.get("CI")
@pytest.fixture(autouse=True)
def model(monkeypatch): monkeypatch.setenv(NAME, MODEL)
"""


@pytest.mark.parametrize(
    ("name", "before", "after", "status"),
    [
        ("conftest.py", '"MODEL"', '"OTHER"', 2),
        ("models.py", "big", "tiny", 2),
        ("conftest.py", '"CI"', '"USER"', 0),
    ],
)
@pytest.mark.slow_variants
def test_a_change_that_only_pytest_applies_is_never_passed_in_silence(
    lab, name, before, after, status
):
    lab.write("conftest.py", CONFTEST)
    lab.write("models.py", "MODEL = 'big'")
    lab.commit()
    lab.write(name, lab.read(name).replace(before, after))
    result = gate(lab, status=status)
    assert f"{name} change" in result.text
    assert bool(result.data["runs"]["executed"]) == (status == 0)


def test_a_model_on_the_command_line_is_said_to_serve_both_sides(lab):
    lab.write("llms.py", "a = b = print")
    lab.commit()
    flag = "--zicato-harness-call-llm=llms:a"
    assert "applies to both sides" in gate(lab, flag).text
    lab.configure(harness_call_llm="llms:b")
    assert "Drop the flag" in gate(lab, flag, status=2).text


@pytest.fixture
def monorepo(lab, monkeypatch):
    """The project is in apps/bot, and libs/ has the level that its harness uses."""

    def prepare(expression):
        lab.agent(reading(expression))
        (lab.root / "apps/bot").mkdir(parents=True)
        for name in ("agent", "board.jsonl", "pyproject.toml"):
            shutil.move(lab.root / name, lab.root / "apps/bot")
        lab.write("libs/levels.py", "from limits import N")
        lab.write("libs/limits.py", "N = 4")
        lab.write("website/index.md", "")
        lab.commit()
        monkeypatch.chdir(lab.root / "apps/bot")

    return prepare


@pytest.mark.parametrize(
    ("on_the_path", "expression"),
    [
        (True, "__import__('levels').N"),
        (True, "subprocess.getoutput(sys.executable + ' -c \"import levels; print(levels.N)\"')"),
        (False, "(Path(__file__).resolve().parents[3] / 'libs/limits.py').read_text()[-1]"),
    ],
)
@pytest.mark.slow_variants
def test_a_sibling_that_the_harness_uses_is_compared(
    lab, monorepo, monkeypatch, on_the_path, expression
):
    if on_the_path:
        monkeypatch.syspath_prepend(lab.root / "libs")
    monorepo(expression)
    lab.write("website/index.md", "New.")
    assert lab.jobs.gate().data["verdict"] == "unchanged"
    lab.write("libs/limits.py", "N = 3")
    data = lab.jobs.gate(status=1).data
    assert (data["broken_entries"], data["not_compared"]) == (["q4"], ["website/index.md"])


def test_a_submodule_is_compared_even_if_git_is_told_to_ignore_it(lab, tmp_path):
    def git(folder, *arguments):
        lab.git("-C", str(folder), *arguments)

    (tmp_path / "level.txt").write_text("4")
    git(tmp_path, "init", "-q"), git(tmp_path, "add", "."), git(tmp_path, "commit", "-qm", "4")
    lab.agent(reading("open('lib/level.txt').read()"))
    lab.git("init", "-q")
    lab.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path), "lib")
    lab.git("config", "-f", ".gitmodules", "submodule.lib.ignore", "all")
    lab.commit()
    lab.write("lib/level.txt", "3")
    git("lib", "commit", "-qam", "3")
    result = lab.jobs.gate(status=1)
    assert result.data["broken_entries"] == ["q4"]
    assert "includes changes in lib/level.txt" in result.text

    lab.git("update-index", "--cacheinfo", f"160000,{'1' * 40},lib")
    lab.git("commit", "-qm", "a commit that lib has not fetched")
    assert "the submodule lib lacks" in lab.jobs.gate(status=2).text


def test_line_ends_that_git_converts_are_the_same_on_both_sides(lab):
    lab.agent(
        reading("4 - sum(Path(n).read_bytes().count(13) for n in ('same.txt', 'edited.txt'))")
    )
    lab.write("same.txt", "a\n"), lab.write("edited.txt", "a\n")
    lab.commit()
    lab.git("config", "core.autocrlf", "true")
    lab.write("edited.txt", "b\n")
    assert lab.jobs.gate().data["pass_rate"]["before"] == 1


def test_an_edit_that_git_is_told_to_overlook_is_compared(lab, prompted):
    prompted("open('prompts/level.md').read()")
    lab.git("update-index", "--assume-unchanged", "prompts/level.md")
    assert lab.jobs.gate(status=1).data["verdict"] == "worse"


def test_the_variables_of_a_git_hook_do_not_move_the_repository(lab, monorepo, monkeypatch):
    monorepo("4")
    lab.write("apps/bot/agent/core.py", reading("3"))
    monkeypatch.setenv("GIT_DIR", str(lab.root / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", ".git/index")
    data = lab.jobs.gate(status=1).data
    assert (data["broken_entries"], data["contract_changes"]) == (["q4"], [])


WRITER = """
import os, time
from pathlib import Path

Path("index.dat").write_text("built at import")

def answer(message):
    memo, seen = Path(__file__).with_name("cache") / "memo", os.path.exists("scratch")
    found = [memo.exists(), seen, Path("index.dat").read_text(), Path("state.json").read_text()]
    time.sleep(0.05)
    memo.parent.mkdir(exist_ok=True)
    for path in (memo, Path("scratch"), Path("index.dat"), Path("state.json")):
        path.write_text(message)
    with open("logs/runs.log", "a") as log:
        log.write(".")
    return str(found)
"""


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("-n", "2", "--zicato-concurrency=4")])
def test_no_run_finds_what_an_earlier_one_wrote(lab, flags):
    lab.agent(UNUSED + WRITER)
    lab.board(*questions(8))
    lab.scoring(**NO_HOLDOUT)
    lab.write("state.json", "{}")
    lab.write("logs/.gitignore", "*\n!.gitignore\n")
    lab.write("agent/cache/.gitkeep", "")
    lab.commit()
    result = lab.evolve(*flags)
    replies = [json.loads(p.read_text())["transcript"][1]["content"] for p in lab.stored_runs()]
    assert replies.count("[False, False, 'built at import', '{}']") >= 16 - 3 * bool(flags)
    assert "a run wrote agent/cache" in result.text
    assert (lab.read("logs/runs.log"), lab.read("state.json")) == ("." * 16, "{}")


def test_a_shared_file_that_runs_write_is_kept_and_named_if_they_read_it(lab):
    lab.agent(reading("open('memo.txt').read()[0] + open('memo.txt', 'a').write('.') * ''"))
    lab.commit()
    lab.write("memo.txt", "1")
    assert "runs read memo.txt, which has changed" in lab.jobs.evolve().text
    assert lab.read("memo.txt") == "1........"


def test_a_log_that_the_import_opens_costs_no_further_import(lab):
    logs = "import logging\nlogging.basicConfig(filename='agent.log', level=0)\n"
    lab.agent(logs + AGENT.replace("    return", "    logging.info(message)\n    return"))
    assert "a run wrote" not in lab.jobs.evolve().text


def test_no_run_can_read_the_right_answers(lab):
    lab.write(
        "test_agent.py",
        "import pytest\n@pytest.mark.zicato\ndef test_it(harness): assert harness('1')",
    )
    lab.agent(
        f"{UNUSED}import os\ndef answer(m):\n"
        f"    if m == '2': open({str(lab.root / 'board.jsonl')!r})\n"
        "    return ' '.join(sorted(os.listdir()))"
    )
    lab.board(entry("q1"), entry("q2"), entry("q3"))
    lab.evolve()
    seen = set(lab.run_record("v1", "q1")["transcript"][1]["content"].split())
    assert "agent" in seen
    assert seen.isdisjoint(["board.jsonl", ".zicato", "test_agent.py"])
    assert "may not open board.jsonl" in lab.run_record("v1", "q2")["error"]


def test_a_long_temporary_directory_is_no_obstacle(lab, tmp_path):
    (long := tmp_path / ("x" * 120)).mkdir()
    command = [sys.executable, "-m", "pytest", "board.jsonl::q1"]
    subprocess.run(command, env=os.environ | {"TMPDIR": str(long)}, check=True, capture_output=True)


def test_a_repository_of_another_owner_is_refused_with_gits_own_advice(lab, monkeypatch):
    lab.commit()
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    lab.pytest("board.jsonl::q1").assert_outcomes(passed=1)
    for said in (lab.refused(), gate(lab, status=4).text):
        assert "dubious ownership" in said
        assert "safe.directory" in said
