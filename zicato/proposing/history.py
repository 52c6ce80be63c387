"""Writes the text of the history: a directory for each earlier generation, and an index.

The history is made for `grep`. So each line of a run begins with its entry's id and a label.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from zicato._util.text import one_line, shorten
from zicato.contract.board import Board
from zicato.proposing.prompting import prompt
from zicato.proposing.request import PastExperiment
from zicato.proposing.visibility.feedback import entry_result, went_wrong
from zicato.running.record import RunRecord
from zicato.running.trace.storing import MAX_VALUE_CHARACTERS
from zicato.running.trace.text import trace_rows

LAYOUT = 1
"""Raise this when the text changes, so that histories which are stored are written again."""
OUTCOME = "outcome.md"
FAILED_CHARACTERS = 1_000_000
PASSED_CHARACTERS = 250_000
"""Long lines are shortened to bring a generation's runs within these sizes.

Each proposal of a command gets its own copy of the history, which must stay quick to make.
"""
SHORTEST_LINE = 200
"""No line is shortened to less than this, which would leave nothing to learn from."""


def outcome_text(past: PastExperiment) -> str:
    """Return what an experiment tried and how it ended. The first line is for the index."""
    delta = past.scalar_delta
    facts = {
        "Parent": past.parent,
        "Round": str(past.round_index),
        "Idea": one_line(past.hypothesis["core_idea"], MAX_VALUE_CHARACTERS),
        "Why": one_line(past.hypothesis.get("why") or "", MAX_VALUE_CHARACTERS),
        "Change in loss": "" if delta is None else f"{delta:+.3g}",
    }
    lines = [prompt.experiment_line(past), ""]
    lines += [f"{name}: {text}" for name, text in facts.items() if text]
    lines += [f"Fixed: {entry}" for entry in past.fixed]
    lines += [f"Broke: {entry}" for entry in past.broke]
    return "\n".join(lines) + "\n"


def run_files(records: Sequence[RunRecord], board: Board) -> dict[str, str]:
    """Return the text of a generation's censored runs, by file name."""
    failed: list[tuple[str, str]] = []
    passed: list[tuple[str, str]] = []
    for record in records:
        (failed if went_wrong(record) else passed).extend(_lines(record, board))
    texts = {
        "failed.txt": _within(failed, FAILED_CHARACTERS),
        "passed.txt": _within(passed, PASSED_CHARACTERS),
    }
    return {name: text for name, text in texts.items() if text}


def _lines(record: RunRecord, board: Board) -> Iterator[tuple[str, str]]:
    """Yield the beginning and the text of each line of one run."""
    result = entry_result(record, board)
    score = "" if record.score is None else f", score {record.score:g}"
    limit = MAX_VALUE_CHARACTERS
    rows = [
        ("result", f"{record.status}{score}"),
        *trace_rows(record, limit=limit, message_limit=limit, times=False),
        *(("expected", shorten(answer, limit)) for answer in result.expected),
        *(("comment", shorten(comment, limit)) for comment in result.comments),
    ]
    for label, text in rows:
        for line in filter(str.strip, text.splitlines()) if text.strip() else [""]:
            # grep takes a file with a null character for binary, and shows none of its lines.
            yield f"{record.entry} {label}: ", line.replace("\0", "?")


def _within(lines: Iterable[tuple[str, str]], characters: int) -> str:
    lines = list(lines)
    limit = max(prompt.fair_limit((len(text) for _, text in lines), characters), SHORTEST_LINE)
    return "".join(f"{start}{shorten(text, limit)}\n" for start, text in lines)
