"""A small project in pytester's folder, and ways to run the product on it."""

import contextlib
import glob
import json
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
import tomlkit
from click.testing import CliRunner
from in_process import Jobs

from zicato.cli import main

# These replace their process with pytest. The other commands are quicker to run in ours.
STARTS_PYTEST = {
    "eval",
    "compare",
    "evolve",
    "gate",
    "cost",
    "validate",
    "audit",
    "preflight",
    "new",
}

# It answers the questions up to its level, so a higher level is a better harness.
AGENT = """
# zicato:mutable id="level" min=0 max=9
LEVEL = 1


def answer(message, ctx):
    return "yes" if int(message) <= LEVEL else "no"
"""

# Its whole body is one point, so that a test can propose any behaviour.
OPEN_AGENT = """
# zicato:mutable:code id="body"
def answer(message, ctx):
    return "yes" if int(message) <= 1 else "no"
# zicato:mutable:end
"""

PROPOSER = """
import json

SCRIPT = {script!r}
calls = 0


def propose(request):
    global calls
    calls += 1
    step = SCRIPT[{step} % len(SCRIPT)]
    return {{
        "hypothesis": {{
            "core_idea": "scripted",
            "modulating": list(step),
            "why": "a test says so",
            "expected_pass_rate_delta": "+0.1",
        }},
        "patches": [
            {{"mutation_id": name, "op": "replace", "new_content": str(value)}}
            for name, value in step.items()
        ],
    }}
"""

# Each call is logged to a file of its own, since calls are made side by side.
MODEL = """
import json, os, pathlib, re, time

def proposal(**contents):
    patches = [dict(mutation_id=k, new_content=str(v)) for k, v in contents.items()]
    idea = dict(core_idea=str(contents), modulating=[], why="", expected_pass_rate_delta="+")
    return json.dumps(dict(hypothesis=idea, patches=patches))

def model(system, user, name):
    pathlib.Path(f"calls/{{time.time_ns()}}").write_text(json.dumps([system, user]))
    is_critic, refused = "the critic" in system, "was refused" in user
    angle = user.partition("take this angle: ")[2].partition("\\n")[0]
{body}
"""

ONE_SAMPLE = {"proposer_quality": {"best_of_n": 1}}
NO_HOLDOUT = {"overfitting": {"enabled": False}}


def entry(name, message=None, expected="yes", kind="equals", **more):
    """Return a line of the board. By default, the input of "q3" is "3"."""
    text = name.removeprefix("q") if message is None else message
    return {"id": name, "input": text, "expectation": {"kind": kind, "spec": expected}, **more}


def proposal(**contents):
    patches = [{"mutation_id": k, "new_content": str(v)} for k, v in contents.items()]
    idea = {"core_idea": "scripted", "modulating": [], "why": "", "expected_pass_rate_delta": "+"}
    return {"hypothesis": idea, "patches": patches}


def questions(count, **more):
    return [entry(f"q{n}", **more) for n in range(1, count + 1)]


def alive(pid):
    """Return whether a process exists and is no zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"the condition did not hold within {seconds} s"
        time.sleep(0.005)


class Lab:
    """A project with an agent and four questions, of which the agent answers the first."""

    command = (sys.executable, "-m", "zicato")
    jobs = Jobs()
    """The jobs without pytest. Prefer these to `evolve` and `job` unless pytest is the subject."""

    def __init__(self, pytester):
        self.pytester = pytester
        self.root = pytester.path
        self.settings = {"entrypoint": "agent.core:answer", "mutable_trees": ["agent"]}
        self.configure()
        self.write("agent/__init__.py", "")
        self.agent(AGENT)
        self.board(*questions(4))

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        # Python would take the old bytecode for an edit of the same size in the same second.
        for compiled in path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.pyc"):
            compiled.unlink()
        return path

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def configure(self, **settings):
        """Change keys of `[tool.zicato]`. None removes a key."""
        self.settings = {k: v for k, v in (self.settings | settings).items() if v is not None}
        self.write("pyproject.toml", tomlkit.dumps({"tool": {"zicato": self.settings}}))

    def agent(self, source):
        self.write("agent/core.py", source)

    def board(self, *entries):
        self.write("board.jsonl", "".join(json.dumps(item) + "\n" for item in entries))

    def scoring(self, **keys):
        self.write("scoring.json", json.dumps(keys, indent=2))

    def propose(self, *script, step="request.round_index"):
        """Set a scripted proposer. Each item of the script maps point ids to new content."""
        steps = [{k: textwrap.dedent(str(v)) for k, v in item.items()} for item in script]
        self.write("scripted.py", PROPOSER.format(script=steps, step=step))
        self.configure(proposer="scripted:propose")

    def model(self, body):
        """Set the auxiliary model, which is given as the body of a function."""
        (self.root / "calls").mkdir(exist_ok=True)
        self.write("aux.py", MODEL.format(body=textwrap.indent(textwrap.dedent(body), "    ")))
        self.configure(auxiliary_call_llm="aux:model")

    def calls(self):
        """Return the system and user prompts that the model has had."""
        return [json.loads(path.read_text()) for path in sorted(self.root.glob("calls/*"))]

    def pytest(self, *args, in_subprocess=False):
        """Run pytest, in this process if it can be. The result also has all output as `text`."""
        separate = in_subprocess or "-n" in args or "no:xdist" in args
        run = self.pytester.runpytest_subprocess if separate else self.pytester.runpytest_inprocess
        result = run(*args)
        result.text = result.stdout.str() + "\n" + result.stderr.str()
        return result

    def job(self, *args, status=0, **options):
        """Run a job through pytest. The result also has `data`, from --zicato-json."""
        path = self.root.parent / f"{self.root.name}.json"
        path.unlink(missing_ok=True)
        result = self.pytest(f"--zicato-json={path}", *args, **options)
        assert result.ret == status, result.text
        assert "INTERNALERROR" not in result.text
        assert "could not be written" not in result.text or "No space" in result.text or status == 4
        result.data = json.loads(path.read_text()) if path.exists() else None
        return result

    def evolve(self, *args, **options):
        """Evolve through pytest. The result also has `challengers`, `decisions` and `reasons`."""
        result = self.job("--zicato-evolve", *args, **options)
        rounds = result.data["rounds"] if result.data else []
        result.challengers = [item for played in rounds for item in played["challengers"]]
        result.decisions = [item["decision"] for item in result.challengers]
        result.reasons = [item["reason"] for item in result.challengers]
        return result

    def refused(self, *args):
        """Return the message of an evolve that must stop as bad input."""
        result = self.evolve(*args, status=4)
        assert "Traceback" not in result.text
        assert not list(self.root.glob(".zicato/epochs/*/generations/v1"))
        return result.stderr.str()

    def start(self, *args):
        """Start pytest in a process group of its own, for a test to send signals to."""
        command = [sys.executable, "-m", "pytest", *args]
        return subprocess.Popen(
            command,
            cwd=self.root,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        )

    def cli(self, *args, status=0, in_subprocess=False):
        """Run the `zicato` command, and check its exit status."""
        if in_subprocess or STARTS_PYTEST.intersection(args[:2]):
            command = [*self.command, *args]
            done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        else:
            with CliRunner().isolation() as streams:
                with pytest.raises(SystemExit) as ended:
                    main(args)
                printed = [stream.getvalue().decode() for stream in streams[:2]]
            done = subprocess.CompletedProcess(args, ended.value.code or 0, *printed)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def cli_json(self, *args, **options):
        return json.loads(self.cli(*args, "--json", **options).stdout)

    @contextlib.contextmanager
    def serving(self, name, *args):
        """Start `zicato dashboard` or `zicato builder`, and provide its address."""
        command = [*self.command, name, *args]
        with subprocess.Popen(command, cwd=self.root, stdout=subprocess.PIPE, text=True) as server:
            try:
                yield re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline())[0]
            finally:
                server.terminate()

    def git(self, *args):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *args]
        done = subprocess.run(command, cwd=self.root, check=True, capture_output=True, text=True)
        return done.stdout

    def commit(self):
        self.write(".gitignore", "__pycache__\n.pytest_cache\n*.log\nrunpytest*\nstd*\n")
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "base")

    def record(self, name, epoch="e0"):
        return json.loads(self.read(f".zicato/epochs/{epoch}/{name}"))

    def run_record(self, generation, name, epoch="e0"):
        return self.record(f"generations/{generation}/runs/{name}/loss.json", epoch)

    def outcome(self, generation, epoch="e0"):
        return self.record(f"generations/{generation}/experiment.json", epoch)["outcome"]

    def stored_runs(self, generation="*"):
        return sorted(
            self.root.glob(f".zicato/epochs/*/generations/{generation}/runs/*/loss*.json")
        )

    def workspace_text(self):
        files = (path for path in (self.root / ".zicato").rglob("*") if path.is_file())
        return "\n".join(path.read_text(errors="replace") for path in files)
