"""A chat that edits the draft. What needs consent it can only ask for: it has no way to do it."""

from __future__ import annotations

import json
import os
import threading
from dataclasses import dataclass, field
from importlib import resources

from zicato._util.redaction import Redactor
from zicato._util.text import one_line, parse_json, shorten
from zicato.builder import operations
from zicato.builder.operations import OPERATIONS
from zicato.builder.session import Session
from zicato.contract.loading import make_importable
from zicato.contract.models import provider_of
from zicato.errors import ConfigError, describe
from zicato.llm.chat import Chat, Reply, Step, Tool, ToolCall
from zicato.llm.model import Model, load_backend
from zicato.mutation.proposal import Refused
from zicato.proposing.prompting.replies import find_object, tool_call_from_json

MOST_STEPS = 12
MESSAGES_REMEMBERED = 20
MAX_MESSAGE_CHARACTERS = 20_000
_RESULT_CHARACTERS = 12_000
_PATIENCE_SECONDS = 20

_TOOLS = [Tool(name, found.description, found.tool_schema) for name, found in OPERATIONS.items()]
_WRITTEN_TOOLS = (
    '\nTo use a tool, reply with this JSON alone: {"tool": "<name>", "arguments": {...}}\n'
    "Any other reply goes to the person. The tools:\n"
) + "\n".join(json.dumps(tool._asdict()) for tool in _TOOLS)


def guide() -> str:
    return resources.files("zicato.builder").joinpath("guide.md").read_text(encoding="utf-8")


@dataclass
class Exchange:
    question: str
    answer: str = ""
    did: list[str] = field(default_factory=list)
    asks_for: list[str] = field(default_factory=list)
    tokens: int = 0

    def usage(self, input_tokens: int, output_tokens: int) -> None:
        self.tokens += input_tokens + output_tokens

    def backoff(self, seconds: float, lost: float = 0.0) -> None:
        """The person just waits."""

    def outage(self, error: Exception) -> None:
        """It is raised too, and becomes the answer."""


class Copilot:
    def __init__(self, session: Session) -> None:
        self._session, self._busy = session, threading.Lock()
        self.exchanges: list[Exchange] = []

    @property
    def model(self) -> str | None:
        return self._session.project.settings.auxiliary_call_llm

    def ask(self, question: str) -> None:
        """Raises `ConfigError` if it cannot begin. Whatever happens later is in `exchanges`."""
        if (spec := self.model) is None:
            raise ConfigError("there is no model. Set auxiliary_call_llm in [tool.zicato].")
        if not 0 < len(question.strip()) <= MAX_MESSAGE_CHARACTERS:
            raise ConfigError(f"write a message of up to {MAX_MESSAGE_CHARACTERS:,} characters.")
        with self._busy:
            exchange, project = Exchange(question), self._session.project
            try:
                make_importable(project)
                exchange.answer = self._converse(spec, exchange)
            except Exception as error:  # the edits that it made stand, and can be undone
                exchange.answer = f"The model failed: {one_line(describe(error), 400)}"
            exchange.answer = Redactor(os.environ, project.root)(exchange.answer)
            self.exchanges = [*self.exchanges, exchange][-MESSAGES_REMEMBERED:]

    def _converse(self, spec: str, exchange: Exchange) -> str:
        model, native = Model(load_backend(spec), _PATIENCE_SECONDS, exchange), provider_of(spec)
        said = [
            {"role": role, "content": text}
            for past in self.exchanges
            for role, text in (("user", past.question), ("assistant", past.answer))
        ]
        steps, user = list[Step](), exchange.question
        for _ in range(MOST_STEPS):
            if native:
                reply = model.chat(Chat(guide(), user, steps, _TOOLS, history=said))
            else:
                reply = _with_written_call(
                    model.chat(Chat(guide() + _WRITTEN_TOOLS, user, history=said))
                )
            if not reply.calls:
                return shorten(reply.text.strip(), MAX_MESSAGE_CHARACTERS) or "(no answer)"
            results = [self._use(call, exchange) for call in reply.calls]
            # A refusal may quote half of a character, which cannot be sent as UTF-8.
            steps.append(Step(reply, [text.encode(errors="replace").decode() for text in results]))
            if not native:
                said += [
                    {"role": "user", "content": user},
                    {"role": "assistant", "content": reply.text},
                ]
                user = f"The tool returned: {steps[-1].results[0]}"
        return f"I stopped at the limit of {MOST_STEPS} steps. The edits so far are in the draft."

    def _use(self, call: ToolCall, exchange: Exchange) -> str:
        operation = OPERATIONS.get(call.name)
        if operation and operation.effect == "needs_consent":
            if call.name not in exchange.asks_for:
                exchange.asks_for.append(call.name)
            return "Not done. The person now sees a button for it, and only their click does it."
        try:
            result = operations.call(self._session, call.name, parse_json(call.arguments or "{}"))
        except (ConfigError, json.JSONDecodeError) as error:
            exchange.did.append(f"{one_line(call.name, 40)} was refused: {one_line(str(error))}")
            return f"Refused: {shorten(str(error), _RESULT_CHARACTERS)}"
        if operation and operation.effect == "edits":
            exchange.did.append(f"{call.name} {one_line(call.arguments)}")
            result.pop("diff", None)
        return shorten(json.dumps(result, ensure_ascii=False), _RESULT_CHARACTERS)


def _with_written_call(reply: Reply) -> Reply:
    try:
        wish = find_object(reply.text, ("tool",))
    except Refused:
        return reply
    return reply._replace(calls=[tool_call_from_json(wish)])
