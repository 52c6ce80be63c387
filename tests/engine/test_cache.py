"""Which stored runs are reused, and what it costs to store them."""

import shutil
from pathlib import Path

import pytest
from lab import AGENT, questions

LEVEL = AGENT.partition("def ")[0]


@pytest.mark.parametrize("change", ["model", "code", "packages", "seed", "unimported", "moved"])
@pytest.mark.slow_variants
def test_what_invalidates_the_cache(lab, monkeypatch, change):
    lab.write("helper.py", "X = 1")
    lab.write("llms.py", "a = b = print")
    lab.agent(AGENT.replace("    return", "    import helper\n    return"))
    lab.configure(harness_call_llm="llms:a")
    lab.propose({"level": 0}, {"level": 0.5})
    lab.evolve()
    before = {path: path.read_bytes() for path in lab.stored_runs()}
    flags = {"model": ["--zicato-harness-call-llm=llms:b"], "seed": ["--zicato-seed=5"]}.get(
        change, []
    )
    if change in ("code", "unimported"):
        lab.write("helper.py" if change == "code" else "other.py", "X = 22")
    elif change == "packages":
        monkeypatch.syspath_prepend(lab.write("../more/sdk-2.0.dist-info/METADATA", "").parents[1])
    elif change == "moved":
        monkeypatch.chdir(shutil.copytree(lab.root, lab.root.with_name(f"{lab.root.name}-moved")))
    data = lab.evolve(*flags).data
    assert (data["epoch"], data["runs"]["cached"]) == (
        "e0",
        4 if change in ("unimported", "moved") else 0,
    )
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("source", ["variable", ".env", "conftest.py"])
@pytest.mark.slow_variants
def test_changed_surroundings_promote_no_bystander(lab, monkeypatch, source):
    lab.agent(f"{LEVEL}import os\ndef answer(m): return os.getenv('WORD') or open('.env').read()")
    lab.write(".env", "no")
    lab.propose({"level": 2}, {"level": 3})
    lab.evolve()
    if source == "variable":
        monkeypatch.setenv("WORD", "yes")
    else:
        fixture = "import pytest\n@pytest.fixture(autouse=True)\n"
        fixture += "def word(monkeypatch): monkeypatch.setenv('WORD', 'yes')"
        lab.write(source, "yes" if source == ".env" else fixture)
    assert lab.evolve().reasons[0].startswith("insufficient improvement")


@pytest.mark.slow
def test_the_bytes_written_per_run_do_not_grow_with_the_board(lab, monkeypatch):
    written, write = [], Path.write_bytes
    monkeypatch.setattr(
        Path, "write_bytes", lambda path, data: written.append(len(data)) or write(path, data)
    )
    lab.propose({"level": 0})
    lab.scoring(overfitting={"enabled": False})
    totals = []
    for size in (10, 80):
        lab.board(*questions(size))
        written.clear()
        lab.evolve(f"--zicato-workspace=w{size}")
        totals.append(sum(written) / size)
    assert totals[1] <= totals[0]
