"""What a trace adds to the CPU time of a run, beside a commit that kept no traces.

    python benchmarks/traces.py [--before REF] [--runs N] [--repeats N] [HARNESS ...]

Run it on Linux, with the `otel` extra. The harnesses wait for nothing, so this is the worst case.
The time is that of `pytest --zicato-eval` and of all its processes, less that of starting it.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from common import show, write_board
from stopwatch import Time, medians, timed

REPOSITORY = Path(__file__).resolve().parents[1]
FEW = 10
"""A job of this many runs measures the cost of starting."""

SETTINGS = """
[tool.zicato]
entrypoint = "harness:answer"
harness_call_llm = "harness:model"
prices = { tiny = { input = 1, output = 2 } }
"""
SHARED = """
SYSTEM = "You are the support agent of a shop. Look an order up before you answer. " * 8
RESULT = {"status": "shipped", "carrier": "post", "items": ["lamp", "bulb"], "days": 3}
REPLY = "I have looked up your order, and it was shipped three days ago."

def model(system, user, name):
    return REPLY
"""
HARNESSES = {
    "no_calls": """
def answer(message):
    return "done"
""",
    "ctx": """
def answer(message, ctx):
    history = []
    for order in range(3):
        reply = ctx.call_llm(SYSTEM, message, "tiny", history=history)
        if hasattr(ctx, "tool_call"):
            ctx.tool_call("order_status", {"order": order}, RESULT)
        history += [{"role": "user", "content": message}, {"role": "assistant", "content": reply}]
        message = str(RESULT)
    return "done"
""",
    "spans": """
import json
from opentelemetry import trace

tracer = trace.get_tracer("framework")

def span(operation, attributes):
    named = {f"gen_ai.{name}": value for name, value in attributes.items()}
    first = {"gen_ai.operation.name": operation}
    with tracer.start_as_current_span(operation, attributes=first) as started:
        started.set_attributes(named)

def answer(message):
    texts = {"system": SYSTEM, "user": message}
    sent = [{"role": r, "parts": [{"type": "text", "content": t}]} for r, t in texts.items()]
    for order in range(3):
        call = {"type": "tool_call", "name": "order_status", "arguments": {"order": order}}
        reply = {"role": "assistant", "parts": [call]}
        span("chat", {
            "request.model": "tiny",
            "usage.input_tokens": 200,
            "usage.output_tokens": 20,
            "input.messages": json.dumps(sent),
            "output.messages": json.dumps([reply]),
        })
        span("execute_tool", {
            "tool.name": "order_status",
            "tool.call.arguments": json.dumps({"order": order}),
            "tool.call.result": json.dumps(RESULT),
        })
        told = {"type": "tool_call_response", "response": RESULT}
        sent += [reply, {"role": "tool", "parts": [told]}]
    return "done"
""",
}


def evaluate(project: Path, code: Path, harness: str, runs: int) -> Time:
    """Score a board of `runs` entries with the zicato that is in `code`."""
    shutil.rmtree(project / ".zicato", ignore_errors=True)
    (project / "pyproject.toml").write_text(SETTINGS)
    (project / "harness.py").write_text(SHARED + HARNESSES[harness])
    write_board(project, ((f"Where is order {n}?", "done") for n in range(runs)))
    plugins = ["-ppytest_zicato.plugin", "--disable-plugin-autoload"]
    command = [sys.executable, "-m", "pytest", "-q", *plugins, "--zicato-eval"]
    return timed([*command, "--zicato-fail-under=1"], project, PYTHONPATH=code)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", default="3cdb19d")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("harnesses", nargs="*", default=list(HARNESSES))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        before, project = Path(folder, "before"), Path(folder, "project")
        before.mkdir()
        project.mkdir()
        archive = ["git", "archive", options.before, "zicato", "pytest_zicato"]
        packed = subprocess.check_output(archive, cwd=REPOSITORY)
        subprocess.run(["tar", "x"], input=packed, cwd=before, check=True)
        sides = {"before": before, "now": REPOSITORY}
        rows = []
        for harness in options.harnesses:
            trials = {
                f"{side} {runs}": partial(evaluate, project, code, harness, runs)
                for runs in (FEW, FEW + options.runs)
                for side, code in sides.items()
            }
            for side in sides:  # to compile the modules
                trials[f"{side} {FEW}"]()
            found = medians(trials, options.repeats)
            then, now = (
                found[f"{side} {FEW + options.runs}"].per(found[f"{side} {FEW}"], options.runs).cpu
                for side in sides
            )
            rows.append([harness, f"{then:.2f}", f"{now:.2f}", f"{now / then - 1:+.0%}"])
    title = "CPU milliseconds per run. `ctx` and `spans` make 3 model calls and 3 tool calls"
    show(title, ["harness", options.before, "now", "more"], rows)


if __name__ == "__main__":
    main()
