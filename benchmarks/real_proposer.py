"""zicato and gepa improve an agent's tool descriptions, with one real model as their proposer.

    python benchmarks/real_proposer.py FOLDER SPEC

FOLDER is as for banking77.py, and SPEC as for real_model.py. The agent has one tool for each
intent. It uses no model: it calls the tool whose description is most similar to the ticket.
The two tools run at the same time, with the same rows and the same run budget.
Then gepa runs again, with a reflection prompt that was written for this task.
"""

import argparse
import json
import runpy
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import gepa
from banking77 import Rows, read
from common import evolve, show
from gepa.core.adapter import EvaluationBatch

from zicato.cli.setup import DEFAULT_SCORING
from zicato.llm.chat import Chat
from zicato.llm.providers import Provider
from zicato.proposing.prompting.prompt import MAX_FAILURES
from zicato.stats.intervals import change_on_new_tasks

AGENT = '''\
"""Calls the tool whose description is most similar to the ticket."""

import math
import re

from helpdesk.tools import DESCRIPTIONS


def stems(text):
    return {word[:5] for word in re.findall(r"[a-z]+", text.lower())}


def pick(ticket, descriptions):
    """Return the tool with the highest cosine similarity. A rarer stem weighs more."""
    tools = {name: stems(text) for name, text in descriptions.items()}

    def weight(some):
        users = (sum(stem in own for own in tools.values()) for stem in some)
        return math.fsum(math.log(len(tools) / count) ** 2 for count in users)

    def similarity(name):
        return weight(tools[name] & stems(ticket)) / math.sqrt(weight(tools[name]) or 1)

    best = max(tools, key=similarity)
    return best if similarity(best) else None


def answer(ticket, ctx):
    if tool := pick(ticket, DESCRIPTIONS):
        ctx.tool_call(tool)
    return f"Called {tool or 'no tool'}."
'''
FIRST = {
    "card_arrival": "Look up the delivery status of a dispatched card.",
    "exchange_rate": "Quote foreign currency conversion prices.",
    "lost_or_stolen_card": "Block a compromised card.",
    "change_pin": "Update the customer's security code.",
    "request_refund": "Open a reimbursement claim for a purchase.",
    "terminate_account": "End the customer's relationship with the bank.",
    "top_up_failed": "Investigate an unsuccessful deposit of funds.",
    "transaction_charged_twice": "Dispute a duplicate payment.",
}
"""The first descriptions avoid the customers' words on purpose, to leave room for a gain."""
SETTINGS = """\
[tool.zicato]
entrypoint = "helpdesk.agent:answer"
mutable_trees = ["helpdesk"]
proposer = "proposer"
proposer_timeout_seconds = 3600
"""
BRIEF = (
    "A bank's agent calls the tool whose description shares the most words with the customer's "
    "ticket. A good description is a short list of the words that customers use for that tool's "
    "topic, and for no other."
)
SCORING = DEFAULT_SCORING | {
    # A local model is too slow for three samples of each of eight challengers in a stage.
    "tournament": {"structure": "climb_if_capped", "params": {"field_size": 3}},
    "proposer_quality": {"best_of_n": 1},
}
GEPA_MINIBATCH = 30
"""With its default of 3, gepa does worse in beside_gepa.py, and would seldom see a tool fail."""
GEPA_PROMPT = """\
This is the description of one tool:
```
<curr_param>
```

Here are the task, and some tickets for which the agent called the wrong tool:
```
<side_info>
```

Write a better description of this tool. Keep it short. Reply with it alone, within ``` blocks."""
"""gepa's own asks for detailed instructions to an assistant, which suit this agent badly."""

Descriptions = dict[str, str]


@dataclass
class Outcome:
    """Holds what one tool found, and the figures that it is compared on."""

    best: Descriptions
    proposals: int
    figures: dict[str, object]


def write_project(project: Path, rows: Rows) -> None:
    points = (
        f'# zicato:mutable id="{name}"\nDESCRIPTIONS["{name}"] = "{text}"\n'
        for name, text in FIRST.items()
    )
    entries = (
        {
            "id": f"e{number}",
            "input": text,
            "expectation": {"kind": "tool_calls", "spec": {"calls": [{"name": intent}]}},
        }
        for number, (text, intent) in enumerate(rows)
    )
    files = {
        "helpdesk/__init__.py": "",
        "helpdesk/agent.py": AGENT,
        "helpdesk/tools.py": "DESCRIPTIONS = {}\n" + "".join(points),
        "pyproject.toml": SETTINGS,
        "brief.md": BRIEF,
        # With a skill, a proposal takes one call. Turns with tools are too slow on a CPU.
        "proposer/skills/length.md": "Keep each description short.",
        "scoring.json": json.dumps(SCORING),
        "board.jsonl": "".join(json.dumps(entry) + "\n" for entry in entries),
    }
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text, "utf-8")


def picks(rows: Rows, descriptions: Descriptions) -> list[str | None]:
    """Return the tool that the agent calls for each row."""
    agent: dict = {}
    exec(AGENT.replace("from helpdesk.tools import DESCRIPTIONS", ""), agent)
    return [agent["pick"](text, descriptions) for text, _ in rows]


def scores(rows: Rows, descriptions: Descriptions) -> list[float]:
    called = picks(rows, descriptions)
    return [float(tool == intent) for tool, (_, intent) in zip(called, rows, strict=True)]


def in_points(change: float, low: float, high: float) -> str:
    return f"{100 * change:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"


def run_zicato(project: Path, rows: Rows, spec: str, budget: int) -> Outcome:
    write_project(project, rows)
    seconds, result = evolve(
        project, f"--zicato-auxiliary-call-llm={spec}", f"--zicato-max-runs={budget}"
    )
    played, rate, usage = result["rounds"], result["pass_rate"], result["usage"]["proposer"]
    made = sum(one["proposals"] for one in played)
    refusals = Counter(reason for one in played for reason in one["refusals"])
    show("zicato's refusals", ["reason", "proposals"], refusals.most_common())
    champion = project / ".zicato/epochs/e0/generations" / result["champion"] / "snapshot"
    figures = {
        "accepted as valid": made - refusals.total(),
        "promotions": sum(one["champion_before"] != one["champion_after"] for one in played),
        "reported gain": rate and in_points(rate["change"], rate["low"], rate["high"]),
        "runs": result["runs"]["executed"],
        "model calls": usage["calls"],
        "input tokens": usage["input_tokens"],
        "output tokens": usage["output_tokens"],
        "minutes": round(seconds / 60, 1),
    }
    best = runpy.run_path(str(champion / "helpdesk/tools.py"))["DESCRIPTIONS"]
    return Outcome(best, made, figures)


class _Adapter:
    """Runs the agent for gepa, and counts the runs and the calls of the model."""

    propose_new_texts = None

    def __init__(self, spec: str) -> None:
        self._provider = Provider(spec)
        self.counts: Counter[str] = Counter()

    def evaluate(
        self, batch: Rows, candidate: Descriptions, capture_traces: bool = False
    ) -> EvaluationBatch:
        self.counts["runs"] += len(batch)
        called = picks(batch, candidate)
        traces = [(*row, tool) for row, tool in zip(batch, called, strict=True)]
        return EvaluationBatch(called, scores(batch, candidate), traces if capture_traces else None)

    def choose_tool(
        self, state: object, traces: list, scores: list, index: int, candidate: Descriptions
    ) -> list[str]:
        """Return the tool that was missed most often. Taking turns would waste proposals."""
        missed = Counter(intent for _, intent, called in traces if called != intent)
        return [missed.most_common(1)[0][0]]

    def make_reflective_dataset(
        self, candidate: Descriptions, batch: EvaluationBatch, names: list[str]
    ) -> dict[str, list[dict[str, str]]]:
        """Return the brief, the other descriptions, and the failures that involve the tool."""
        (name,) = names
        context = {
            "Task": f"The instructions are the description of the tool {name}. {BRIEF}",
            "Other tools": "\n".join(f"{k}: {v}" for k, v in candidate.items() if k != name),
        }
        failures = [
            {
                "Inputs": text,
                "Generated Outputs": f"Called {called or 'no tool'}.",
                "Feedback": f"Wrong. The agent should have called {intent}.",
            }
            for text, intent, called in batch.trajectories
            if called != intent and name in (called, intent)
        ]
        return {name: [context, *failures[:MAX_FAILURES]]}

    def reflect(self, prompt: str) -> str:
        reply = self._provider.chat(Chat("", prompt))
        self.counts["model calls"] += 1
        self.counts["input tokens"] += reply.usage.input
        self.counts["output tokens"] += reply.usage.output
        self.counts["replies cut off"] += reply.cut_off
        return reply.text

    def log(self, message: str) -> None:
        print(message, flush=True)


def run_gepa(rows: Rows, spec: str, budget: int, prompt: str | None = None) -> Outcome:
    adapter = _Adapter(spec)
    started = time.perf_counter()
    result = gepa.optimize(
        FIRST,
        trainset=rows[::2],
        valset=rows[1::2],
        adapter=adapter,
        reflection_lm=adapter.reflect,
        reflection_prompt_template=prompt,
        module_selector=adapter.choose_tool,
        reflection_minibatch_size=GEPA_MINIBATCH,
        max_metric_calls=budget,
        logger=adapter,
    )
    validated = result.val_aggregate_scores
    figures = {
        "candidates kept": len(validated) - 1,
        "reported gain": f"{100 * (validated[result.best_idx] - validated[0]):+.1f}",
        **adapter.counts,
        "minutes": round((time.perf_counter() - started) / 60, 1),
    }
    return Outcome(result.best_candidate, adapter.counts["model calls"], figures)


def compare(rows: Rows, before: Descriptions, after: Descriptions) -> str:
    """Return the change in accuracy, with its 95% interval for new rows."""
    changes = [b - a for a, b in zip(scores(rows, before), scores(rows, after), strict=True)]
    low, high, _ = change_on_new_tasks([(1.0, change) for change in changes])
    return in_points(sum(changes) / len(changes), low, high)


def report(tool: str, outcome: Outcome, unseen: Rows) -> None:
    right = (round(sum(scores(unseen, side))) for side in (FIRST, outcome.best))
    figures = {
        "proposals": outcome.proposals,
        **outcome.figures,
        f"right of {len(unseen)} unseen rows": "{} before, {} after".format(*right),
        "gain on the unseen rows": compare(unseen, FIRST, outcome.best),
        "characters in the descriptions": sum(map(len, outcome.best.values())),
    }
    show(tool, ["", ""], figures.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("spec")
    parser.add_argument("--gepa-spec", help="the same model on a second server, for gepa")
    parser.add_argument("--budget", type=int, default=1_800, help="the runs that each tool gets")
    parser.add_argument("--keep", type=Path, help="a new folder, to leave zicato's project in")
    options = parser.parse_args()
    rows = read(options.folder / "board.csv")
    seen, unseen = rows[::2], rows[1::2]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        running = threads.submit(run_gepa, seen, options.gepa_spec or options.spec, options.budget)
        ours = run_zicato(options.keep or Path(folder, "p"), seen, options.spec, options.budget)
        report("zicato", ours, unseen)
        theirs = running.result()
    report("gepa", theirs, unseen)
    prompted = run_gepa(seen, options.spec, options.budget, GEPA_PROMPT)
    report("gepa, with a prompt for the task", prompted, unseen)
    differences = [[compare(unseen, other.best, ours.best) for other in (theirs, prompted)]]
    show("zicato minus gepa, on the unseen rows", ["its own prompt", "our prompt"], differences)


if __name__ == "__main__":
    main()
