"""A coding agent's command line as the proposer. The agent is a script."""

import json
import textwrap

import pytest
from lab import AGENT, alive, entry, wait_until

SCRIPT = """
import json, os, subprocess, sys, time
from pathlib import Path

HOME, core = Path(__file__).parent, Path("agent/core.py")

def swap(old, new):
    core.write_text(core.read_text().replace(old, new))

"""


def coding_agent(lab, body, arguments=""):
    lab.write("tools/coder.py", SCRIPT + textwrap.dedent(body))
    lab.configure(proposer=f"command:python tools/coder.py {arguments}")


def test_its_edits_become_patches(lab):
    source = AGENT.replace("\n", "\r\n").encode()
    lab.write("agent/core.py", source)
    lab.write("brief.md", "Aim high.")
    coding_agent(
        lab,
        """
        told = [Path(sys.argv[1]).read_text(), Path(os.environ["ZICATO_REQUEST"]).read_text()]
        assert told == [sys.stdin.read()] * 2 and "Aim high." in told[0]
        assert sys.argv[2] == "$(touch x); *"
        now = json.loads(Path(".zicato/request.json").read_text())["points"]["level"]["content"]
        swap(f"LEVEL = {now}", f"LEVEL = {int(now) + 1}")
        Path(".coder-history").write_text("its own business")
        if now == "2":
            Path(".zicato/hypothesis.json").write_text('{"core_idea": "stated", "why": "because"}')
        print("working\\nraised the level")
        """,
        "{request} '$(touch x); *'",
    )
    assert lab.jobs.evolve(rounds=2).decisions == ["promoted"] * 2
    first, second = (lab.record(f"generations/{name}/experiment.json") for name in ("v1", "v2"))
    assert [(p["mutation_id"], p["new_content"]) for p in first["patches"]] == [("level", "2")]
    ideas = [experiment["hypothesis"]["core_idea"] for experiment in (first, second)]
    assert ideas == ["raised the level", "stated"]
    assert (lab.root / "agent/core.py").read_bytes() == source
    stored = lab.root / ".zicato/epochs/e0/generations/v2/snapshot/agent/core.py"
    assert stored.read_bytes() == source.replace(b"LEVEL = 1", b"LEVEL = 3")
    assert "working" in lab.read(".zicato/epochs/e0/generations/v1/proposer.json")

    coding_agent(lab, "pass", "{request} '$(touch x); *'")
    assert "contract changed (proposer)" in lab.jobs.evolve().text


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (
            "swap('= 1', '= 4'); swap('\"no\"', '\"yes\"')",
            "core.py was edited outside the mutation",
        ),
        ("swap('= 1', '= 1 + 3')", "core.py"),
        ("swap('max=9', 'max=99')", "marker was added, removed or changed"),
        ("swap('= 1', '= (')", "not valid Python"),
        ("swap('= 1', '= 40')", "between 0 and 9"),
        ("swap('= 1', '= 4'); Path('agent/new.py').write_text('')", "agent/new.py was created"),
        ("os.remove('agent/__init__.py')", "agent/__init__.py was deleted"),
        ("core.unlink(); core.symlink_to(HOME / 'coder.py')", "no longer a plain file"),
        ("pass", "no mutation point was changed"),
        ("swap('= 1', '= 4'); sys.exit('no credit')", "ended with status 1: no credit"),
    ],
)
@pytest.mark.slow_variants
def test_a_bad_edit_goes_back_with_the_reason(lab, body, reason):
    lab.board(entry("q2"))
    fixed = f"if {reason!r} in sys.stdin.read().partition('was refused')[2]: swap('= 1', '= 4')"
    coding_agent(lab, f"{fixed}\nelse: {body}")
    result = lab.jobs.evolve()
    assert result.decisions == ["promoted"]
    (refusal,) = result.data["rounds"][0]["refusals"]
    assert reason in refusal


@pytest.mark.slow
def test_at_the_deadline_it_is_ended_with_all_that_it_started(lab):
    lab.configure(proposer_timeout_seconds=2)
    coding_agent(
        lab,
        """
        child = subprocess.Popen(["sleep", "99"], start_new_session=True)
        (HOME / "left").write_text(json.dumps([os.getpid(), child.pid, os.getcwd()]))
        time.sleep(99)
        """,
    )
    assert (
        "no answer within 2 s" in lab.jobs.evolve().data["rounds"][0]["skipped_slots"][0]["reason"]
    )
    *pids, scratch = json.loads(lab.read("tools/left"))
    wait_until(lambda: not any(map(alive, pids)))
    assert not (lab.root / scratch).exists()


def test_status_75_is_an_outage(lab):
    coding_agent(lab, "print('rate limited'); sys.exit(75)")
    lab.configure(outage_patience_seconds=0)
    assert "rate limited" in lab.jobs.evolve(status=2).data["stopped"]


@pytest.mark.slow
def test_a_script_runs_from_the_working_tree_and_a_mutable_argument_is_the_copy(lab):
    lab.write("prompts/a.md", "old")
    lab.configure(mutable_trees=["agent", "tools"], mutable_files=["prompts/*.md"])
    coding_agent(lab, "swap('= 1', '= 2')", "prompts/a.md")
    lab.jobs.evolve()
    coding_agent(lab, "swap('= 2', '= 3'); Path(sys.argv[1]).write_text('new')", "prompts/a.md")
    assert lab.jobs.evolve().decisions == ["promoted"]
    assert lab.read("prompts/a.md") == "old"
