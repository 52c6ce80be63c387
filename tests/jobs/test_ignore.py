"""`ignore`: a change to such files costs no run, and a list that is wrong shows."""

import os
import shutil

import pytest
from lab import AGENT, NO_HOLDOUT

from zicato.contract.settings import load_project
from zicato.source.ignore import IgnoreList

READER = """
import glob, os, subprocess
from pathlib import Path

def attempt(read):
    try:
        return read()
    except OSError:
        return 3

def answer(message):
    return "yes" if int(message) <= int({level}) else "no"
"""


@pytest.fixture
def repo(lab):
    lab.configure(ignore=["README.md", ".github/**", "docs/"])
    for name in ("README.md", ".github/workflows/ci.yml", "docs/level.md"):
        lab.write(name, "3")
    lab.commit()
    return lab


def change_a_reader(lab, level):
    """Commit an agent whose level is this expression, and make a harmless change to it."""
    lab.agent(READER.format(level=level))
    lab.commit()
    lab.agent(READER.format(level=level) + "# a comment\n")


def test_a_change_to_ignored_files_alone_makes_no_run(repo):
    repo.write("README.md", "edited")
    repo.write("docs/new/page.md", "added")
    repo.git("rm", "-q", ".github/workflows/ci.yml")
    done = repo.jobs.gate()
    assert (done.data["verdict"], done.data["runs"]["executed"]) == ("unchanged", 0)
    assert "have changed: .github/workflows/ci.yml, README.md, docs/new/page.md" in done.text


@pytest.mark.parametrize(
    ("pattern", "ignored"),
    [
        ("docs/", ["docs/a.md", "docs/deep/b.png"]),
        ("docs", ["docs/a.md", "docs/deep/b.png"]),
        ("docs\\deep\\*", ["docs/deep/b.png"]),
        ("./README.md", ["README.md"]),
        ("*.md", ["README.md"]),
        ("**/*.md", ["README.md", "docs/a.md"]),
        ("**", ["README.md", "agent/logo.png", "docs/a.md", "docs/deep/b.png"]),
    ],
)
def test_patterns_never_cover_mutable_source_or_the_contract(lab, pattern, ignored):
    names = ["README.md", "docs/a.md", "docs/deep/b.png", "agent/logo.png", "agent/prompt.md"]
    for name in [*names, "brief.md", "scoring.json", "docs/conftest.py", ".env"]:
        lab.write(name, "")
    lab.configure(ignore=[pattern])
    ignore = IgnoreList(load_project(lab.root))
    assert ignore.files([]) == ignored == sorted(name for name in names if name in ignore)


@pytest.mark.parametrize(
    ("level", "named"),
    [
        ("attempt(lambda: open('README.md').read())", "opened README.md"),
        ("open('README.md').read() if message == '2' else 3", "opened README.md"),
        ("open('{root}/README.md').read()", "opened README.md"),
        (
            "max([3, *(int(open(p).read()) for p in glob.glob('docs/*.md'))])",
            "opened docs/level.md",
        ),
        ("subprocess.check_output(['cat', 'README.md']) if message == '2' else 3", "looking for"),
    ],
    ids=["caught", "both_crash", "absolute", "directory", "other_program"],
)
@pytest.mark.slow_variants
def test_a_run_that_needs_an_ignored_file_stops_the_gate(repo, level, named):
    if "subprocess" in level:
        skip_without_access_times(repo)
    change_a_reader(repo, level.format(root=repo.root))
    data = repo.jobs.gate(status=2).data
    assert data["verdict"] == "undecided"
    assert named in data["stopped"]
    assert "`ignore`" in data["stopped"]


def skip_without_access_times(lab):
    link = lab.root.parent / f"{lab.root.name}.link"
    link.symlink_to("nowhere")
    os.utime(link, (0, 0), follow_symlinks=False)
    if not link.exists() and not link.lstat().st_atime:
        pytest.skip("this file system does not record when a link is followed")


@pytest.mark.slow
def test_an_ignored_file_does_not_exist_and_looking_for_it_is_warned_of(repo):
    skip_without_access_times(repo)
    change_a_reader(repo, "0 if os.path.exists('README.md') else 4")
    done = repo.jobs.gate()
    assert done.data["pass_rate"]["after"] == 1
    assert "looked for a file that `ignore`" in done.text


@pytest.mark.slow
def test_a_run_that_leaves_ignored_files_alone_gets_no_warning(repo, monkeypatch):
    monkeypatch.setenv("WORKFLOW", f"{repo.root}/.github/workflows/ci.yml")
    change_a_reader(repo, "Path('notes').write_text('abc')")  # its checkout is backed up
    repo.write("README.md", "edited")
    assert "`ignore`" not in repo.jobs.gate().text


@pytest.mark.parametrize(
    ("level", "status", "said"),
    [
        ("open('level.txt').read() if os.path.exists('level.txt') else 3", 2, "opened level.txt"),
        ("subprocess.check_output(['cat', 'level.txt'])", 1, "q3"),
    ],
)
@pytest.mark.slow_variants
def test_a_change_cannot_exempt_itself(repo, level, status, said):
    repo.write("level.txt", "3")
    change_a_reader(repo, level)
    repo.write("level.txt", "2")
    repo.configure(ignore=["level.txt"])
    done = repo.jobs.gate(status=status)
    assert said in done.text
    assert done.data["contract_changes"] == ["Added to ignore: level.txt"]


@pytest.mark.slow
def test_mutable_source_is_compared_whatever_the_list_says(repo):
    repo.configure(ignore=["**/*.md"])
    repo.write("agent/level.md", "3")
    repo.agent(READER.format(level="open('agent/level.md').read()"))
    repo.commit()
    repo.write("agent/level.md", "2")
    done = repo.jobs.gate(status=1)
    assert "ignore: does not apply to agent/level.md" in done.text


@pytest.mark.slow
def test_a_project_in_a_subdirectory_also_ignores_from_the_top(repo, monkeypatch):
    repo.agent(READER.format(level="open('../../README.md').read()"))
    repo.write("apps/bot/README.md", "")
    repo.git("mv", "agent", "board.jsonl", "pyproject.toml", "apps/bot")
    repo.commit()
    for name in ("README.md", "apps/bot/README.md", ".github/workflows/ci.yml"):
        repo.write(name, "2")
    monkeypatch.chdir(repo.root / "apps/bot")
    data = repo.jobs.gate().data
    assert (data["verdict"], data["not_compared"]) == ("unchanged", [])
    repo.write("apps/bot/agent/__init__.py", "# a comment")
    assert "opened ../../README.md" in repo.jobs.gate(status=2).data["stopped"]


@pytest.mark.slow
def test_evolve_keeps_its_epoch_and_its_own_tests_still_see_the_files(lab):
    lab.write("README.md", "3")
    command = ["grep", "-q", "3", "README.md"]
    lab.scoring(**NO_HOLDOUT, regression_gate_enabled=True, regression_test_command=command)
    lab.propose({"level": 2}, {"level": 3}, {"level": 4})
    lab.jobs.evolve()
    lab.configure(ignore=["README.md"])
    assert lab.jobs.evolve().decisions == ["promoted"]
    assert [path.name for path in lab.root.glob(".zicato/epochs/*")] == ["e0"]


@pytest.mark.slow
def test_evolve_stops_if_the_harness_reads_an_ignored_file(repo):
    repo.agent(f"{AGENT}\nopen('README.md').close()\n")
    repo.propose({"level": 2})
    assert "opened README.md, which `ignore`" in repo.jobs.evolve(status=2).text


@pytest.mark.slow
def test_a_worker_on_another_machine_leaves_them_out_too(repo, tmp_path):
    repo.write("docs/level.bin", "3")
    change_a_reader(repo, "attempt(lambda: open('docs/level.bin').read())")
    shutil.copytree(repo.root / "docs", tmp_path / "docs")
    flags = ["--zicato-gate=HEAD", "-d", f"--tx=popen//chdir={tmp_path}"]
    assert "opened docs/level.bin" in repo.job(*flags, status=2, in_subprocess=True).text
