"""Give a harness the facts of its run, a model to call, and ways to report what it did."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from zicato.isolation.wire import Link, Message
from zicato.llm.chat import Chat
from zicato.llm.model import Model
from zicato.running.telemetry.meter import SpanMeter

if TYPE_CHECKING:
    from pathlib import Path

_SEVERITIES = ("info", "warning", "critical")

_current: RunContext | None = None  # a process has one run, so all of its threads share this


def current_run() -> RunContext | None:
    """Return the context of the run that this process is making, or None outside a run."""
    return _current


def warn_if_history_is_unread(context: RunContext) -> None:
    """Warn if the harness has replied without a look at the history that it was given."""
    if not context._has_read_history:
        context._meter.warn(
            "an entry gives assistant turns as history, but the harness never read ctx.history, "
            "so it saw only the last message."
        )


class RunContext:
    """Lets a harness read about its run and report on it. It never exposes the expectation.

    A harness receives it as its second argument.
    """

    context: dict[str, Any]
    """The entry's `context`."""
    seed: int
    """Depends on `--zicato-seed`, entry and replicate only, so both sides of a duel share it."""
    replicate: int
    """Tells apart the repeated runs of one entry."""
    judge_only: bool
    """Whether the board asks the harness only to observe itself, and not to correct its course."""

    def __init__(self, start: Message, link: Link, meter: SpanMeter, model: Model | None) -> None:
        global _current
        self.context = start["context"]
        self._history: list[dict[str, str]] = []
        self._has_read_history = False
        self.seed = start["seed"]
        self.replicate = start["replicate"]
        self.judge_only = start["judge_only"]
        self._scratch = start["scratch"]
        self._link = link
        self._model = model
        self._meter = meter
        _current = self

    @property
    def history(self) -> list[dict[str, str]]:
        """Return the earlier messages of this conversation, each with `role` and `content`."""
        self._has_read_history = True
        return self._history

    @history.setter
    def history(self, messages: list[dict[str, str]]) -> None:
        self._history = messages

    @property
    def scratch_dir(self) -> Path:
        """Return a directory for this run alone, which is empty at first and removed afterwards."""
        from pathlib import Path  # importing it at the top would slow the start of every server

        path = Path(self._scratch)
        path.mkdir(exist_ok=True)
        return path

    def call_llm(
        self, system: str, user: str, model: str = "", *, history: Sequence[Mapping[str, str]] = ()
    ) -> str:
        """Call the harness model. Outages are waited out, at no cost to the entry's budget.

        `history` holds the messages before `user`, such as `ctx.history` or few-shot examples.
        """
        return self._harness_model().chat(Chat(system, user, history=history), model).text

    async def acall_llm(
        self, system: str, user: str, model: str = "", *, history: Sequence[Mapping[str, str]] = ()
    ) -> str:
        """Call the harness model as `call_llm` does, without blocking the event loop."""
        return (await self._harness_model().achat(Chat(system, user, history=history), model)).text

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

    def tool_call(
        self, name: str, arguments: object = None, result: object = None, error: object = None
    ) -> None:
        """Record a call that the agent has made to a tool, unless a span has recorded it.

        `arguments` is a dict, or the JSON text of one. Give `error` if the call failed.
        """
        self._meter.user_reported_tool(name, arguments, result, error)

    def drift(self, kind: str, severity: str = "warning", detail: str = "") -> None:
        """Report that the agent went off course. `severity` is info, warning or critical."""
        if severity.lower() not in _SEVERITIES:
            raise ValueError(f"severity must be one of {', '.join(_SEVERITIES)}, not {severity!r}")
        self._event("drift", kind=kind.lower(), severity=severity.lower(), detail=str(detail))

    def metric(self, name: str, value: float) -> None:
        """Add `value` to a metric. The start of `name` is its channel, as in `cost:tokens`."""
        if not math.isfinite(value):
            raise ValueError(f"the metric {name!r} must be a finite number, not {value}")
        self._event("metric", name=str(name), value=float(value))

    def plan_revised(self) -> None:
        """Report that the agent changed its plan."""
        self._event("plan_revised")

    def task(self, ok: bool) -> None:
        """Report that a sub-task has finished, and whether it succeeded."""
        self._event("task", ok=bool(ok))

    def reasoning(self, text: str) -> None:
        """Record text for judges to read."""
        self._event("reasoning", text=str(text))

    def _event(self, name: str, /, **fields: object) -> None:
        self._link.send({"type": "event", "event": {"type": name, **fields}})

    def _harness_model(self) -> Model:
        if self._model is None:
            raise RuntimeError(
                'no harness model. Set harness_call_llm in [tool.zicato], such as "openai:MODEL".'
            )
        return self._model
