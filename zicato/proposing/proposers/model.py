"""Prompts the auxiliary model for a proposal, with read-only tools or with the user's skills."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from zicato._util.text import shorten
from zicato.llm.chat import Chat, Json, Reply, Step, Tool, ToolCall
from zicato.mutation.proposal import Refused
from zicato.proposing.processes import Connection, ProposerProcesses
from zicato.proposing.prompting import prompt
from zicato.proposing.prompting.replies import (
    find_object,
    find_proposal,
    proposal_schema,
    tool_call_from_json,
)
from zicato.proposing.prompting.tools import ReadOnlyTools
from zicato.proposing.request import MessageLog, ProposalRequest, ProposerInput

MAX_TOOL_TURNS = 8
"""The turns in which the model may call tools. Each turn pays for the whole prompt again."""
MAX_TOOL_CHARACTERS = 60_000
"""How much tool calls and their results may add to the prompt: five results of full size."""
_SUBMIT = "submit_proposal"


class ModelProposer:
    """Lets the model read the harness with tools and then propose. With skills, it has no tools."""

    def __init__(
        self, processes: ProposerProcesses, skills: Mapping[str, str], *, native: bool
    ) -> None:
        """`native` says whether the model's provider has tool calls and structured output."""
        self._processes = processes
        self._skills = skills
        self._native = native

    def propose(self, inputs: ProposerInput, messages: MessageLog) -> object:
        chat = Chat(
            prompt.render("system", skills=self._skills),
            _task(inputs.request),
            schema=proposal_schema(inputs.request.points),
        )
        history = _ToolHistory(ReadOnlyTools(inputs))
        explore = _explore_with_native_calls if self._native else _explore_with_text_calls
        with self._processes.connect(messages) as connection:
            if not self._skills and (proposal := explore(connection, chat, history)):
                return proposal
            # The last call has no tools, since many servers reject tools together with a schema.
            last = chat._replace(user=history.appended_to(chat.user, is_last=True))
            return _proposal_in(connection.chat(last))


def _task(request: ProposalRequest) -> str:
    """Return the request as text. If it shows failures, it ends by saying how to use them.

    After a long list of failures, a small model otherwise rewrites points without regard to them.
    """
    task = prompt.task(request)
    shows_failures = any(result.cause is not None for result in request.feedback.results)
    return f"{task}\n\n{prompt.render('closing')}" if shows_failures else task


class _ToolHistory:
    """Runs the tool calls of one proposal, and keeps their results for later prompts."""

    def __init__(self, tools: ReadOnlyTools) -> None:
        self.tools = tools
        self.calls: list[tuple[ToolCall, str]] = []
        """Each call so far, with its result."""

    @property
    def is_full(self) -> bool:
        characters = sum(len("".join(call)) + len(result) for call, result in self.calls)
        return characters >= MAX_TOOL_CHARACTERS

    def run(self, call: ToolCall) -> str:
        """Run a tool call, unless the limit has been reached, and return the text for the model."""
        if self.is_full:
            return "You have read all that there is room for."
        result = self.tools.run(call)
        shortened = ToolCall("", shorten(call.name, 100), shorten(call.arguments, 500))
        self.calls.append((shortened, result))
        return result

    def appended_to(self, task: str, *, is_last: bool) -> str:
        """Return the task followed by the results. The last prompt also asks for the proposal."""
        return f"{task}\n\n{prompt.render('readings', readings=self.calls, last=is_last)}".strip()


def _explore_with_native_calls(
    connection: Connection, chat: Chat, history: _ToolHistory
) -> Json | None:
    """Offer tools through the provider's API. Return the proposal, if the model makes one."""
    assert chat.schema is not None
    tools = [*history.tools.definitions, Tool(_SUBMIT, "Hand in your proposal.", chat.schema)]
    system = f"{chat.system}\n\n{prompt.render('tools', native=True, steps=MAX_TOOL_TURNS)}"
    steps: list[Step] = []
    while len(steps) < MAX_TOOL_TURNS and not history.is_full:
        reply = connection.chat(Chat(system, chat.user, steps, tools))
        if submitted := next((call for call in reply.calls if call.name == _SUBMIT), None):
            return _proposal_in(reply._replace(text=submitted.arguments))
        if not reply.calls:
            with contextlib.suppress(Refused):
                return find_proposal(reply.text)
            break
        results = [history.run(call) for call in reply.calls]
        steps.append(Step(reply, results))
        for result in results:
            connection.record("tool", result)
        # The model's own text is sent back with each step, so it counts towards the limit too.
        if Chat("", "", steps).characters > MAX_TOOL_CHARACTERS:
            break
    return None


def _explore_with_text_calls(
    connection: Connection, chat: Chat, history: _ToolHistory
) -> Json | None:
    """Offer tools that are called by replying with JSON. Return the proposal, if one is made."""
    protocol = prompt.render(
        "tools", native=False, steps=MAX_TOOL_TURNS, tools=history.tools.definitions
    )
    system = f"{chat.system}\n\n{protocol}"
    while len(history.calls) < MAX_TOOL_TURNS and not history.is_full:
        reply = connection.chat(Chat(system, history.appended_to(chat.user, is_last=False)))
        try:
            found = find_object(reply.text, ("tool", "patches"))
        except Refused:
            found = {}
        if "tool" not in found:
            return _proposal_in(reply)
        history.run(tool_call_from_json(found))
    return None


def _proposal_in(reply: Reply) -> Json:
    """Return the proposal in a reply. Raises `Refused`."""
    if reply.cut_off:
        raise Refused("the reply was cut off at its length limit. Make a shorter proposal.")
    return find_proposal(reply.text)
