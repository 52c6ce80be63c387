"""Describes the JSON that a model is asked for, and finds that JSON in the model's reply."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping

from zicato._util.strict_json import TOO_DEEP, is_too_deep
from zicato._util.text import one_line
from zicato.llm.chat import Json, ToolCall, object_schema
from zicato.mutation.point import Point
from zicato.mutation.proposal import Refused

_MAX_PARSE_FAILURES = 100
"""Bounds the time spent on a broken reply, since each failure may cost a pass over all of it."""
_MAX_ENUM_IDS = 100
"""With more points than this, the schema does not list their ids, so that it stays small."""
_EXTRA_PATCHES = 7
"""The schema allows this many more patches than points, so that one point can take eight edits."""
_LONG_POINT = 300
"""The schema offers edits from this many characters. A shorter point is easier to rewrite."""

_OBJECT_START = re.compile(r'\{\s*"')
_STRING = {"type": "string"}
_DECODER = json.JSONDecoder(strict=False)  # models put real line breaks into strings


def proposal_schema(points: Mapping[str, Point]) -> Json:
    """Return the JSON Schema of a proposal for these mutation points.

    It asks for no more than a proposal needs. `new_content` works for numbers and enums too.
    """
    forms = [object_schema(mutation_id=_one_of(points), new_content=_STRING)]
    long = [name for name, point in points.items() if len(point.content) >= _LONG_POINT]
    if long:
        forms.append(object_schema(mutation_id=_one_of(long), old_text=_STRING, new_text=_STRING))
    patches = {"type": "array", "items": {"anyOf": forms} if long else forms[0], "minItems": 1}
    # Without a limit, a small model repeats its last patch until it is cut off.
    most = max(len(points), 1) + (_EXTRA_PATCHES if long else 0)
    return object_schema(hypothesis=_STRING, patches=patches | {"maxItems": most})


def _one_of(ids: Collection[str]) -> Json:
    return {**_STRING, "enum": list(ids)} if 0 < len(ids) <= _MAX_ENUM_IDS else _STRING


def find_object(reply: str, keys: Collection[str]) -> Json:
    """Return the last JSON object in a reply that has one of the keys. Raises `Refused`.

    Prose and code fences are ignored.
    """
    found = None
    first_problem = ""
    position = 0
    failures = 0
    while failures < _MAX_PARSE_FAILURES and (start := _OBJECT_START.search(reply, position)):
        try:
            value, position = _DECODER.raw_decode(reply, start.start())
        except (ValueError, RecursionError) as error:
            first_problem = first_problem or f"its JSON is broken: {error}"
            position = start.end()
            failures += 1
        else:
            if any(key in value for key in keys):
                found = value
    if found is None:
        problem = one_line(first_problem) or f'it has no JSON object with "{next(iter(keys))}"'
        raise Refused(f"{problem}. The reply began: {one_line(reply, 80)!r}")
    if is_too_deep(found):
        raise Refused(f"its JSON is {TOO_DEEP}.")
    return dict(found)


def tool_call_from_json(data: Json) -> ToolCall:
    """Convert `{"tool": ..., "arguments": ...}`, which a model without native tool calls writes."""
    arguments = json.dumps(data.get("arguments") or {}, ensure_ascii=False)
    return ToolCall("", str(data["tool"]), arguments)


def find_proposal(reply: str) -> Json:
    """Return the proposal in a reply, without validating its fields. Raises `Refused`."""
    try:
        return find_object(reply, ("patches", "hypothesis"))
    except Refused as problem:
        raise Refused(f"not a valid proposal: {problem}") from None
