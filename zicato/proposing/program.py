"""Runs inside a proposer's process, and answers the requests of `zicato.proposing.processes`.

The process imports the user's working tree, and never a candidate. Its fork server starts once
per evolve, so this module must not import pydantic, jinja2 or other slow libraries.
"""

from __future__ import annotations

import json
import os
import random
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from zicato._util import importing
from zicato.isolation.program import SharedEventLoop, failure_message
from zicato.isolation.wire import Link
from zicato.llm.chat import Chat, Reply
from zicato.llm.model import Backend, Model, load_backend
from zicato.llm.outages import watch_sdk_backoff
from zicato.proposing.context import ProposerContext
from zicato.proposing.request import ProposerInput
from zicato.running.harness.program import calling_convention
from zicato.running.telemetry.meter import SpanMeter
from zicato.running.telemetry.watch import SpanWatch

_BAD_REQUEST_STATUSES = (400, 422)


class ProposerProgram:
    """Imports the user's proposer and the model's client once, in the fork server."""

    def __init__(
        self, *, function: str | None, agent_file: str | None, model: str | None, patience: float
    ) -> None:
        """`patience` is how many seconds a model call waits for an outage to end."""
        self._spans = SpanWatch()
        self._propose: Callable[..., Any] | None = importing.load(function) if function else None
        if agent_file:
            self._propose = importing.load_file(Path(agent_file)).propose
        self._backend = load_backend(model) if model else None
        self._patience = patience
        self._spans.warm_up()

    def serve(self, link: Link) -> None:
        """Answer requests until the process is ended. Each names a method of `_Handler`."""
        meter = self._spans.meter(link, is_harness=False)
        handler = _Handler(link, meter, self._propose, self._backend, self._patience)
        watch_sdk_backoff(meter.backoff)
        while True:
            method, *arguments = link.receive()
            try:
                with self._spans.turn():
                    answer = {"type": "done", "value": getattr(handler, method)(*arguments)}
                json.dumps(answer, allow_nan=False)  # raises if the answer cannot be sent
            except Exception as error:
                answer = failure_message(error)
                # "error" would end this process, which still works and may hold the user's state.
                if answer["type"] == "error":
                    answer["type"] = "raised"
            link.send(answer)


class _Handler:
    """Carries out the requests that one forked process receives."""

    def __init__(
        self,
        link: Link,
        meter: SpanMeter,
        propose: Callable[..., Any] | None,
        backend: Backend | None,
        patience: float,
    ) -> None:
        self._link = link
        self._meter = meter
        self._propose = propose
        self._backend = backend
        self._model = Model(backend, patience, meter, warn=meter.warn) if backend else None
        self._loop = SharedEventLoop()

    def chat(self, chat: Chat) -> Reply:
        """Call the auxiliary model. If it rejects tools or a schema, call again without them.

        Many OpenAI-compatible servers support neither, and the prompt describes the format too.
        """
        assert self._model is not None
        plain = chat._replace(tools=(), schema=None)
        try:
            return self._model.chat(chat)
        except Exception as error:
            is_bad_request = getattr(error, "status_code", None) in _BAD_REQUEST_STATUSES
            if not is_bad_request or chat.steps or plain == chat:
                raise
        reply = self._model.chat(plain)
        if chat.tools:
            self._meter.warn(
                "the proposer's model does not support tools, so it could not read your files."
            )
        return reply

    def ping(self) -> None:
        """Make one short model call, without waiting for an outage to end."""
        assert self._backend is not None
        Model(self._backend, 0, self._meter).call("", "Reply with OK.")

    def propose(self, inputs: ProposerInput, skills: Mapping[str, str]) -> object:
        """Call the user's `propose`, and return its result."""
        assert self._propose is not None
        random.seed(inputs.request.seed)
        context = ProposerContext(inputs, skills, self._link, self._meter, self._model)
        call = calling_convention(self._propose)
        proposal = self._loop.resolve(call(self._propose, inputs.request, context))
        return proposal.model_dump(mode="json") if hasattr(proposal, "model_dump") else proposal

    def command(
        self, argv: Sequence[str], directory: str, stdin: str, environment: Mapping[str, str]
    ) -> int:
        """Run a command and return its exit status. `stdin` names a file in `directory`."""
        with open(os.path.join(directory, stdin), "rb") as file:
            return subprocess.run(argv, cwd=directory, env=environment, stdin=file).returncode
