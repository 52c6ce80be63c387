"""The manual's examples run, its links lead somewhere, and it names the whole public surface."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import tomlkit
import yaml
from lab import NO_HOLDOUT, ONE_SAMPLE, entry

from zicato.contract.board import parse_board
from zicato.contract.expectations import Judge
from zicato.contract.scoring import parse_scoring

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("example*/README.md")]
TUTORIAL = "docs/tutorial.md"
COMPARE_GUIDE = "docs/guides/compare.md"
GATE_GUIDE = "docs/guides/gate-a-pull-request.md"


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def write_files(lab, page):
    """Write each Python block of a page to the file that its first line names."""
    for block in blocks(page, "python"):
        lab.write(re.match(r"# (\S+\.py)", block)[1], block)


def run(lab, line, status=0):
    """Run one command of the manual, check its exit status, and return what it printed."""
    program, *arguments = shlex.split(line, comments=True)
    if program == "git":
        lab.git(*arguments)
        return ""
    if program == "zicato":
        return lab.cli(*arguments, status=status).stdout
    result = lab.pytest(*arguments, in_subprocess=True)
    assert (program, result.ret) == ("pytest", status), result.text
    return result.text


def start_from(lab, page):
    """Turn the lab into a new git repository with the page's code, and no zicato setup."""
    for name in ("pyproject.toml", "board.jsonl"):
        (lab.root / name).unlink()
    write_files(lab, page)
    lab.commit()


def assert_quotes(page, printed):
    """Assert that every line of output that the page shows was printed, commit hashes aside."""
    commit = re.compile(r"\([0-9a-f]{8}\)")
    lines = "".join(blocks(page, "text")).splitlines()
    assert lines
    for line in lines:
        if line != "[...]" and not line.startswith("---"):
            assert commit.sub("", line) in commit.sub("", printed)


@pytest.mark.slow
def test_the_tutorial(lab):
    start_from(lab, TUTORIAL)
    _install, *steps = blocks(TUTORIAL, "sh")
    lines = "".join(steps).splitlines()
    fails = lines.index("pytest board.jsonl::medium")
    printed = [run(lab, line, status=int(index == fails)) for index, line in enumerate(lines)]
    assert_quotes(TUTORIAL, "\n".join(printed))
    assert 60 <= int(re.search(r"LIMIT = (\d+)", lab.read("support/agent.py"))[1]) <= 200


@pytest.mark.slow
def test_the_guides_to_eval_compare_and_python(lab, capsys):
    start_from(lab, TUTORIAL)
    marker = '# zicato:mutable id="router.prompt"\nPROMPT = "Route."\n'
    lab.write("support/agent.py", marker + lab.read("support/agent.py"))
    lab.write("tickets.csv", "text,team\nrefund 15,refund\nrefund 60,refund\n")
    first, *others = blocks("docs/guides/eval.md", "sh")
    assert len(first.splitlines()) == 3
    assert "Pass rate: 50% on 2 entries" in [run(lab, line) for line in first.splitlines()][-1]
    for line in "".join(others).splitlines():
        run(lab, line)
    lab.write("pyproject.toml", lab.read("pyproject.toml") + blocks(COMPARE_GUIDE, "toml")[0])
    assert "Compared with worktree" in run(lab, blocks(COMPARE_GUIDE, "sh")[0])
    lab.commit()
    exec(blocks("docs/guides/python.md", "python")[0], {})
    assert "worktree not_shown None" in capsys.readouterr().out


@pytest.mark.slow
def test_the_gate_guide(lab):
    start_from(lab, GATE_GUIDE)
    _opening, _install, *steps, gate = blocks(GATE_GUIDE, "sh")
    for line in "".join(steps).splitlines():
        run(lab, line)
    lab.write("support/agent.py", lab.read("support/agent.py").replace("= 100", "= 50"))
    assert_quotes(GATE_GUIDE, run(lab, gate, status=1))


def test_the_gate_guide_needs_no_terms_of_evolve():
    text = (ROOT / GATE_GUIDE).read_text(encoding="utf-8")
    assert not re.findall("epoch|sweep|ladder", text, re.IGNORECASE)


@pytest.mark.slow
def test_marked_tests(lab):
    (lab.root / "board.jsonl").unlink()
    write_files(lab, TUTORIAL)
    write_files(lab, "docs/guides/marked-tests.md")
    lab.configure(entrypoint="support.agent:answer", mutable_trees=["support"])
    lab.pytest().assert_outcomes(passed=3, failed=1)
    lab.propose({"refund.limit": 100})
    assert lab.evolve().decisions == ["promoted"]


@pytest.mark.slow
def test_the_readme_shows_what_its_command_prints(lab):
    shutil.copytree(ROOT / "example_project", lab.root, dirs_exist_ok=True)
    shutil.rmtree(lab.root / ".zicato", ignore_errors=True)
    assert_quotes("README.md", run(lab, blocks("README.md", "sh")[0].rpartition("&& ")[2]))


@pytest.mark.slow
def test_the_guide_to_tool_calls(lab):
    page = "docs/guides/tool-calls.md"
    write_files(lab, page)
    lab.configure(entrypoint="shop.agent:answer", mutable_trees=None)
    lab.write("board.jsonl", "".join(blocks(page, "json")))
    assert_quotes(page, run(lab, "pytest board.jsonl::refund", status=1))
    assert "Pass rate: 33% on 3 entries" in run(lab, "zicato eval")
    assert "refund(order=8)" in run(lab, "zicato show refund")


def test_a_proposer_function(lab):
    lab.agent('# zicato:mutable id="router.prompt"\nP = "Route."\ndef answer(m): return P\n')
    lab.board(entry("a", "x", "Route. One word."))
    lab.write("mine.py", blocks("docs/guides/proposers.md", "python")[1])
    assert lab.evolve("--zicato-proposer=mine:propose").decisions == ["promoted"]


def test_a_proposer_folder_a_structure_and_a_predicate(lab):
    lab.write("careful/agent.py", blocks("docs/guides/proposers.md", "python")[0])
    lab.write("conftest.py", blocks("docs/guides/tournaments.md", "python")[0])
    lab.write("checks.py", blocks("docs/reference/boards.md", "python")[0])
    lab.board(entry("q2"), entry("q3", expected="checks:is_brief", kind="predicate"))
    lab.model("return proposal(level=3)")
    lab.scoring(tournament={"structure": "glance"}, **NO_HOLDOUT, **ONE_SAMPLE)
    assert lab.evolve("--zicato-proposer=careful").decisions == ["promoted"]
    assert "agent/core.py" in lab.calls()[0][1].partition("# Files")[2]
    assert lab.run_record("v1", "q3")["passed"]


def test_board_examples_load():
    board, judges = blocks("docs/reference/boards.md", "json")
    assert parse_board(board, "").entries
    assert [Judge.model_validate_json(line).name for line in judges.splitlines()]


@pytest.mark.parametrize(
    "page",
    [
        "explanation/samples-and-checks",
        "guides/tournaments",
        "reference/promotion",
        "reference/scoring",
        "reference/tournaments",
    ],
)
def test_scoring_examples_load_without_warnings(page):
    examples = blocks(f"docs/{page}.md", "json")
    assert examples
    for example in examples:
        assert parse_scoring(example, "")[1] == []


def test_the_json_example_has_the_keys_of_a_real_result(lab):
    shown, real = json.loads(blocks("docs/reference/json.md", "json")[0]), lab.evolve().data
    assert shown.keys() == real.keys()
    assert shown["rounds"][0].keys() == real["rounds"][0].keys()


@pytest.mark.slow
def test_the_workflow_gates(lab):
    step = yaml.safe_load(blocks(GATE_GUIDE, "yaml")[0])["jobs"]["gate"]["steps"][-1]
    [plain] = blocks(GATE_GUIDE, "console")
    lab.commit()
    lab.git("update-ref", "refs/remotes/origin/main", "HEAD")
    lab.agent(lab.read("agent/core.py").replace("= 1", "= 0"))
    lab.commit()
    run(lab, plain, status=1)
    assert "worse" in lab.read("gate.md")
    (lab.root / "gate.md").unlink()
    as_in_the_action = f"{step['with']['command']} --zicato-gate=HEAD^1 --zicato-cache=.verdicts"
    assert "Reused the verdict" in run(lab, as_in_the_action, status=1)


def test_the_manual_names_the_whole_surface_and_no_flag_beside_it():
    manual = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    surface = (ROOT / "tests/promised/surface.txt").read_text(encoding="utf-8")
    flags = r"--zicato-[a-z-]+"
    assert set(re.findall(flags, manual)) == set(re.findall(flags, surface))
    contract = surface.partition("[contract]\n")[2].partition("\n\n")[0]
    keys = {word for line in contract.splitlines() for word in line.split()[1:]}
    keys |= set(re.findall(r"^zicato\.(\w+)", surface, re.MULTILINE))
    keys |= set(re.findall(r"^(\w+)\(", surface, re.MULTILINE))
    assert not keys - set(re.findall(r"\w+", manual))
    for block in (block for page in PAGES for block in blocks(page, "toml")):
        table = tomlkit.parse(block).unwrap()
        assert set(table.get("tool", {}).get("zicato", table)) <= keys | {"project"}


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = (page.relative_to(ROOT) for page in ROOT.glob("docs/**/*.md"))
    assert not [page for page in pages if f"({page})" not in readme]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
