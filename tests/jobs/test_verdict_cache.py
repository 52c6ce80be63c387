"""`--zicato-cache`: the same comparison is paid for once, and any other is made anew."""

import json
import re
import shutil
import sys
import tempfile
import time
import venv
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from lab import AGENT, entry, questions

from zicato.contract.loading import load_contract, read_texts
from zicato.contract.settings import load_project
from zicato.engine.runner import local_runner
from zicato.errors import ConfigError
from zicato.jobs.gate import verdict_cache
from zicato.jobs.gate.inputs import verdict_key
from zicato.jobs.gate.sides import make_sides
from zicato.jobs.packages import installed_packages
from zicato.report.html.gate_page import gate_report
from zicato.report.markdown.gate import gate_markdown
from zicato.source.revision import read_revision

CACHE = Path("verdicts")
DAY = 24 * 3600


@pytest.fixture
def repo(lab):
    """A project whose working tree breaks the first of two entries."""
    lab.configure(ignore=["README.md", "docs"])
    lab.board(*questions(2))
    lab.write("README.md", "")
    lab.write("data.bin", "")
    lab.commit()
    lab.agent(AGENT.replace("= 1", "= 0"))
    return lab


def gate(lab, *, status=1, cache=CACHE, **options):
    return lab.jobs.gate(status=status, cache=cache.absolute(), **options)


def is_reused(lab, **options):
    data = gate(lab, **options).data
    assert data["reused"] == (data["runs"]["executed"] == 0)
    return data["reused"]


def kept(lab):
    return sorted(lab.root.glob("verdicts/*/*.verdict"))


def test_a_repeated_verdict_reads_the_same_and_costs_nothing(repo, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "an-important-key-123")
    repo.agent("""
        import os

        def answer(message, ctx):
            ctx.usage(10, 5)
            open("notes", "w").close()
            return os.environ["MY_API_KEY"]
        """)
    first, second = (gate(repo, cache_key="a-private-name") for _ in range(2))
    differing = {key for key in first.data if first.data[key] != second.data[key]}
    assert differing == {"reused", "reused_from", "runs", "usage"}
    assert (first.data["reused"], second.data["reused"]) == (False, True)
    assert (second.data["runs"]["executed"], second.data["usage"]["tokens"]) == (0, 0)
    when = second.data["reused_from"][:16].replace("T", " ")
    assert f"Reused the verdict of {when} UTC" in second.text
    assert "a run wrote notes" in second.text

    project = load_project(repo.root)
    board = load_contract(project, read_texts(project), None).board
    as_if_new = replace(second.result, reused_from=None, spending=first.result.spending)
    assert gate_report(as_if_new, board) == gate_report(first.result, board)
    assert gate_markdown(as_if_new, "b") == gate_markdown(first.result, "b")
    assert when in gate_report(second.result, board)
    assert when in gate_markdown(second.result, "b")

    [file] = kept(repo)
    assert not re.search(f"an-important-key|a-private-name|{repo.root}", file.read_text())
    assert "verdicts" not in repo.git("status", "--short")


def test_a_new_commit_in_another_directory_with_an_ignored_edit_hits(repo, tmp_path, monkeypatch):
    cache = repo.root / CACHE
    assert not is_reused(repo)
    repo.write("README.md", "edited")
    repo.write("docs/new.md", "added")
    repo.commit()
    repo.git("clone", "-q", ".", str(tmp_path / "clone"))
    monkeypatch.chdir(tmp_path / "clone")
    assert is_reused(repo, cache=cache, ref="HEAD^1", concurrency=2, max_runs=1)


@pytest.mark.slow
def test_options_that_could_change_the_verdict_miss(repo, tmp_path):
    repo.write("models.py", "def echo(system, user, name): return user")
    repo.git("add", "models.py")
    repo.git("commit", "-qm", "a model")
    venv.create(tmp_path / "old", symlinks=True)
    python = str(tmp_path / "old/bin/python")
    for options in (
        {},
        {"seed": 1},
        {"cache_key": "another model"},
        {"require_improvement": True},
        {"harness_call_llm": "models:echo"},
        {"auxiliary_call_llm": "models:echo"},
        {"base_python": python},
    ):
        assert not is_reused(repo, **options), options
    assert is_reused(repo, base_python=python)
    (next(tmp_path.glob("old/lib/*/site-packages")) / "sdk-2.0.dist-info").mkdir()
    assert not is_reused(repo, base_python=python)
    assert is_reused(repo)


@pytest.mark.slow
def test_under_pytest_the_selection_counts_and_workers_and_reports_do_not(repo):
    def run(*flags):
        outputs = ["--zicato-markdown=gate.md", "--junitxml=runs.xml"]
        return repo.job("--zicato-gate=HEAD", "--zicato-cache=.", *outputs, *flags, status=1)

    assert not run("-n", "2").data["reused"]
    again = run()
    assert again.data["reused"]
    assert "1 failed" in again.text
    assert not run("-k", "q1").data["reused"]


@pytest.mark.slow
def test_files_that_only_runs_or_graders_show_to_matter_miss(repo):
    repo.write("index.log", "0")  # git ignores it
    repo.write("docs/right.txt", "yes")
    repo.write("graders.py", "def ok(r): return r.final_output == open('docs/right.txt').read()")
    repo.board(entry("q1", "1", "graders:ok", "predicate"))
    repo.agent(AGENT.replace("= 1", "= int(open('index.log').read())"))
    assert not is_reused(repo)
    repo.write("unread.log", "")
    assert is_reused(repo)
    repo.write("index.log", "1")
    assert not is_reused(repo, status=0)
    repo.write("docs/right.txt", "no")
    assert not is_reused(repo, status=0)


@pytest.mark.slow
def test_a_file_that_a_run_looked_for_in_vain_misses_once_it_exists(repo):
    repo.write(".gitignore", repo.read(".gitignore") + "local\n")
    repo.agent("def answer(m):\n try: return open('local/a').read()\n except OSError: return 'yes'")
    assert not is_reused(repo, status=0)
    assert is_reused(repo, status=0)
    repo.write("local/a", "no")
    assert not is_reused(repo)


def test_undecided_is_never_kept(repo):
    assert gate(repo, status=2, max_runs=5).data["verdict"] == "undecided"
    assert not kept(repo)


def test_a_verdict_expires_and_a_damaged_or_foreign_file_is_a_miss(repo, monkeypatch):
    gate(repo)
    [file] = kept(repo)
    cache = verdict_cache.VerdictCache(repo.root / CACHE)
    key, intact = file.name[:64], file.read_bytes()
    for damaged in (b"", b"\xff\n{", intact[:-9], intact.replace(b'"worse"', b'"better"')):
        file.write_bytes(damaged)
        assert not list(cache.find(key))
    file.write_bytes(intact)
    shutil.copy(file, file.with_name(file.name.replace(key, "0" * 64)))
    assert not list(cache.find("0" * 64))

    def after(days):
        clock = SimpleNamespace(time=lambda: time.time() + days * DAY)
        monkeypatch.setattr(verdict_cache, "time", clock)
        return list(cache.find(key))

    users_own = repo.write(file.with_name("notes.verdict"), "")
    assert after(6.9)
    assert not after(7.1)
    assert kept(repo) == [users_own]


@pytest.mark.slow
def test_a_cache_that_cannot_be_used(repo):
    with pytest.raises(ConfigError, match="not a directory"):
        gate(repo, cache=Path("README.md/verdicts"))
    with pytest.raises(ConfigError, match="no effect without --zicato-cache"):
        repo.jobs.gate(cache_key="model")
    repo.write("verdicts/zicato-verdicts", "a file is in the way")
    assert "the verdict was not kept" in gate(repo).text


def key_of(root):
    project = load_project(root)
    contract = load_contract(project, read_texts(project), None)
    with local_runner(project, contract) as runner:
        revision = read_revision(project, "HEAD")
        sides = make_sides(project, revision, lambda: runner.pool.frozen.siblings)
        return verdict_key(runner, contract, sides, options=[], base_python=None, outputs=[])


SEEN = ["agent/more.py", "prompt.md", "data.bin", "new/untracked.csv", ".env", "conftest.py"]
UNSEEN = ["README.md", "docs/page.md", "docs/tool.py", "debug.log", ".zicato/notes.json"]


@pytest.mark.slow
@settings(
    max_examples=6,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    first=st.dictionaries(st.sampled_from(SEEN + UNSEEN), st.sampled_from("12"), max_size=4),
    edit=st.sampled_from(SEEN),
    unseen=st.dictionaries(st.sampled_from(UNSEEN), st.sampled_from("34"), min_size=1),
)
def test_the_key_changes_exactly_when_a_file_that_runs_see_does(repo, first, edit, unseen):
    with tempfile.TemporaryDirectory() as folder:

        def key(name, files):
            root = shutil.copytree(repo.root, Path(folder, name))
            for path, text in files.items():
                repo.write(root / path, text)
            return key_of(root)

        assert key("a", first) == key("b", first | unseen) != key("c", first | {edit: "5"})


@pytest.mark.slow
def test_the_key_covers_the_base_siblings_submodules_and_modes(repo, tmp_path):
    repo.git("init", "-q", str(tmp_path))
    repo.git("-C", str(tmp_path), "commit", "-q", "--allow-empty", "-m", "empty")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path), "bot/lib")
    repo.write("agent/paths.py", "SHARED = '../shared'")
    repo.git("add", "agent")
    repo.git("mv", "agent", "board.jsonl", "pyproject.toml", "data.bin", "bot")
    repo.write("shared/a.bin", "")
    repo.commit()
    project = repo.root / "bot"
    keys = [key_of(project)]
    repo.write("website/index.md", "no file of the project names this directory")
    repo.write("README.md", "but this ignored file names the website")
    assert key_of(project) == keys[0]
    for name in ("shared/a.bin", "shared/untracked.bin", "bot/lib/untracked.bin"):
        repo.write(name, "new")
        keys.append(key_of(project))
    (project / "data.bin").chmod(0o755)
    keys.append(key_of(project))
    repo.git("commit", "-qm", "only the base moves", "shared/a.bin")
    keys.append(key_of(project))
    assert len(set(keys)) == len(keys)


def test_packages_count_by_version_and_content_but_not_by_place(tmp_path, monkeypatch):
    def described(name, origin=None, record=""):
        site = Path(tempfile.mkdtemp(dir=tmp_path))
        (metadata := site / f"{name}.dist-info").mkdir()
        if origin:
            (metadata / "direct_url.json").write_text(json.dumps(origin))
            (metadata / "RECORD").write_text(f"../bin/tool,sha256={site},1\n{record}")
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", [str(site)])
            return installed_packages(tmp_path / "repo")

    assert described("sdk-1.0") == described("sdk-1.0") != described("sdk-1.1")
    git = {"url": "https://example.com/zicato", "vcs_info": {}}
    old, same, new = (described("pytest_zicato-0.1", git, f"a.py,sha256={n},1") for n in "112")
    assert old == same != new
    own = {"url": (tmp_path / "repo").as_uri(), "dir_info": {"editable": True}}
    assert described("agent-0.1+gabc", own) == described("agent-0.1+gdef", own)


def test_an_editable_install_from_elsewhere_counts_by_its_source(lab, tmp_path, monkeypatch):
    lab.commit()
    origin = {"url": lab.root.as_uri(), "dir_info": {"editable": True}}
    lab.write(tmp_path / "site/sdk-1.0.dist-info/direct_url.json", json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path / "site")
    before = installed_packages(tmp_path / "repo")
    lab.agent("edited = True")
    assert installed_packages(tmp_path / "repo") != before
