"""Turns run records into the feedback that a proposer may see."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

from zicato.contract.board import Board, MarkedTest
from zicato.proposing.request import EntryResult, Feedback
from zicato.proposing.visibility.outline import cause, outline
from zicato.running.record import RunRecord
from zicato.scoring.scalar import Scorer

_TEST_INTERNALS = re.compile(r"^ *\+ +(where|and) .*\n?|^.*\.py:\d+.*\n?", re.MULTILINE)
"""Matches the lines of a failure message that could reveal the test.

pytest adds the objects behind an assertion, which may hold every test case, and plugins add source.
"""


def build_feedback(
    records: Sequence[RunRecord], board: Board, scorer: Scorer, *, text: bool
) -> Feedback:
    """Summarise one training run per entry. If `text` is false, give only counts and scores."""
    score = scorer.score({record.entry: [record.loss] for record in records})
    causes: dict[Hashable, int] = {}

    def explained(record: RunRecord) -> EntryResult:
        result = entry_result(record, board)
        if not went_wrong(record):
            return result
        number = causes.setdefault(cause(record), len(causes))
        return replace(result, trace=outline(record), cause=number)

    return Feedback(
        entries=len(records),
        passed=sum(record.passed is True for record in records),
        failed=sum(record.passed is False for record in records),
        not_completed=score.not_completed,
        scalar=score.scalar,
        channels=score.channel_means,
        drift_counts=score.drift_counts,
        results=[explained(record) for record in records] if text else (),
    )


def went_wrong(record: RunRecord) -> bool:
    """Return whether a run failed, got a partial score, or drew a comment."""
    has_comment = record.violations or any(c.detail and not c.is_source for c in record.checks)
    return not record.succeeded or (record.score or 1) < 1 or bool(has_comment)


def entry_result(record: RunRecord, board: Board) -> EntryResult:
    """Return what a proposer may see of one run, which excludes the graders' source code."""
    entry = board.by_id[record.entry]
    details = [item.detail for item in record.checks if not item.is_source]
    if isinstance(entry, MarkedTest):
        details = [_TEST_INTERNALS.sub("", detail).strip() for detail in details]
    comments = [record.error, *details]
    comments += [f"{violation.judge}: {violation.detail}" for violation in record.violations]
    return EntryResult(
        entry_id=entry.id,
        input="\n".join(entry.script or record.user_messages),
        output=record.final_output,
        expected=entry.answers,
        passed=record.passed,
        score=record.score,
        comments=[comment for comment in comments if comment],
    )
