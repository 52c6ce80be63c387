"""Chooses the Markdown and the HTML for the result of any job."""

from __future__ import annotations

from zicato._util.markdown import code_block
from zicato.contract.board import Board
from zicato.contract.settings import Project
from zicato.engine.results import Result
from zicato.jobs.eval.result import EvalResult
from zicato.jobs.evolve.result import EvolveResult
from zicato.jobs.gate.result import GateResult
from zicato.report.markdown.eval import eval_markdown
from zicato.report.markdown.evolve import evolve_markdown
from zicato.report.markdown.gate import gate_markdown
from zicato.report.terminal.results import result_lines


def markdown(result: Result, project: Project) -> str:
    """Return a summary for a pull request. A result with no Markdown of its own is quoted."""
    match result:
        case GateResult():
            return gate_markdown(result, project.settings.board)
        case EvalResult():
            return eval_markdown(result)
        case EvolveResult():
            return evolve_markdown(result)
    return code_block("\n".join(line.text for line in result_lines(result))) + "\n"


def html(result: Result, board: Board) -> str:
    """Return the report of the gate, of eval or of compare."""
    from zicato.report.html import eval_page, gate_page  # with Jinja, which takes long to import

    if isinstance(result, GateResult):
        return gate_page.gate_report(result, board)
    assert isinstance(result, EvalResult), "no other job takes the flag for a report"
    return eval_page.eval_report(result)
