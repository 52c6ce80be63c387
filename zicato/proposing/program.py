"""The program of a proposer's process. It imports the working tree, and never a candidate."""

from __future__ import annotations

import json
import os
import random
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from zicato._util import importing
from zicato.isolation.program import Loop, failure
from zicato.isolation.wire import Link
from zicato.llm.chat import Chat, Reply
from zicato.llm.model import Model, load_backend
from zicato.llm.outages import watch_sdk_backoff
from zicato.proposing.context import ProposerContext
from zicato.proposing.request import ProposerInput
from zicato.running.harness.program import calling_convention
from zicato.running.telemetry.watch import SpanWatch


class ProposerProgram:
    def __init__(
        self, function: str | None, agent: str | None, model: str | None, patience: float
    ) -> None:
        self._spans = SpanWatch()
        self._function: Callable[..., Any] | None = importing.load(function) if function else None
        if agent:
            self._function = importing.load_file(Path(agent)).propose
        self._backend, self._patience = load_backend(model) if model else None, patience
        self._spans.warm_up()

    def serve(self, link: Link) -> None:
        self._link, self._loop = link, Loop()
        self._meter = meter = self._spans.meter(link, drifts=False)
        self._model = (
            Model(self._backend, self._patience, meter, meter.warn) if self._backend else None
        )
        watch_sdk_backoff(meter.backoff)
        while True:
            job, *arguments = link.receive()
            try:
                with self._spans.turn():
                    answer = {"type": "done", "value": getattr(self, job)(*arguments)}
                json.dumps(answer, allow_nan=False)
            except Exception as error:
                answer = failure(error)
                if answer["type"] == "error":  # this process, and its state, are still sound
                    answer["type"] = "raised"
            link.send(answer)

    def chat(self, chat: Chat) -> Reply:
        assert self._model is not None
        try:
            return self._model.chat(chat)
        except Exception as error:
            # Many compatible servers take no tools or no schema. The prompt has the format too.
            plain = chat._replace(tools=(), schema=None)
            if getattr(error, "status_code", None) not in (400, 422) or chat.steps or plain == chat:
                raise
        reply = self._model.chat(plain)
        if chat.tools:
            self._meter.warn(
                "the proposer's model takes no tools, so it could not read your files."
            )
        return reply

    def greet(self) -> None:
        """Make one short request, without waiting for an outage to pass."""
        assert self._backend is not None
        Model(self._backend, 0, self._meter).call("", "Reply with OK.")

    def propose(self, briefing: ProposerInput, skills: Mapping[str, str]) -> object:
        assert self._function is not None
        random.seed(briefing.request.seed)
        context = ProposerContext(briefing, skills, self._link, self._meter, self._model)
        call = calling_convention(self._function)
        proposal = self._loop.resolve(call(self._function, briefing.request, context))
        return proposal.model_dump(mode="json") if hasattr(proposal, "model_dump") else proposal

    def command(
        self, argv: Sequence[str], folder: str, request: str, environment: Mapping[str, str]
    ) -> int:
        with open(os.path.join(folder, request), "rb") as file:
            return subprocess.run(argv, cwd=folder, env=environment, stdin=file).returncode
