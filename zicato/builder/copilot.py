"""Lets the auxiliary model edit the draft in a chat.

The model cannot run an operation that needs consent. If it calls one, the user is shown a button.
"""

from __future__ import annotations

import json
import logging
import os
import threading
from dataclasses import dataclass, field
from importlib import resources

from zicato._util.redaction import Redactor
from zicato._util.strict_json import parse_json
from zicato._util.text import one_line, shorten
from zicato.builder import operations
from zicato.builder.editor import DraftEditor
from zicato.builder.operations import OPERATIONS
from zicato.contract.loading import make_importable
from zicato.contract.models import provider_of
from zicato.errors import ConfigError, describe
from zicato.llm.chat import Chat, Reply, Step, Tool, ToolCall
from zicato.llm.model import Model, load_backend
from zicato.llm.usage import ModelCall
from zicato.mutation.proposal import Refused
from zicato.proposing.prompting.replies import find_object, tool_call_from_json

logger = logging.getLogger(__name__)

MAX_STEPS = 12
"""Model calls for one message. This bounds the cost of a model that never stops calling tools."""
TURNS_REMEMBERED = 20
"""Earlier turns are sent with every call, so a longer memory makes each call more expensive."""
MAX_MESSAGE_CHARACTERS = 20_000
_RESULT_CHARACTERS = 12_000
"""Messages and tool results are limited in size, since later prompts repeat them."""
_PATIENCE_SECONDS = 20
"""How long a call waits for an outage to end. It is short, because the user is waiting too."""

_TOOLS = [Tool(name, found.description, found.tool_schema) for name, found in OPERATIONS.items()]
_TEXT_TOOL_PROTOCOL = (
    '\nTo use a tool, reply with this JSON alone: {"tool": "<name>", "arguments": {...}}\n'
    "Any other reply goes to the person. The tools:\n"
) + "\n".join(json.dumps(tool._asdict()) for tool in _TOOLS)
"""Added to the system prompt of a model that has no native tool calls."""


def guide() -> str:
    """Return the instructions for a model that uses the builder's operations."""
    return resources.files("zicato.builder").joinpath("guide.md").read_text(encoding="utf-8")


@dataclass
class ChatTurn:
    """Records one message of the user, and what came of it. It is also the model's `Meter`."""

    question: str
    answer: str = ""
    actions: list[str] = field(default_factory=list)
    """A line for each edit that was made, and for each call that was refused."""
    awaiting_consent: list[str] = field(default_factory=list)
    """The operations that the model asked for, and that only the user can start."""
    tokens: int = 0

    def usage(self, call: ModelCall) -> None:
        self.tokens += call.input + call.output

    def backoff(self, seconds: float, lost: float = 0.0) -> None:
        """Do nothing, since a chat has no time limit to extend."""

    def outage(self, error: Exception) -> None:
        """Do nothing, since the error is also raised, and then becomes the answer."""


class Copilot:
    """Holds one chat, in memory, and runs the operations that the model calls."""

    def __init__(self, editor: DraftEditor) -> None:
        self._editor = editor
        self._lock = threading.Lock()
        self.turns: list[ChatTurn] = []

    @property
    def model(self) -> str | None:
        return self._editor.project.settings.auxiliary_call_llm

    def ask(self, question: str) -> None:
        """Send a message to the model, and append the turn to `turns`.

        Raises `ConfigError` if the message cannot be sent. A later failure becomes the answer.
        """
        if (spec := self.model) is None:
            raise ConfigError("the copilot needs a model. Set auxiliary_call_llm in [tool.zicato].")
        if not 0 < len(question.strip()) <= MAX_MESSAGE_CHARACTERS:
            raise ConfigError(f"the message must have 1 to {MAX_MESSAGE_CHARACTERS:,} characters.")
        with self._lock:
            turn = ChatTurn(question)
            project = self._editor.project
            try:
                make_importable(project)
                turn.answer = self._converse(spec, turn)
            except Exception as error:  # the edits so far stay, and can be undone
                turn.answer = f"The model failed: {one_line(describe(error), 400)}"
            turn.answer = Redactor(os.environ, project.root)(turn.answer)
            self.turns = [*self.turns, turn][-TURNS_REMEMBERED:]

    def _converse(self, spec: str, turn: ChatTurn) -> str:
        """Call the model and run its tools until it answers in text, and return that answer."""
        model = Model(load_backend(spec), _PATIENCE_SECONDS, turn)
        has_native_tools = bool(provider_of(spec))
        history = [
            {"role": role, "content": text}
            for past in self.turns
            for role, text in (("user", past.question), ("assistant", past.answer))
        ]
        steps: list[Step] = []
        user = turn.question
        for _ in range(MAX_STEPS):
            if has_native_tools:
                reply = model.chat(Chat(guide(), user, steps, _TOOLS, history=history))
            else:
                reply = model.chat(Chat(guide() + _TEXT_TOOL_PROTOCOL, user, history=history))
                reply = _with_call_from_text(reply)
            if not reply.calls:
                return shorten(reply.text.strip(), MAX_MESSAGE_CHARACTERS) or "(no answer)"
            results = [self._run_tool(call, turn) for call in reply.calls]
            # An error may quote a lone surrogate, which cannot be encoded as UTF-8.
            steps.append(Step(reply, [text.encode(errors="replace").decode() for text in results]))
            if not has_native_tools:
                history += [
                    {"role": "user", "content": user},
                    {"role": "assistant", "content": reply.text},
                ]
                user = f"The tool returned: {steps[-1].results[0]}"
        return f"I stopped at the limit of {MAX_STEPS} steps. The edits so far are in the draft."

    def _run_tool(self, call: ToolCall, turn: ChatTurn) -> str:
        """Run one operation, unless it needs consent, and return the result for the model."""
        operation = OPERATIONS.get(call.name)
        logger.debug("the copilot calls %s", call.name if operation else "an unknown tool")
        if operation and operation.effect == "needs_consent":
            if call.name not in turn.awaiting_consent:
                turn.awaiting_consent.append(call.name)
            return "Not done. The person now sees a button for it, and only their click does it."
        try:
            result = operations.call(self._editor, call.name, parse_json(call.arguments or "{}"))
        except (ConfigError, json.JSONDecodeError) as error:
            turn.actions.append(f"{one_line(call.name, 40)} was refused: {one_line(str(error))}")
            return f"Refused: {shorten(str(error), _RESULT_CHARACTERS)}"
        if operation and operation.effect == "edits":
            turn.actions.append(f"{call.name} {one_line(call.arguments)}")
            result.pop("diff", None)
        return shorten(json.dumps(result, ensure_ascii=False), _RESULT_CHARACTERS)


def _with_call_from_text(reply: Reply) -> Reply:
    """Return the reply with the tool call that its text holds as JSON, if there is one."""
    try:
        found = find_object(reply.text, ("tool",))
    except Refused:
        return reply
    return reply._replace(calls=[tool_call_from_json(found)])
