"""The built-in model proposers: an agent with read-only tools, or skills in one prompt."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from zicato._util.text import shorten
from zicato.llm.chat import Chat, Json, Reply, Step, Tool, ToolCall
from zicato.mutation.proposal import Refused
from zicato.proposing.processes import ProposerProcesses, Session
from zicato.proposing.prompting import prompt
from zicato.proposing.prompting.replies import (
    find_object,
    find_proposal,
    proposal_schema,
    written_call,
)
from zicato.proposing.prompting.tools import ReadOnlyTools
from zicato.proposing.request import Exchange, ProposerInput

STEPS = 8
READING_CHARACTERS = 60_000
"""What the steps may add to the prompt, in all."""
_SUBMIT = "submit_proposal"

Readings = list[tuple[ToolCall, str]]


class ModelProposer:
    """`native` is whether the model's provider has tool calls and structured output."""

    def __init__(self, remote: ProposerProcesses, skills: Mapping[str, str], native: bool) -> None:
        self._remote, self._skills, self._native = remote, skills, native

    def propose(self, briefing: ProposerInput, exchange: Exchange) -> object:
        system, task = prompt.render("system", skills=self._skills), prompt.task(briefing.request)
        chat = Chat(system, task, schema=proposal_schema(briefing.request.points))
        library, readings = ReadOnlyTools(briefing.files, briefing.journal), Readings()
        with self._remote.session(exchange) as session:
            explore = self._call_tools if self._native else self._write_tools
            if not self._skills and (proposal := explore(session, chat, library, readings)):
                return proposal
            # Without tools, since many servers cannot have both them and a schema.
            return _proposal_in(session.chat(chat._replace(user=_with(task, readings, last=True))))

    def _call_tools(
        self, session: Session, chat: Chat, library: ReadOnlyTools, readings: Readings
    ) -> Json | None:
        assert chat.schema is not None
        tools = [*library.tools, Tool(_SUBMIT, "Hand in your proposal.", chat.schema)]
        system = f"{chat.system}\n\n{prompt.render('tools', native=True, steps=STEPS)}"
        steps: list[Step] = []
        while len(steps) < STEPS and _has_room(readings):
            reply = session.chat(Chat(system, chat.user, steps, tools))
            if submitted := next((call for call in reply.calls if call.name == _SUBMIT), None):
                return _proposal_in(reply._replace(text=submitted.arguments))
            if not reply.calls:
                with contextlib.suppress(Refused):
                    return find_proposal(reply.text)
                break
            steps.append(Step(reply, [_use(call, library, readings) for call in reply.calls]))
            for result in steps[-1].results:
                session.note("tool", result)
            if Chat("", "", steps).characters > READING_CHARACTERS:  # its own words count too
                break
        return None

    def _write_tools(
        self, session: Session, chat: Chat, library: ReadOnlyTools, readings: Readings
    ) -> Json | None:
        protocol = prompt.render("tools", native=False, steps=STEPS, tools=library.tools)
        while len(readings) < STEPS and _has_room(readings):
            reply = session.chat(Chat(f"{chat.system}\n\n{protocol}", _with(chat.user, readings)))
            try:
                wish = find_object(reply.text, ("tool", "patches"))
            except Refused:
                wish = {}
            if "tool" not in wish:
                return _proposal_in(reply)
            _use(written_call(wish), library, readings)
        return None


def _use(call: ToolCall, library: ReadOnlyTools, readings: Readings) -> str:
    if not _has_room(readings):
        return "You have read all that there is room for."
    result = library.use(call)
    readings.append((ToolCall("", shorten(call.name, 100), shorten(call.arguments, 500)), result))
    return result


def _has_room(readings: Readings) -> bool:
    return sum(len("".join(call)) + len(result) for call, result in readings) < READING_CHARACTERS


def _with(task: str, readings: Readings, last: bool = False) -> str:
    return f"{task}\n\n{prompt.render('readings', readings=readings, last=last)}".strip()


def _proposal_in(reply: Reply) -> Json:
    if reply.cut_off:
        raise Refused("the reply was cut off at its length limit. Make a shorter proposal.")
    return find_proposal(reply.text)
