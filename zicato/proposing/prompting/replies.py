"""Describes the JSON that a model is asked for, and finds that JSON in the model's reply."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from typing import get_args

from zicato._util.strict_json import TOO_DEEP, is_too_deep
from zicato._util.text import one_line
from zicato.llm.chat import Json, ToolCall, object_schema
from zicato.mutation.proposal import Direction, Refused

_MAX_PARSE_FAILURES = 100
"""Bounds the time spent on a broken reply, since each failure may cost a pass over all of it."""
_MAX_ENUM_IDS = 100
"""With more points than this, the schema does not list their ids, so that it stays small."""
_PLACEHOLDER = "<all of the new content>"
"""This stands in the example in `system.md`, from which small models copy it."""

_OBJECT_START = re.compile(r'\{\s*"')
_STRING = {"type": "string"}
_DECODER = json.JSONDecoder(strict=False)  # models put real line breaks into strings


def proposal_schema(points: Collection[str]) -> Json:
    """Return the JSON Schema of a proposal for the mutation points with these ids.

    It offers only the op `replace`, which works for numbers and enums too.
    """
    point_id = {**_STRING, "enum": list(points)} if 0 < len(points) <= _MAX_ENUM_IDS else _STRING
    drift = object_schema(kind=_STRING, direction={**_STRING, "enum": list(get_args(Direction))})
    patch = object_schema(mutation_id=point_id, new_content=_STRING, rationale=_STRING)
    # Without a limit on each list, a small model repeats its last item until it is cut off.
    one_per_point = {"type": "array", "maxItems": max(len(points), 1)}
    return object_schema(
        hypothesis=object_schema(
            core_idea=_STRING,
            modulating={**one_per_point, "items": point_id},
            why=_STRING,
            expected_pass_rate_delta=_STRING,
            risks=_STRING,
            expected_drift_movements={"type": "array", "items": drift, "maxItems": 3},
        ),
        patches={**one_per_point, "items": patch, "minItems": 1},
    )


def find_object(reply: str, keys: Collection[str]) -> Json:
    """Return the last JSON object in a reply that has one of the keys. Raises `Refused`.

    Prose, code fences and a leading `<think>` block are ignored.
    """
    reply = re.sub(r"^\s*<think>.*?</think>", "", reply, flags=re.DOTALL)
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
        proposal = find_object(reply, ("patches", "hypothesis"))
    except Refused as problem:
        raise Refused(f"not a valid proposal: {problem}") from None
    if _PLACEHOLDER in json.dumps(proposal.get("patches")):
        raise Refused(
            f'"{_PLACEHOLDER}" only marks the place for your text. Write the text itself.'
        )
    return proposal
