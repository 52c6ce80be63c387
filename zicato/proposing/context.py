"""Gives a user's own proposer the built-in prompts, the tools and the auxiliary model."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping

from zicato.isolation.wire import Link
from zicato.llm.model import Model
from zicato.proposing.prompting import prompt
from zicato.proposing.prompting.tools import ReadOnlyTools
from zicato.proposing.request import ProposerInput
from zicato.running.telemetry.meter import SpanMeter


class ProposerContext:
    """Offers prompts, tools and a model to a `propose` that takes a second argument.

    Whatever the proposer uses of these is recorded in `proposer.json`.
    """

    tools: list[Callable[..., str]]
    """`list_files`, `read_file`, `search_files` and `read_journal`, as plain typed functions."""

    def __init__(
        self,
        inputs: ProposerInput,
        skills: Mapping[str, str],
        link: Link,
        meter: SpanMeter,
        model: Model | None,
    ) -> None:
        self._request = inputs.request
        self._skills = skills
        self._link = link
        self._meter = meter
        self._model = model
        self._recorded_prompts: list[str] = []
        functions = ReadOnlyTools(inputs).functions
        self.tools = [self._with_recording(function) for function in functions]

    @functools.cached_property
    def system(self) -> str:
        """Return the built-in instructions, with the format of a proposal and your skills."""
        return self._record_prompt("system", prompt.render("system", skills=self._skills))

    @functools.cached_property
    def task(self) -> str:
        """Return the request, as text for a model."""
        return self._record_prompt("user", prompt.task(self._request))

    def call_llm(self, system: str, user: str, model: str = "") -> str:
        """Call the auxiliary model. The call is counted, and it waits for an outage to end."""
        if self._model is None:
            raise RuntimeError("no auxiliary model. Set auxiliary_call_llm in [tool.zicato].")
        for role, text in {"system": system, "user": user}.items():
            if text not in self._recorded_prompts:
                self._record(role, text)
        return self._record("assistant", self._model.call(system, user, model))

    def usage(
        self,
        input_tokens: int,
        output_tokens: int,
        *,
        model: str | None = None,
        cached_tokens: int = 0,
        usd: float | None = None,
    ) -> None:
        """Count one model call that you made with your own client, unless a span has counted it.

        It is priced by `model`, unless `usd` states its price. `cached_tokens` is the part of
        `input_tokens` that was read from the provider's cache.
        """
        self._meter.user_reported_call(
            input_tokens, output_tokens, model=model, cached_tokens=cached_tokens, usd=usd
        )

    def _with_recording(self, function: Callable[..., str]) -> Callable[..., str]:
        """Wrap a tool, so that each call and its result are recorded."""

        @functools.wraps(function)
        def tool(*arguments: object, **named: object) -> str:
            given = json.dumps([*arguments, named] if arguments else named, default=str)
            self._record("assistant", f"{function.__name__}({given})")
            return self._record("tool", function(*arguments, **named))

        return tool

    def _record_prompt(self, role: str, content: str) -> str:
        """Record and return a built-in prompt, which `call_llm` then does not record again."""
        self._recorded_prompts.append(content)
        return self._record(role, content)

    def _record(self, role: str, content: str) -> str:
        """Send a message to the main process, which stores it, and return its content."""
        self._link.send({"type": "event", "event": {"role": role, "content": str(content)}})
        return content
