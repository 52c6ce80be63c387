"""What a user's own proposer is offered beside its request."""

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
    """Passed to a `propose` that takes a second argument."""

    tools: list[Callable[..., str]]
    """`list_files`, `read_file`, `search_files` and `read_journal`, as plain typed functions."""

    def __init__(
        self,
        briefing: ProposerInput,
        skills: Mapping[str, str],
        link: Link,
        meter: SpanMeter,
        model: Model | None,
    ) -> None:
        self._request, self._skills = briefing.request, skills
        self._link, self._meter, self._model = link, meter, model
        library = ReadOnlyTools(briefing.files, briefing.journal)
        self.tools = [self._recorded(function) for function in library.functions]

    @functools.cached_property
    def system(self) -> str:
        """The built-in instructions, with the format of a proposal and the folder's skills."""
        return self._record("system", prompt.render("system", skills=self._skills))

    @functools.cached_property
    def task(self) -> str:
        """The request, as text for a model."""
        return self._record("user", prompt.task(self._request))

    def call_llm(self, system: str, user: str, model: str = "") -> str:
        """Call the auxiliary model. The call is counted, and outages are waited out."""
        if self._model is None:
            raise RuntimeError("no auxiliary model. Set auxiliary_call_llm in [tool.zicato].")
        for role, text in {"system": system, "user": user}.items():
            if text not in vars(self).values():  # those two are on record already
                self._record(role, text)
        return self._record("assistant", self._model.call(system, user, model))

    def usage(self, input_tokens: int, output_tokens: int) -> None:
        """Count one model call that was made with a client of your own, unless a span has."""
        self._meter.own_call(input_tokens, output_tokens)

    def _recorded(self, function: Callable[..., str]) -> Callable[..., str]:
        @functools.wraps(function)
        def tool(*arguments: object, **named: object) -> str:
            given = json.dumps([*arguments, named] if arguments else named, default=str)
            self._record("assistant", f"{function.__name__}({given})")
            return self._record("tool", function(*arguments, **named))

        return tool

    def _record(self, role: str, content: str) -> str:
        self._link.send({"type": "event", "event": {"role": role, "content": str(content)}})
        return content
