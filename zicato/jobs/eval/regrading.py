"""Finds which replies of a stored result can be graded again."""

from __future__ import annotations

from collections.abc import Sequence

from zicato._util.redaction import was_redacted
from zicato._util.text import count, name_some, was_shortened
from zicato.contract.board import Board, Entry, MarkedTest
from zicato.contract.kinds.tool_calls import TOOL_CALLS
from zicato.errors import ConfigError
from zicato.jobs.eval.store import ResultStore
from zicato.running.record import RunRecord
from zicato.tournament.evaluator import RunKey


def regradable(
    original: ResultStore, board: Board, selected: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Return the selected entries that have every reply stored, and cautions about the others.

    Raises `ConfigError` if none has.
    """
    header = original.stored.header
    earlier = original.stored.board().by_id
    entries: list[str] = []
    edited: list[str] = []
    missing: list[str] = []
    without_calls: list[str] = []
    altered: list[str] = []
    for name in selected:
        keys = [RunKey(v, name, n) for v in header.variants for n in range(header.replicates)]
        records = [original.record(key) for key in keys if key in original.runs]
        if len(records) < len(keys) or not all(r.has_whole_conversation for r in records):
            missing.append(name)
        elif _task(earlier[name]) != _task(board.by_id[name]):
            edited.append(name)
        elif any(_lacks_calls(board.by_id[name], record) for record in records):
            without_calls.append(name)
        else:
            entries.append(name)
            texts = (message["content"] for record in records for message in record.transcript)
            is_whole = not any(record.lost_from_calls for record in records)
            if not is_whole or any(was_redacted(text) or was_shortened(text) for text in texts):
                altered.append(name)
    notes = {
        f"Left out {{}} for which {header.id} has no reply": missing,
        f"Left out {{}} whose input or context has changed since {header.id}": edited,
        "Left out {} whose tool calls were not stored whole": without_calls,
        "The graders saw the stored replies and tool calls of {}, from which something was removed "
        "to hide it or to save space": altered,
    }
    cautions = [
        f"{note.format(count(len(names), 'entry', 'entries'))}: {name_some(names)}"
        for note, names in notes.items()
        if names
    ]
    if not entries:
        raise ConfigError(f"{header.id} has no reply that can be graded again.", *cautions)
    return entries, cautions


def _lacks_calls(entry: Entry, record: RunRecord) -> bool:
    """Return whether the entry's graders may need more of the tool calls than the record has."""
    lost = record.lost_from_calls if record.trace else "content"
    if any(expectation.kind == TOOL_CALLS for expectation in entry.expectations):
        return lost in ("arguments", "content")
    may_read_calls = entry.graders or entry.needs_model or isinstance(entry, MarkedTest)
    return bool(may_read_calls) and lost == "content"


def _task(entry: Entry) -> tuple[object, ...]:
    """Return all of an entry that the harness is given."""
    return entry.messages, entry.user_persona, entry.max_turns, entry.context
