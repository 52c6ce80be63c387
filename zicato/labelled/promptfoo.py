"""Translates the assertions of promptfoo's test files into expectations."""

from __future__ import annotations

import re
from typing import Any

from zicato._util.tables.columns import EMPTY_CELL, as_json, as_text
from zicato._util.text import one_line
from zicato.contract.kinds.rubric import rubric_spec

_PREFIX = re.compile(
    r"((?:not-)?(?:i?contains(?:-\w+)?|equals|regex|starts-with|similar|javascript|python|fn|eval"
    r"|grade|llm-rubric|factuality|model-graded-[\w-]+|levenshtein|rouge-n|bleu|cost|latency|file"
    r"|is-\w+))(?:\([\d.]+\))?(?::\s*(.*)|(?<=-json)|(?<=-xml)|(?<=-sql))",
    re.DOTALL,
)


def is_promptfoo_column(column: str) -> bool:
    return re.fullmatch(r"__expected\d*|assert", column) is not None


def looks_like_assertion(text: str) -> bool:
    return _PREFIX.fullmatch(text) is not None


def read_assertions(cell: Any) -> list[dict[str, Any]]:
    """Return the expectations of a cell, or raise `ValueError` with a phrase that follows its name.

    The cell is a list of objects with `type` and `value`, or a text such as `icontains: owl`.
    """
    if isinstance(cell, list) and cell and all(isinstance(one, dict) for one in cell):
        return [_expectation(as_text(one.get("type")), one.get("value")) for one in cell]
    if not (text := as_text(cell).strip()):
        raise ValueError(EMPTY_CELL)
    found = _PREFIX.fullmatch(text)
    return [_expectation(found[1], found[2]) if found else _expectation("equals", text)]


def _expectation(name: str, value: Any) -> dict[str, Any]:
    check = name.removeprefix("not-")
    spec: Any
    if check == "is-json":
        kind, spec = "json_schema", as_json(value) or {}
    elif found := re.fullmatch(r"(i?)contains-(any|all)", check):
        items = value if isinstance(value, list) else as_text(value).split(",")
        texts = [re.escape(as_text(item).strip()) for item in items]
        pattern = (
            "|".join(texts) if found[2] == "any" else "^" + "".join(f"(?=.*{t})" for t in texts)
        )
        kind, spec = "regex", "(?i)" * bool(found[1]) + pattern
    else:
        text = as_text(value).strip()
        rubric = "rubric", rubric_spec(text)
        known: dict[str, tuple[str, Any]] = {
            "equals": ("equals", text),
            "contains": ("expected_text", text),
            "icontains": ("regex", f"(?i){re.escape(text)}"),
            "regex": ("regex", text),
            "starts-with": ("regex", f"^{re.escape(text)}"),
            "llm-rubric": rubric,
            "grade": rubric,
        }
        if check not in known or not text or re.match(r"file://|.*\{\{.*}}", text):
            shown = one_line(f"{name}: {text}", 60)
            raise ValueError(
                f'has the assertion "{shown}", which zicato cannot '
                "translate. Drop it, and add an expectation to the entry afterwards."
            )
        kind, spec = known[check]
    return {"kind": kind, "spec": spec} | ({"not": True} if check != name else {})
