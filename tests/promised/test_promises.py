"""What a release promises: its public surface stays, and what it stored can be opened."""

import hashlib
import importlib
import inspect
import json
import re
from itertools import chain
from pathlib import Path

import click
import pytest
from lab import AGENT, entry, questions
from pydantic import BaseModel

import zicato
from pytest_zicato import hookspecs
from pytest_zicato.marked.fixture import Harness
from zicato.api import options
from zicato.builder.editor import DraftEditor
from zicato.builder.operations import OPERATIONS, call
from zicato.cli import zicato as command
from zicato.contract import board, expectations, points, prices, scoring, tournament, variants
from zicato.contract.kinds import number, registry, rubric, tool_calls
from zicato.contract.settings import Settings, load_project
from zicato.engine.events import RunFinished
from zicato.jobs.evolve import events
from zicato.tournament.structures import STRUCTURES

PROMISED = Path(__file__).parent
RELEASED = {
    "released-1.txt": "df907f41b44ed5ea",
    "format-1.json": "35e5eb73e933fa0e",
    "released-2.txt": "e49ba65be6d92049",
    "workspace-0.2.0.json": "9ff92227ac070427",
}
MODULES = ["zicato", "zicato.scoring.api", "zicato.scoring.transforms", "zicato.tournament.gate"]
PRIVATE = {"Point.extent", "Point.form", "Point.where", "Outcome.is_source"}
PRIVATE |= {
    f"ExpectationKind.{name}"
    for name in vars(zicato.ExpectationKind).keys() - {"validate", "check", "describe", "answers"}
}
# Their keys are the user's own names, or are not promised.
OPAQUE = {"attributes", "settings", "scalars", "channels", "metrics", "events", "drift_counts"}
OPAQUE |= {"pass_rates", "preview"}


def hold(section, found):
    text = (PROMISED / "surface.txt").read_text(encoding="utf-8")
    promised = set(text.partition(f"[{section}]\n")[2].partition("\n\n")[0].splitlines())
    assert not promised - set(found), "programs that use these would break"
    assert not set(found) - promised, "make these private, or document them and list them"


def signature(name, function):
    plain = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return f"{name}{inspect.Signature([p for p in plain if p.name != 'self'])}"


def members(name, kind):
    yield name
    own = [base for base in kind.__mro__ if base.__module__.startswith("zicato.api")] or [kind]
    for member in {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}:
        if not member.startswith("_") and f"{kind.__name__}.{member}" not in PRIVATE:
            value = inspect.getattr_static(kind, member, None)
            path = f"{name}.{member}"
            yield signature(path, value) if inspect.isfunction(value) else path


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield from members(path, value) if inspect.isclass(value) else [signature(path, value)]
    for kind in (
        options.EvalOptions,
        options.CompareOptions,
        options.GateOptions,
        options.EvolveOptions,
    ):
        yield from (f"zicato keyword {kind.__name__}.{name}" for name in kind.__optional_keys__)
    yield signature("zicato.InfrastructureError", zicato.InfrastructureError.__init__)
    for name, hook in vars(hookspecs).items():
        if name.startswith("pytest_"):
            yield signature(name, hook)
    yield from members("fixture harness", Harness)
    for kind in (RunFinished, events.DuelDecided, events.Promoted, events.RoundFinished):
        yield from members(f"hook argument {kind.__name__}", kind)


def commands(group, path):
    for name, item in group.commands.items():
        if isinstance(item, click.Group):
            yield from commands(item, f"{path} {name}")
        else:
            words = (
                p.opts if isinstance(p, click.Option) else [p.name.upper()] for p in item.params
            )
            yield " ".join([path, name, *sorted(chain(*words))])


def contract_keys():
    kinds = (number, rubric, tool_calls)
    for module in (board, expectations, points, prices, scoring, tournament, variants, *kinds):
        for kind in vars(module).values():
            is_own = inspect.isclass(kind) and kind.__module__ == module.__name__
            if is_own and issubclass(kind, BaseModel) and kind is not board.MarkedTest:
                yield f"{kind.__name__}: {' '.join(sorted(kind.known_keys()))}"
    yield f"tool.zicato: {' '.join(sorted(Settings.known_keys()))}"
    yield f"kinds: {' '.join(sorted(registry.BUILT_IN))}"
    yield f"structures: {' '.join(sorted(STRUCTURES))}"


def keys(data, path):
    if isinstance(data, list):
        for item in data:
            yield from keys(item, f"{path}[]")
    elif isinstance(data, dict):
        for key, item in data.items():
            yield f"{path}.{key}"
            if key not in OPAQUE:
                yield from keys(item, f"{path}.{key}")


def split_up(surface):
    """Split the lines that list keys or arguments, since a later release may add to those."""
    for line in surface.splitlines():
        if line.startswith("zicato ") and " --" in line:  # a command, which may gain options
            head, *words = line.replace(" --", "\0--", 1).split("\0")
            yield from ((head, word) for word in words[0].split())
            continue
        # A function may gain keyword-only arguments that have defaults.
        yield re.sub(r", \*(, \w+=[^,]+)+\)$", ")", line) if line.startswith("zicato.") else ""
        head, *items = re.split(r": |\(", line, maxsplit=1)
        is_list = items and not line.startswith(("zicato.", "pytest_"))
        yield from [(head, item) for item in re.findall(r"\w*", items[0])] if is_list else [line]


@pytest.mark.parametrize("name", RELEASED)
def test_the_files_of_a_release_are_never_edited(name):
    text = (PROMISED / name).read_text(encoding="utf-8")
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == RELEASED[name]


@pytest.mark.parametrize("path", sorted(PROMISED.glob("released-*.txt")), ids=lambda p: p.stem)
def test_no_released_name_leaves_the_surface(path):
    released = set(split_up(path.read_text(encoding="utf-8")))
    today = set(split_up((PROMISED / "surface.txt").read_text(encoding="utf-8")))
    assert len(released) > 500
    assert not released - today


def test_python_names():
    hold("python", set(python_names()))


def test_flags_and_commands(lab):
    words = lab.pytest("--help").stdout.str().split()
    flags = {word for word in words if word.startswith("--zicato-")}
    hold("command line", {*flags, *commands(command, "zicato")})


def test_contract_keys():
    hold("contract", set(contract_keys()))


def test_builder_operations():
    tools = {name: sorted(op.tool_schema["properties"]) for name, op in OPERATIONS.items()}
    hold("builder", {f"{name}({', '.join(arguments)})" for name, arguments in tools.items()})


@pytest.mark.slow
def test_json_keys(lab):
    lab.board(*questions(4), entry("q5", tags=["holdout"]))
    lab.scoring(tournament={"structure": "single_elim", "params": {"field_size": 3}})
    lab.propose({"level": 5}, {"level": 2}, {"level": 99}, step="request.slot")
    lab.write("rows.csv", "a,b\n7,no\n")
    lab.write(".gitignore", "__pycache__\n.pytest_cache\n")
    lab.git("init", "-q"), lab.git("add", "-A"), lab.git("commit", "-qm", "base")
    found = set(keys(lab.evolve().data, "evolve"))
    for line in [
        *["status", "show q2", "diff", "mutations", "validate", "cost", "health", "report"],
        *["board preflight --runs=2 --points=1", "epoch list", "apply", "register"],
        *["board import rows.csv --input=a --expected=b", "board remove q1"],
    ]:
        name = " ".join(line.split()[: 1 + line.startswith(("board", "epoch"))])
        found.update(keys(lab.cli_json(*line.split()), name))
    lab.model("""return '{"score": 9}' if "fine" in user else '?'""")
    lab.write("labels.csv", "a,b,c\nx,fine,pass\nx,fine,fail\nx,odd,fail\n")
    check = [
        "judge",
        "check",
        "labels.csv",
        "--input=a",
        "--output=b",
        "--label=c",
        "--rubric=Good?",
    ]
    found.update(keys(lab.cli_json(*check, in_subprocess=True), "judge check"))
    lab.configure(auxiliary_call_llm=None)
    found.update(keys(lab.job("--zicato-gate=HEAD").data, "gate"))
    flags = ["--zicato-replicates=2", "--zicato-tolerance=0.1"]
    found.update(keys(lab.job("--zicato-compare=HEAD,worktree", *flags).data, "eval"))
    found.update(keys(lab.cli_json("results"), "results"))
    found.update(keys(zicato.evaluate().rows(), "rows"))
    hold("json", found)


def unpack(lab, bundle):
    """Write a stored project and its workspace, and return the text of each file by name."""
    stored = json.loads((PROMISED / bundle).read_bytes())
    for name, text in stored.items():
        lab.write(name, text.encode())
    return stored


@pytest.mark.slow
def test_a_workspace_of_the_first_release_opens_whole_and_resumes(lab):
    stored = unpack(lab, "format-1.json")

    assert [(e["id"], e["champion"], e["goal"]) for e in lab.cli_json("epoch", "list")] == [
        ("e0", "v1", "Answer more"),
        ("e1", "v0", ""),
    ]
    assert lab.cli_json("status")["open_round"] == 0
    assert "+LEVEL = 2" in lab.cli("diff", "e0:v1").stdout
    runs = lab.cli_json("show", "test_agent.py::test_says_yes[2]", "--generation=e0:v1")["runs"]
    assert [run["transcript"][-1]["content"] for run in runs] == ["yes"] * 6
    lab.cli("report", "--epoch=e0", "--output=old.html")
    assert "Answer more" in lab.read("old.html")
    session = DraftEditor(load_project(lab.root), STRUCTURES)
    assert call(session, "get_draft", {})["brief"] == "Be brief."

    result = lab.evolve()
    assert "round 0, resumed" in result.text
    assert (result.data["epoch"], result.decisions) == ("e1", ["promoted"])
    assert lab.record("generations/v1/experiment.json", "e1")["patches"][0]["new_numeric"] == 4
    for name, text in stored.items():
        if "/runs/" in name or "/epochs/e0/" in name:
            assert lab.read(name) == text
    lab.cli("apply")
    assert lab.read("agent/core.py") == AGENT.replace("LEVEL = 1", "LEVEL = 4")


@pytest.mark.slow
def test_a_workspace_of_the_second_release_opens_whole_and_resumes(lab):
    stored = unpack(lab, "workspace-0.2.0.json")

    compared = lab.cli_json("results", "r1")
    assert [(v["name"], v["pass_rate"]["estimate"]) for v in compared["variants"]] == [
        ("worktree", 0.25),
        ("higher", 0.75),
    ]
    assert compared["usage"]["usd"] == 0.00096
    assert "there is a score for 3 of 8 runs" in lab.cli("results", "r2").stdout
    for where in ("--result=r1", "--generation=v1"):
        assert 'look_up(number=2) -> {"found": true}' in lab.cli("show", "q2", where).stdout
    regraded = lab.job("--zicato-eval", "--zicato-regrade=r1").data
    assert regraded["variants"] == compared["variants"]
    assert "+LEVEL = 3" in lab.cli("diff").stdout
    lab.cli("report", "--output=old.html")
    assert "look_up" in lab.read("old.html")
    session = DraftEditor(load_project(lab.root), STRUCTURES)
    draft = call(session, "get_draft", {})
    assert (draft["brief"], "q4" in json.dumps(draft["entries"])) == ("Be brief.", False)
    call(session, "undo", {})
    assert "q4" in json.dumps(call(session, "get_draft", {})["entries"])

    result = lab.evolve()
    assert "round 1, resumed" in result.text
    assert (result.data["epoch"], result.decisions) == ("e0", ["promoted", "rejected"])
    for name, text in stored.items():
        if "/runs/" in name or "/results/" in name:
            assert lab.read(name) == text
    lab.cli("apply")
    assert "LEVEL = 5" in lab.read("agent/core.py")
