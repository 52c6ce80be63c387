"""Lets the auxiliary model edit the draft in a chat.

The model cannot run an operation that needs consent. If it calls one, the user is shown a button.
"""

from __future__ import annotations

import contextlib
import json
import logging
import os
import threading
from dataclasses import dataclass, field
from importlib import resources

from zicato._util.redaction import Redactor
from zicato._util.strict_json import parse_json
from zicato._util.text import one_line, shorten
from zicato.builder import operations, project_modules
from zicato.builder.editor import DraftEditor
from zicato.builder.operations import OPERATIONS
from zicato.contract.loading import make_importable
from zicato.contract.models import provider_of
from zicato.errors import ConfigError, describe
from zicato.llm.chat import Chat, Reply, Step, Tool, ToolCall
from zicato.llm.model import Model, load_backend
from zicato.llm.prices import PriceList
from zicato.mutation.proposal import Refused
from zicato.proposing.prompting.replies import find_object, tool_call_from_json
from zicato.running.billing import Bill, BillMeter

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
    """Records one message of the user, and what came of it."""

    question: str
    draft: str
    answer: str = ""
    """It is empty while the model is at work."""
    actions: list[str] = field(default_factory=list)
    """A line for each edit that was made, and for each call that was refused."""
    awaiting_consent: list[str] = field(default_factory=list)
    """The operations that the model asked for, and that only the user can start."""
    bill: Bill = field(default_factory=lambda: Bill(PriceList({})))


class Copilot:
    """Holds one chat, in memory, and runs the operations that the model calls."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        """It is held while a turn begins or ends, and while its tools run."""
        self.turns: list[ChatTurn] = []

    @property
    def is_busy(self) -> bool:
        return bool(self.turns) and not self.turns[-1].answer

    def ask(self, editor: DraftEditor, question: str) -> None:
        """Add a turn, and let the model work on it in a thread. Its edits go to `editor`'s draft.

        Raises `ConfigError` if the message cannot be sent. A later failure becomes the answer.
        """
        settings = editor.project.settings
        if (spec := settings.auxiliary_call_llm) is None:
            raise ConfigError("the copilot needs a model. Set auxiliary_call_llm in [tool.zicato].")
        if not 0 < len(question.strip()) <= MAX_MESSAGE_CHARACTERS:
            raise ConfigError(f"the message must have 1 to {MAX_MESSAGE_CHARACTERS:,} characters.")
        editor = editor.on(editor.name)
        turn = ChatTurn(question, editor.name or "", bill=Bill(PriceList(settings.prices)))
        with self._lock:
            if self.is_busy:
                raise ConfigError("the copilot is still at work. Wait for it, or stop it.")
            self.turns = [*self.turns, turn][-TURNS_REMEMBERED:]
        threading.Thread(target=self._answer, args=(editor, spec, turn), daemon=True).start()

    def stop(self) -> None:
        """End the turn in progress. A call in flight is left to end, and its reply is ignored."""
        with self._lock:
            if self.is_busy:
                self.turns[-1].answer = "You stopped me. The edits so far are in the draft."

    def _answer(self, editor: DraftEditor, spec: str, turn: ChatTurn) -> None:
        try:
            make_importable(editor.project)
            answer = self._converse(editor, spec, turn)
        except Exception as error:  # the edits so far stay, and can be undone
            answer = f"The model failed: {one_line(describe(error), 400)}"
        with self._lock:
            turn.answer = turn.answer or Redactor(os.environ, editor.project.root)(answer)

    def _converse(self, editor: DraftEditor, spec: str, turn: ChatTurn) -> str:
        """Call the model and run its tools until it answers in text, and return that answer."""
        has_native_tools = bool(provider_of(spec))
        # Only a function of the user's imports the project's modules.
        with contextlib.nullcontext() if has_native_tools else project_modules.in_use():
            model = Model(load_backend(spec), _PATIENCE_SECONDS, BillMeter(turn.bill))
        history = [
            {"role": role, "content": text}
            for past in self.turns
            if past is not turn
            for role, text in (("user", past.question), ("assistant", past.answer))
        ]
        steps: list[Step] = []
        user = turn.question
        for _ in range(MAX_STEPS):
            if has_native_tools:
                reply = model.chat(Chat(guide(), user, steps, _TOOLS, history=history))
            else:
                with project_modules.in_use():
                    reply = model.chat(Chat(guide() + _TEXT_TOOL_PROTOCOL, user, history=history))
                reply = _with_call_from_text(reply)
            if not reply.calls:
                answer = f"{reply.text.strip()}\n{reply.warning}".strip()
                return shorten(answer, MAX_MESSAGE_CHARACTERS) or "(no answer)"
            with self._lock:
                if turn.answer:
                    return turn.answer
                results = [self._run_tool(editor, call, turn) for call in reply.calls]
            # An error may quote a lone surrogate, which cannot be encoded as UTF-8.
            steps.append(Step(reply, [text.encode(errors="replace").decode() for text in results]))
            if not has_native_tools:
                history += [
                    {"role": "user", "content": user},
                    {"role": "assistant", "content": reply.text},
                ]
                user = f"The tool returned: {steps[-1].results[0]}"
        return f"I stopped at the limit of {MAX_STEPS} steps. The edits so far are in the draft."

    def _run_tool(self, editor: DraftEditor, call: ToolCall, turn: ChatTurn) -> str:
        """Run one operation, unless it needs consent, and return the result for the model."""
        operation = OPERATIONS.get(call.name)
        logger.debug("the copilot calls %s", call.name if operation else "an unknown tool")
        if operation and operation.effect == "needs_consent":
            if call.name not in turn.awaiting_consent:
                turn.awaiting_consent.append(call.name)
            return "Not done. The person now sees a button for it, and only their click does it."
        try:
            result = operations.call(editor, call.name, parse_json(call.arguments or "{}"))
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
