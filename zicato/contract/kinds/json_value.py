"""Defines `json`, which looks for expected data in the JSON of a reply."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from zicato._util.reasoning import without_reasoning
from zicato._util.strict_json import json_problem, parse_json
from zicato._util.text import count, start_of
from zicato.contract.kinds.answer import unfenced
from zicato.contract.kinds.base import CompletedRun, ExpectationKind, Needs, Outcome, texts_in
from zicato.contract.kinds.lookalikes import plain

_VALUE_SHOWN = 80
_FENCED = re.compile(r"^[ \t]*+```[\w ]*+\r?\n((?:(?![ \t]*+```).*+\n)*+)[ \t]*+```", re.MULTILINE)
_START = re.compile(r"""\{(?=\s*+["'}])|\[(?=\s*+[{\["]|[^\[\]{}]*+])""")
_ASIDE = re.compile(r"\{}|\[\d*]|\[(?!true|false|null)[^\W\d][^\"]*]")
"""Matches what prose has in brackets: a citation, the text of a link, or an empty value."""
_BRACKET_OR_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)


class JsonKind(ExpectationKind):
    """Passes when the JSON in the last reply has the spec. Its objects may have more keys."""

    needs = Needs.NOTHING
    explains_miss = True

    def check(self, run: CompletedRun) -> Outcome:
        reply = without_reasoning(run.final_output, anywhere=True)
        try:
            actual = _json_in(reply, like=self.spec)
        except ValueError as problem:
            return Outcome(0.0, str(problem))
        problem_at = mismatch(_with_plain_texts(actual), _with_plain_texts(self.spec))
        return Outcome(float(not problem_at), problem_at)

    def describe(self) -> str:
        return f"JSON that has {self.answers[0]}"

    def spec_warnings(self) -> list[str]:
        if isinstance(self.spec, str) and re.fullmatch(r"\s*[{\[].*[}\]]\s*", self.spec, re.DOTALL):
            return [
                'the spec of "json" is in quotes, so the reply must be that one string. To expect '
                "an object or a list, remove the quotes."
            ]
        return []

    @property
    def answers(self) -> list[str]:
        return [json.dumps(self.spec, ensure_ascii=False)]

    @property
    def revealing_texts(self) -> list[str]:
        return [*self.answers, *texts_in(self.spec)]


def mismatch(actual: Any, expected: Any, path: str = "$") -> str:
    """Return the first place where JSON data lacks what is expected, or the empty string."""
    inner: Iterator[str]
    if isinstance(expected, dict) and isinstance(actual, dict):
        inner = (
            mismatch(actual[key], value, f"{path}.{key}")
            if key in actual
            else f"{path}.{key} is missing"
            for key, value in expected.items()
        )
    elif isinstance(expected, list) and isinstance(actual, list):
        if len(actual) != len(expected):
            return f"{path} has {count(len(actual), 'item')}, and not {len(expected)}"
        inner = map(mismatch, actual, expected, (f"{path}[{n}]" for n in range(len(actual))))
    elif actual == expected and isinstance(actual, bool) == isinstance(expected, bool):
        return ""
    else:
        return f"{path} is {_shown(actual)}, and not {_shown(expected)}"
    return next(filter(None, inner), "")


def _json_in(reply: str, *, like: Any) -> Any:
    """Return the JSON of a reply, or raise `ValueError`.

    In prose, that is the last object or list, whichever is expected. One in a fence goes first.
    """
    fenced = _FENCED.findall(reply)
    is_scalar = not isinstance(like, dict | list)
    try:
        return parse_json(fenced[-1] if fenced and is_scalar else unfenced(reply))
    except json.JSONDecodeError:
        opening = "{" if isinstance(like, dict) else "["
    for texts in () if is_scalar else (fenced, [reply]):
        if found := [part for text in texts for part in _bracketed(text) if part[0] == opening]:
            found = [part for part in found if not _ASIDE.fullmatch(part)] or found
            try:
                return parse_json(found[-1])
            except json.JSONDecodeError as error:
                raise ValueError(f"the reply's JSON is {json_problem(error)}") from None
    noun = "value" if is_scalar else "object" if opening == "{" else "list"
    raise ValueError(f"the reply has no JSON {noun}")


def _bracketed(text: str) -> Iterator[str]:
    """Yield each outermost part of `text` that begins like JSON. One that is cut off ends it."""
    end = 0
    while start := _START.search(text, end):
        depth = 0
        end = len(text)
        for token in _BRACKET_OR_STRING.finditer(text, start.start()):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if not depth:
                end = token.end()
                break
        yield text[start.start() : end]


def _with_plain_texts(data: Any) -> Any:
    if isinstance(data, dict):
        return {plain(key): _with_plain_texts(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(_with_plain_texts, data))
    return plain(data) if isinstance(data, str) else data


def _shown(data: Any) -> str:
    return start_of(json.dumps(data, ensure_ascii=False, default=str), _VALUE_SHOWN)
