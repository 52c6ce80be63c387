"""The CI gate's result as Markdown, for a pull request."""

from __future__ import annotations

import shlex

from zicato._util.markdown import code_block, escape, table
from zicato._util.text import one_line
from zicato.contract.board import is_node_id
from zicato.jobs.gate.result import GateResult
from zicato.report.failures import headline
from zicato.report.gate import EXAMPLES_SHOWN, GateReport
from zicato.report.terminal.common import closing_lines

_LONGEST_ITEM = 2_000
"""The characters in one item of a list. GitHub limits a whole comment to 65,536."""


def gate_markdown(result: GateResult, board: str) -> str:
    """Return the verdict, with failing examples and a command that runs the first of them."""
    report = GateReport(result)
    parts = [f"### zicato gate {escape(report.headline)}"]
    if report.result.cautions:
        quoted = "\n".join(
            f"> - {escape(caution, limit=_LONGEST_ITEM)}" for caution in report.result.cautions
        )
        parts.append(
            "> **Check what was measured.** Both sides ran the head's board, "
            f"scoring and graders.\n{quoted}"
        )
    facts = [*report.facts, *(line.text for line in closing_lines(result))]
    parts.append("\n".join(f"- {escape(fact, limit=_LONGEST_ITEM)}" for fact in facts))
    if examples := result.examples[:EXAMPLES_SHOWN]:
        rows = [
            (entry.id, one_line(" / ".join(run.user_messages), 100), headline(entry, run))
            for entry, run in examples
        ]
        parts.append(table([f"{report.example_kind} entry", "input", "on the head"], rows))
        if more := len(result.examples) - len(examples):
            parts.append(f"And {more} more.")
        first = examples[0][0].id
        test = first if is_node_id(first) else f"{board}::{first}"
        parts.append(code_block(shlex.join(["pytest", test]), language="sh"))
    return "\n\n".join(parts) + "\n"
