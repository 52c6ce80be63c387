"""Run records as a proposer may see them."""

from __future__ import annotations

from collections.abc import Sequence

from zicato.contract.board import Board
from zicato.proposing.request import EntryResult, Feedback
from zicato.running.record import RunRecord
from zicato.scoring.scalar import Scorer


def build_feedback(
    records: Sequence[RunRecord], board: Board, scorer: Scorer, text: bool
) -> Feedback:
    """`records` are one train run per entry. Without `text`, only counts are given."""
    score = scorer.score({record.entry: [record.loss] for record in records})
    return Feedback(
        entries=len(records),
        passed=sum(record.passed is True for record in records),
        failed=sum(record.passed is False for record in records),
        not_completed=score.not_completed,
        scalar=score.scalar,
        channels=score.channel_means,
        drift_counts=score.drift_counts,
        results=[_result(record, board) for record in records] if text else (),
    )


def _result(record: RunRecord, board: Board) -> EntryResult:
    entry = board.by_id[record.entry]
    comments = [record.error, *(item.detail for item in record.checks if not item.is_source)]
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
