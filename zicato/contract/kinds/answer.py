"""Defines `answer`, which compares a whole reply with the accepted texts, as a person would."""

from __future__ import annotations

import re
from typing import Any

from zicato._util.reasoning import without_reasoning
from zicato.contract.kinds.base import CompletedRun, ExpectationKind, Needs, Outcome
from zicato.contract.kinds.lookalikes import folded, hidden_difference, plain

ONLY_REASONING = "the reply has only reasoning, and no answer after it"
_MOST_WRAPPERS = 8
"""More layers of quotes and emphasis than anyone writes. It bounds the work on an odd reply."""
_FENCE = re.compile(r"(`{3,}+|~{3,}+)(?:[\w+#.-]*+[ \t]*+\r?\n(?!\s*+\1))?(.+)\1\.?", re.DOTALL)


class AnswerKind(ExpectationKind):
    """Passes when the last reply is an accepted text, however it is formatted."""

    needs = Needs.NOTHING
    typed_as = "text or list"
    is_exclusive = True

    @classmethod
    def validate(cls, spec: Any) -> str | list[str]:
        texts = spec if isinstance(spec, list) else [spec]
        if not texts or not all(isinstance(text, str) for text in texts):
            raise ValueError(
                'must be text, or a list of texts. For a number, use the kind "number".'
            )
        if not all(plain(text).strip() for text in texts):
            raise ValueError("has an empty answer. Remove it.")
        return texts if isinstance(spec, list) else str(spec)

    def check(self, run: CompletedRun) -> Outcome:
        reply = without_reasoning(run.final_output, anywhere=True)
        forms = _forms(reply, wrappers="\"'`*_")
        # Underscores around an accepted text belong to it, as in `__init__`.
        accepted = [form for text in self.answers for form in _forms(text, wrappers="\"'`*")]
        if not set(forms).isdisjoint(accepted):
            return Outcome(1.0)
        if run.final_output.strip() and not reply:
            return Outcome(0.0, ONLY_REASONING)
        if any(re.search(rf"(?<!\w){re.escape(form)}(?!\w)", forms[-1]) for form in accepted):
            return Outcome(0.0, "the reply contains the answer, but must be the answer alone")
        return Outcome(0.0, hidden_difference(plain(self.answers[0]).lower(), plain(reply).lower()))

    def describe(self) -> str:
        return "the answer " + " or ".join(map(repr, self.answers))

    @property
    def answers(self) -> list[str]:
        return self.spec if isinstance(self.spec, list) else [self.spec]


def unfenced(text: str) -> str:
    """Return the content of a text that is one block of code, and any other text as it is."""
    fence = _FENCE.fullmatch(text.strip())
    return fence[2] if fence else text


def _forms(text: str, *, wrappers: str) -> list[str]:
    """Return the folded text, and what is left after each wrapper or one final stop is removed."""
    forms = [folded(unfenced(text))]
    has_lost_stop = False
    for _ in range(_MOST_WRAPPERS):
        last = forms[-1]
        if len(last) > 2 and last[0] == last[-1] and last[0] in wrappers:
            forms.append(last[1:-1])
        elif len(last) > 1 and last.endswith(".") and not has_lost_stop:
            forms.append(last[:-1])
            has_lost_stop = True
    choice = re.fullmatch(r"\(?([a-z])\)", forms[-1])
    return [*forms, choice[1]] if choice else forms
