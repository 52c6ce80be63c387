"""The warnings for a run whose score may say nothing about the agent."""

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


def test_a_check_of_tool_calls_is_warned_if_its_run_recorded_no_call_at_all(lab):
    lab.agent(
        """
        def answer(message, ctx):
            if message == "reports":
                ctx.usage(70, 30)
            return "yes"
        """
    )
    never = {"expected": {"never": ["refund"]}, "kind": "tool_calls"}
    lab.board(entry("a", "silent", **never), entry("b", "reports", **never), entry("c", "silent"))
    lab.jobs.eval().stdout.fnmatch_lines(["Warning (1 time): *recorded no call of any tool*"])


def test_a_reply_after_a_failed_model_call_is_warned_unless_a_later_call_worked(lab):
    lab.agent(
        """
        from opentelemetry import trace

        def answer(message):
            for outcome in message.split():
                error = {"error.type": "503"} if outcome == "fails" else {}
                given = {"gen_ai.operation.name": "chat", **error}
                trace.get_tracer("framework").start_span("chat", attributes=given).end()
            return "Sorry."
        """
    )
    lab.board(entry("a", "works fails"), entry("b", "fails works"))
    lab.jobs.eval().stdout.fnmatch_lines(["Warning (1 time): a run's last model call failed*"])
