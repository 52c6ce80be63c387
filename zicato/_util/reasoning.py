"""Removes the reasoning that some models write into the text of a reply."""

from __future__ import annotations

import re
from itertools import islice

_MOST_TAGS = 200
"""Bounds the time spent on a reply in which a model repeats a tag without end."""
_NAME = r"(?:\w{1,10}:)?(?:think|thinking|thought|reasoning)"
_TAG = re.compile(
    # Qwen and DeepSeek; Mistral; Kimi; OpenThoughts; Cohere; Gemma; and gpt-oss, in that order.
    rf"(?P<open><{_NAME}>|\[THINK]|◁think▷|<\|begin_of_thought\|>|<\|START_THINKING\|>"
    r"|<\|channel>thought|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>)"
    rf"|</{_NAME}>|\[/THINK]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>"
    r"|<channel\|>|<\|channel\|>final(?: ?<\|constrain\|>\w+)?<\|message\|>|assistantfinal",
    re.IGNORECASE,
)
_END_TOKEN = re.compile(r"<\|(?:return|end)\|>\s*\Z")
_JSON_START = re.compile(r'[{\[]\s*"')


def without_reasoning(reply: str, *, anywhere: bool = False) -> str:
    """Return a reply without the reasoning at its start, or unchanged if it has none.

    A block that is never closed takes the whole reply. A closing tag alone ends a block whose
    opening tag was in the prompt. With `anywhere`, later blocks are removed too.
    """
    kept: list[str] = []
    position = 0  # where the text that is neither kept nor dropped yet begins
    opened: int | None = None
    is_leading = False
    for tag in islice(_TAG.finditer(reply), _MOST_TAGS):
        if opened is None and _ends_in_json_string(reply[position : tag.start()]):
            continue
        if not tag["open"]:
            kept = [] if opened is None else [*kept, reply[position:opened]]
            position, opened = tag.end(), None
        elif opened is None:
            is_leading = not reply[position : tag.start()].strip()
            if not (is_leading or anywhere):
                break  # The reply is about such tags, as a prompt may be.
            opened = tag.start()
    if opened is not None and is_leading:
        position = len(reply)
    return _END_TOKEN.sub("", "".join([*kept, reply[position:]])).strip() if position else reply


def _ends_in_json_string(text: str) -> bool:
    """Return whether `text` ends inside a string of JSON, where a tag is only data."""
    start = _JSON_START.search(text)
    data = text[start.start() :].replace("\\\\", "") if start else ""
    return (data.count('"') - data.count('\\"')) % 2 == 1
