"""The history of earlier generations, as a command and the tools read it."""

import json

import pytest
from lab import NO_HOLDOUT, ONE_SAMPLE, entry

AGENT = """
# zicato:mutable id="level" min=0 max=9
LEVEL = 1

def answer(message, ctx):
    ctx.tool_call("lookup", {"for": message}, result=f"at level {LEVEL}")
    return "yes" if message.endswith(str(LEVEL)) else "no"
"""
COMMAND = """
import json, re, sys
from pathlib import Path

history, core = Path(".zicato/history"), Path("agent/core.py")
paths = [history, *history.rglob("*")]
assert ".zicato/history" in sys.stdin.read()
assert not any(p.is_symlink() or p.stat().st_mode & 0o222 for p in paths)
files = {str(p.relative_to(history)): p for p in paths if p.is_file()}
texts = {name: path.read_text() for name, path in files.items()}
(Path(__file__).parent / "seen.json").write_text(json.dumps(texts))
for path in files.values():
    path.chmod(0o644)
    path.write_text("scribbled")
level = 1 + sum(name.endswith("outcome.md") for name in files)
core.write_text(re.sub(r"LEVEL = \\d", f"LEVEL = {level}", core.read_text()))
print(f"try {level}")
"""
SHOWN = {"restrict_proposer_visibility": False}
ENTRIES = [entry("q1", "the first question, 1"), entry("q2", "the second question, 2")]


@pytest.fixture
def seen(lab):
    """Returns a function that plays rounds, and gives the history that the last one was shown."""
    lab.agent(AGENT)
    lab.board(*ENTRIES)
    lab.scoring(**ONE_SAMPLE, overfitting=SHOWN, experiment_memory={"cross_epoch": True})
    lab.write("coder.py", COMMAND)
    lab.configure(proposer="command:python coder.py")

    def play(**options):
        result = lab.jobs.evolve(**options)
        assert not any(played["refusals"] for played in result.data["rounds"])
        return json.loads(lab.read("seen.json"))

    return play


def test_a_command_reads_each_generation_and_cannot_change_it(lab, seen):
    files = seen(rounds=2)
    assert files["v1/failed.txt"].splitlines()[:5] == [
        "q1 result: completed, score 0",
        "q1 user: the first question, 1",
        'q1 tool: lookup(for="the first question, 1") -> "at level 2"',
        "q1 assistant: no",
        "q1 expected: yes",
    ]
    assert "q1 assistant: yes" in files["v0/passed.txt"]
    assert "-LEVEL = 1\n+LEVEL = 2" in files["v1/change.diff"]
    assert "Fixed: q2\nBroke: q1" in files["v1/outcome.md"]
    assert "- v1 [level] try 2: rejected" in files["index.md"]
    assert "scribbled" not in json.dumps(files)

    lab.configure(record_content=False)
    files = seen()
    assert "tool: lookup(...)" in files["v1/failed.txt"]
    assert "at level 2" not in json.dumps(files)


def test_an_earlier_epoch_shows_only_entries_that_were_and_still_are_for_training(lab, seen):
    held = {"tags": ["holdout"]}
    others = [entry("gone", "has left the board"), entry("edited", "the earlier wording")]
    lab.board(*ENTRIES, *others, entry("freed", "was held out then") | held)
    seen()
    others = [entry("edited", "a new wording"), entry("freed", "was held out then")]
    lab.board(ENTRIES[0], ENTRIES[1] | held, *others)
    files = seen()
    earlier = "".join(text for name, text in files.items() if name.startswith("e0:v1/"))
    assert "q1 user: the first question" in earlier
    assert not any(word in earlier for word in ("q2", "second", "gone", "edited", "freed"))
    assert "second question" not in json.dumps(files)


@pytest.mark.slow
def test_runs_of_a_release_without_traces_are_shown(lab, seen):
    seen()
    for path in lab.root.glob(".zicato/epochs/e0/generations/v1/runs/*/loss*.json"):
        record = json.loads(path.read_text())
        del record["trace"], record["given"]
        path.write_text(json.dumps(record))
    assert "q1 user: the first question, 1\nq1 assistant: no" in seen()["v1/failed.txt"]


def test_the_tools_read_the_same_files(lab, seen):
    lab.board(*ENTRIES, *(entry(f"more{n}", f"more, {n}0") for n in range(5)))
    lab.scoring(**ONE_SAMPLE, overfitting=SHOWN | NO_HOLDOUT["overfitting"])
    lab.model("return proposal(level=3 if 'v1 [' in user else 2)")
    lab.write(
        "mine/agent.py",
        "import json\n"
        "def propose(request, ctx):\n"
        "    listed, read, search, _ = ctx.tools\n"
        "    said = [listed(), listed('.zicato/history/v1'), search('AT LEVEL')]\n"
        "    said += [search('at level', '.zicato/history')]\n"
        "    said += [read('.zicato/history/v1/change.diff')]\n"
        "    open('seen.json', 'w').write(json.dumps(said))\n"
        "    return ctx.call_llm(ctx.system, ctx.task)\n",
    )
    top, inside, some, every, diff = seen(proposer="mine", rounds=2)
    assert ".zicato/history/index.md" in top
    assert "failed.txt" not in top
    assert ".zicato/history/v1/failed.txt" in inside
    assert some.count(".zicato/history/v") == 10
    assert some.endswith("search the folder .zicato/history.]")
    assert every.count(" tool: lookup") == 14
    assert "+LEVEL = 2" in diff
