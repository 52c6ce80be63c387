"""The warning for an entry that checks arguments which no span has recorded."""

from lab import entry

AGENT = """
from opentelemetry import trace

def answer(message):
    trace.get_tracer("framework").start_span("execute_tool refund").end()
    return "yes"
"""


def test_only_an_entry_that_checks_those_arguments_is_warned(lab):
    lab.agent(AGENT)
    calls = {
        "arguments": {"name": "refund", "arguments": {"order": 7}},
        "name_only": {"name": "refund"},
        "other_tool": {"name": "lookup", "arguments": {"order": 7}},
    }
    lab.board(*(entry(n, expected={"calls": [c]}, kind="tool_calls") for n, c in calls.items()))
    lab.jobs.eval().stdout.fnmatch_lines(["Warning (1 time): *CAPTURE_MESSAGE_CONTENT=SPAN_ONLY*"])
