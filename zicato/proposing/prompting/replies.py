"""The JSON that a model is asked for, and finding it in what the model wrote."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from typing import get_args

from zicato._util.text import TOO_DEEP, is_too_deep, one_line
from zicato.llm.chat import Json, ToolCall, object_schema
from zicato.mutation.proposal import Direction, Refused

_MOST_FALSE_STARTS = 100  # each may cost a pass over the whole reply
_START = re.compile(r'\{\s*"')
_MOST_IDS = 100
_BLANK = "<all of the new content>"  # in system.md, from which small models copy it
_TEXT = {"type": "string"}
_DECODER = json.JSONDecoder(strict=False)  # models put real line breaks into strings


def proposal_schema(points: Collection[str]) -> Json:
    """Only the op `replace`, which serves numbers and enums too."""
    point = {**_TEXT, "enum": list(points)} if 0 < len(points) <= _MOST_IDS else _TEXT
    drift = object_schema(kind=_TEXT, direction={**_TEXT, "enum": list(get_args(Direction))})
    patch = object_schema(mutation_id=point, new_content=_TEXT, rationale=_TEXT)
    # Without a limit on each list, a small model repeats its last item until it is cut off.
    some = {"type": "array", "maxItems": max(len(points), 1)}
    return object_schema(
        hypothesis=object_schema(
            core_idea=_TEXT,
            modulating={**some, "items": point},
            why=_TEXT,
            expected_pass_rate_delta=_TEXT,
            risks=_TEXT,
            expected_drift_movements={"type": "array", "items": drift, "maxItems": 3},
        ),
        patches={**some, "items": patch, "minItems": 1},
    )


def find_object(reply: str, keys: Collection[str]) -> Json:
    """The last JSON object with one of the keys, amid any prose or fence. Raises `Refused`."""
    reply = re.sub(r"^\s*<think>.*?</think>", "", reply, flags=re.DOTALL)
    found, problem, position, false_starts = None, "", 0, 0
    while false_starts < _MOST_FALSE_STARTS and (start := _START.search(reply, position)):
        try:
            value, position = _DECODER.raw_decode(reply, start.start())
        except (ValueError, RecursionError) as error:
            problem, position = problem or f"its JSON is broken: {error}", start.end()
            false_starts += 1
        else:
            found = value if any(key in value for key in keys) else found
    if found is None:
        wanted = f'it has no JSON object with "{next(iter(keys))}"'
        raise Refused(f"{one_line(problem) or wanted}. The reply began: {one_line(reply, 80)!r}")
    if is_too_deep(found):
        raise Refused(f"its JSON is {TOO_DEEP}.")
    return dict(found)


def written_call(wish: Json) -> ToolCall:
    """From `{"tool": ..., "arguments": ...}`, which a model without tool calls writes."""
    arguments = json.dumps(wish.get("arguments") or {}, ensure_ascii=False)
    return ToolCall("", str(wish["tool"]), arguments)


def find_proposal(reply: str) -> Json:
    try:
        proposal = find_object(reply, ("patches", "hypothesis"))
    except Refused as problem:
        raise Refused(f"not a valid proposal: {problem}") from None
    if _BLANK in json.dumps(proposal.get("patches")):
        raise Refused(f'"{_BLANK}" only marks the place for your text. Write the text itself.')
    return proposal
