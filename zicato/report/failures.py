"""Says in one line why a run failed, for every output format."""

from __future__ import annotations

from zicato._util.text import last_line, one_line
from zicato.contract.board import Entry, MarkedTest
from zicato.contract.kinds.base import Needs
from zicato.contract.kinds.tool_calls import TOOL_CALLS, format_call
from zicato.running.record import RunRecord

_LONGEST_CALLS = 200
"""If the expected and the actual calls are longer, the grader's own sentence says more."""


def headline(entry: Entry, record: RunRecord, *, shows_arguments: bool = False) -> str:
    """Return one line that says why a run failed, or "passed".

    The arguments of tools are left out by default, since the line may go into a public comment.
    """
    if record.status != "completed":
        return f"{record.status.replace('_', ' ')}: {last_line(record.error)}"
    if isinstance(entry, MarkedTest):
        return one_line(record.checks[0].detail.partition("\n")[0]) or "passed"
    for expectation, check in zip(entry.expectations, record.checks, strict=True):
        if check.score == 0 and check.detail and expectation.checker.explains_miss:
            problem = one_line(check.detail.partition("\n")[0])
            is_of_tools = shows_arguments and expectation.kind == TOOL_CALLS
            if is_of_tools and any(call.arguments for call in record.tool_calls):
                calls = ", ".join(format_call(c.name, c.arguments) for c in record.tool_calls)
                both = f"expected {expectation.describe()}, got {calls}"
                return one_line(both) if len(both) <= _LONGEST_CALLS else problem
            return problem
        if check.score == 0:
            wanted = one_line(expectation.describe(), 80)
            got = one_line(record.final_output, 80)
            # A rubric's reason is too long for a headline, and an assertion has lines of its own.
            is_brief = check.detail and expectation.checker.needs is Needs.NOTHING
            return f"expected {wanted}, got {got!r}" + (f": {check.detail}" if is_brief else "")
    return "passed"
