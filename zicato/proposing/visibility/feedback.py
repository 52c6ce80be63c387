"""Turns run records into the feedback that a proposer may see."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

from zicato.contract.board import Board, MarkedTest
from zicato.proposing.request import EntryResult, Feedback
from zicato.proposing.visibility import traces
from zicato.proposing.visibility.quotes import Quotes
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
        result = _entry_result(record, board)
        if record.passed is not False and not result.comments and (record.score or 1) >= 1:
            return result
        cause = causes.setdefault(traces.cause(record), len(causes))
        return replace(result, trace=traces.outline(record), cause=cause)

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


def without_quotes(feedback: Feedback, secret: Quotes) -> Feedback:
    """Return `feedback` without the lines of comments that quote a secret text.

    A grader's comment on a training entry may quote a holdout entry.
    """

    def without_secret_lines(comment: str) -> str:
        return "\n".join(line for line in comment.split("\n") if not secret.in_text(line))

    results = [
        replace(result, comments=list(filter(None, map(without_secret_lines, result.comments))))
        for result in feedback.results
    ]
    return replace(feedback, results=results) if results else feedback


def _entry_result(record: RunRecord, board: Board) -> EntryResult:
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
