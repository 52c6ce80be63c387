"""The GitHub Action: its own steps are run here, against a mock of GitHub's API on loopback."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs

import pytest
import yaml
from lab import AGENT, questions

from zicato._github import comment

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
BOT = {"login": "github-actions[bot]"}
THREAD = "/api/v3/repos/us/agent/issues/7/comments"


class GitHub(BaseHTTPRequestHandler):
    """Lists, creates and edits the comments of one pull request."""

    def do_GET(self):
        path, _, query = self.path.partition("?")
        size, page = (int(parse_qs(query)[name][0]) for name in ("per_page", "page"))
        size = min(size, 100)
        self.answer(
            200 if path == THREAD else 404, self.server.comments[(page - 1) * size :][:size]
        )

    def do_POST(self):
        comments = self.server.comments
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["body"]
        if self.server.is_read_only or self.headers["Authorization"] != "Bearer the-token":
            return self.answer(403, {"message": "Resource not accessible by integration"})
        if len(body) > 65_536:
            return self.answer(422, {"message": "Validation Failed"})
        if (self.command, self.path) == ("POST", THREAD):
            comments.append({"id": len(comments), "user": BOT, "body": body})
        else:
            number = self.path.removeprefix("/api/v3/repos/us/agent/issues/comments/")
            comments[int(number)]["body"] = body
        return self.answer(200, {})

    do_PATCH = do_POST

    def answer(self, status, data):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(data).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def github(tmp_path, monkeypatch):
    """The mock. Its `variables` are those that a runner sets for a pull request."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    event = tmp_path / "event.json"
    event.write_text(json.dumps({"pull_request": {"number": 7, "head": {"sha": "abc123"}}}))
    with HTTPServer(("127.0.0.1", 0), GitHub) as server:
        server.comments, server.is_read_only = [], False
        server.variables = {
            "GITHUB_API_URL": f"http://127.0.0.1:{server.server_port}/api/v3",
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_REPOSITORY": "us/agent",
            "GITHUB_EVENT_PATH": str(event),
            "GITHUB_RUN_ID": "5",
        }
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def post(github, tmp_path):
    """Publish a summary, or None for a gate that wrote none, and return all the comments' texts."""

    def post(summary, *, run=5, directory="."):
        (file := tmp_path / "summary.md").write_text(summary or "", encoding="utf-8")
        variables = {
            "GITHUB_TOKEN": "the-token",
            "GITHUB_RUN_ID": str(run),
            "INPUT_WORKING_DIRECTORY": directory,
            "SUMMARY_FILE": str(file) if summary else "",
        }
        comment.main(github.variables | variables)
        return [item["body"] for item in github.comments]

    return post


def test_it_finds_its_own_comment_on_any_page_and_edits_no_other(github, post):
    [own] = post("passed")
    others = [
        {"user": {"login": "someone"}, "body": own},
        {"user": BOT, "body": f"another workflow quotes\n{own}"},
        {"user": None, "body": None},
    ] * 70
    github.comments[:] = [item | {"id": n} for n, item in enumerate([*others, *github.comments])]
    *untouched, edited = post("blocked", run=6, directory="./")
    assert untouched == [item["body"] for item in others]
    assert "blocked" in edited
    assert "commit abc123. [Open the job](https://github.example/us/agent/actions/runs/6)" in edited


def test_an_older_run_or_another_project_does_not_replace_the_comment(post):
    newest = post("blocked", run=6)
    assert post("passed", run=5) == newest
    first, second = post("passed", run=7, directory="apps/--> `bot`")
    assert [first] == newest
    assert second.count("-->") == 1


def test_a_gate_without_a_summary_takes_back_an_old_pass(post):
    post("passed")
    [text] = post(None)
    assert "no verdict" in text
    assert "passed" not in text


def test_a_long_summary_is_cut_between_lines(post):
    [text] = post("### blocked\n" + "- naïve 🙂\n" * 20_000)
    assert len(text.encode()) <= 65_536
    assert "### blocked\n- naïve 🙂\n" in text
    assert "- naïve 🙂\n\nThe rest does not fit" in text


def test_a_read_only_token_gives_a_warning(github, post, capsys):
    github.is_read_only = True
    assert post("passed") == []
    [line] = capsys.readouterr().out.splitlines()
    assert re.match("::warning::.*403.*fork", line)
    assert "the-token" not in line


def test_no_expression_is_written_into_a_script():
    scripts = [step["run"] for step in ACTION["runs"]["steps"] if "run" in step]
    assert scripts
    assert not [script for script in scripts if "${{" in script]


@pytest.fixture
def run_action(lab, github, tmp_path):
    """Run the action's steps as a runner would. Return its status, verdict, summary and saves."""
    saved = []

    def run_action(**inputs):
        temp, summary, output = (tmp_path / name for name in ("temp", "summary", "output"))
        shutil.rmtree(temp, ignore_errors=True)
        temp.mkdir()
        summary.write_text("")
        values = {"github.token": "the-token", "runner.temp": str(temp)}
        for name, declared in ACTION["inputs"].items():
            values[f"inputs.{name}"] = inputs.get(name.replace("-", "_"), declared["default"])
        variables = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RUNNER_TEMP": str(temp),
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_OUTPUT": str(output),
            "GITHUB_STEP_SUMMARY": str(summary),
        }

        def expand(text):
            return re.sub(r"\$\{\{ (\S+) }}", lambda found: values[found[1]], text)

        status = 0
        for step in ACTION["runs"]["steps"]:
            if status and not step.get("if", "").startswith("always()"):
                continue
            if "cache/restore" in step.get("uses", ""):
                if saved:
                    shutil.copytree(saved[-1], expand(step["with"]["path"]))
            elif "cache/save" in step.get("uses", ""):
                if values[re.search(r"(\S+) == 'true'", step["if"])[1]] == "true":
                    target = tmp_path / f"saved-{len(saved)}"
                    saved.append(shutil.copytree(expand(step["with"]["path"]), target))
            else:
                output.write_text("")
                own = {name: expand(value) for name, value in step["env"].items()}
                done = subprocess.run(
                    ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
                    cwd=lab.root / expand(step.get("working-directory", ".")),
                    env=os.environ | github.variables | variables | own,
                )
                status = status or done.returncode
                for name, _, value in (x.partition("=") for x in output.read_text().splitlines()):
                    values[f"steps.{step['id']}.outputs.{name}"] = value
        verdict = expand(ACTION["outputs"]["verdict"]["value"])
        return status, verdict, summary.read_text(encoding="utf-8"), len(saved)

    return run_action


@pytest.mark.slow
def test_the_steps_block_comment_and_repeat_the_verdict(lab, github, run_action):
    lab.board(*questions(2))
    lab.commit()
    lab.agent(AGENT.replace("= 1", "= 0"))
    lab.commit()
    inputs = {"command": "pytest -k 'q1 or q2'", "cache_key": 'it\'s "$(touch made.log)"\n`x`'}
    for is_repeated in (False, True):
        status, verdict, summary, saves = run_action(**inputs)
        assert (status, verdict, saves) == (1, "worse", 1)
        assert ("Reused the verdict" in summary) == is_repeated
        [posted] = github.comments
        assert summary in posted["body"]
        lab.git("commit", "--amend", "-qm", "the same code, pushed again")
    assert not (lab.root / "made.log").exists()


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ({"command": "not-installed"}, 4),
        ({"command": "pytest -k 'unclosed"}, 4),
        ({"command": "true"}, 2),
        ({"base": "no-such-branch; true"}, 4),
    ],
)
@pytest.mark.slow_variants
def test_a_gate_that_cannot_start_fails_the_action(lab, github, post, run_action, inputs, expected):
    lab.commit()
    post("### zicato gate passed")
    assert run_action(**inputs)[:2] == (expected, "undecided")
    [posted] = github.comments
    assert "stopped: no verdict" in posted["body"]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_the_action_and_the_workflow_of_the_guide(tmp_path):
    guide = (ROOT / "docs/guides/gate-a-pull-request.md").read_text(encoding="utf-8")
    workflow = re.search(r"```yaml\n(.*?)```", guide, re.DOTALL)[1]
    workflow, uses = re.subn(r"uses: OWNER/pytest-zicato@\S+", "uses: ./", workflow)
    assert uses == 1
    # actionlint checks an action's steps only if they are those of a workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: output["value"] for name, output in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    (workflows := tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    (workflows / "guide.yml").write_text(workflow, encoding="utf-8")
    (workflows / "steps.yml").write_text(yaml.safe_dump(steps), encoding="utf-8")
    shutil.copy(ROOT / "action.yml", tmp_path)
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
