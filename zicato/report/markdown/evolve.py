"""The result of an evolve as Markdown, for the body of a pull request."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from zicato._util.markdown import code_block, escape, table
from zicato._util.text import count, one_line
from zicato.jobs.evolve.result import EvolveResult
from zicato.report import pass_rates
from zicato.report.terminal.common import closing_lines
from zicato.report.terminal.evolve import measured_lines, warning_lines
from zicato.report.terminal.rounds import duel_rates

_LIST_BYTES = 6_000
_TABLE_BYTES = 12_000
_DIFF_BYTES = 22_000
"""With four lists, these add up to less than the 65,536 characters that GitHub allows a body."""
_LONGEST_ITEM = 600
_LONGEST_CELL = 160


def evolve_markdown(result: EvolveResult) -> str:
    """Return what is shown, what changed and why, what was tried, and what it all cost."""
    parts = [f"### zicato evolve: {escape(_headline(result))}"]
    parts.append(_bullets(line.text for line in measured_lines(result)))
    if warnings := _bullets(line.text for line in warning_lines(result)):
        parts += ["#### Warnings", warnings]
    parts += [*_what_changed(result), *_what_was_tried(result), "#### What it cost"]
    parts.append(_bullets(line.text for line in closing_lines(result)))
    return "\n\n".join(filter(None, parts)) + "\n"


def _headline(result: EvolveResult) -> str:
    source = pass_rates.source_name(result.source)
    if result.champion == result.source:
        return f"nothing has replaced {source} (epoch {result.epoch})"
    return f"{result.champion} replaces {source} (epoch {result.epoch})"


def _what_changed(result: EvolveResult) -> Iterator[str]:
    """Yield the ideas that led to the champion, and the change that they make together."""
    change = result.unapplied
    if not (change.patch or change.conflicts):
        return
    yield "#### What changed, and why"
    yield _bullets(
        f"{name}: {one_line(idea.core_idea).rstrip('.')}" + (idea.why and f". Why: {idea.why}")
        for name, idea in change.ideas
    )
    if change.conflicts:
        conflicts = escape("; ".join(change.conflicts), limit=_LONGEST_ITEM)
        yield f"**`zicato apply` cannot write this change:** {conflicts}"
    if change.patch:
        yield from _diff(change.patch)


def _diff(patch: str) -> Iterator[str]:
    """Yield as much of a patch as fits, and a note if that is not all of it."""
    lines = patch.rstrip("\n").split("\n")
    shown = _fitting(lines, _DIFF_BYTES)
    # A long run of backticks makes both fences as long.
    while len((block := code_block("\n".join(shown), language="diff")).encode()) > _DIFF_BYTES:
        shown = shown[: len(shown) * 9 // 10]
    yield block
    if more := len(lines) - len(shown):
        yield f"The diff has {count(more, 'more line')}. `zicato diff` prints all of it."


def _what_was_tried(result: EvolveResult) -> Iterator[str]:
    """Yield a table of this invocation's challengers, folded away since it can be long."""
    tried = [(record, c) for record in result.rounds for c in record.challengers]
    if not tried:
        return
    rows = [
        (record.round_index, c.id, c.idea, duel_rates(c) or "-", c.decision, c.reason)
        for record, c in tried
    ]
    cells = ([one_line(str(cell), _LONGEST_CELL) for cell in row] for row in rows)
    header = ["round", "id", "idea", "train pass rate", "decision", "reason"]
    # The padding that aligns the columns would take most of the room.
    lines = [" ".join(line.split()) for line in table(header, cells).split("\n")]
    lines[1] = "|---" * len(header) + "|"
    shown = _fitting(lines, _TABLE_BYTES)
    promoted = sum(c.decision == "promoted" for _, c in tried)
    totals = f"{count(len(tried), 'challenger')} in {count(len(result.rounds), 'round')}"
    yield "#### What was tried"
    yield f"<details><summary>{totals}, {promoted} promoted</summary>"
    yield "\n".join(shown)
    if more := len(lines) - len(shown):
        yield f"And {more:,} more, which the HTML report lists."
    yield "</details>"


def _bullets(texts: Iterable[str]) -> str:
    """Return a list of as many of the texts as fit."""
    items = [f"- {escape(text, limit=_LONGEST_ITEM)}" for text in texts if text]
    shown = _fitting(items, _LIST_BYTES)
    more = len(items) - len(shown)
    return "\n".join([*shown, *([f"- And {more:,} more."] if more else [])])


def _fitting(lines: list[str], room: int) -> list[str]:
    """Return the first lines, as many as fit into `room` bytes."""
    for index, line in enumerate(lines):
        room -= len(line.encode()) + 1
        if room < 0:
            return lines[:index]
    return list(lines)
