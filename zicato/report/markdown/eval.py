"""The result of eval or compare as Markdown, for a pull request."""

from __future__ import annotations

from zicato._util.markdown import escape, table
from zicato.jobs.eval.result import EvalResult
from zicato.report.eval import EvalReport
from zicato.report.terminal.common import closing_lines

ROWS_SHOWN = 20
_LONGEST_ITEM = 1_000
"""These two keep a comment short. GitHub limits a whole one to 65,536 characters."""


def eval_markdown(result: EvalResult) -> str:
    """Return the answer, what to check, the tables, and what was spent."""
    report = EvalReport(result, ROWS_SHOWN)

    def bullets(texts: list[str], prefix: str = "") -> str:
        return "\n".join(f"{prefix}- {escape(text, limit=_LONGEST_ITEM)}" for text in texts)

    parts = [
        f"### zicato {'compare' if report.is_comparison else 'eval'}",
        f"**{escape(report.headline)}**",
        escape(report.minimum_missed),
        bullets([f"Check: {caution}" for caution in result.cautions], "> "),
    ]
    for section in report.sections:
        parts.append(section.title and f"#### {escape(section.title)}")
        parts.append(table(section.headers, section.rows) if section.rows else "")
        parts.append(bullets(list(section.notes)))
    parts += ["#### What it cost", bullets([line.text for line in closing_lines(result)])]
    return "\n\n".join(filter(None, parts)) + "\n"
