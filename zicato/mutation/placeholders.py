"""Checks that new content keeps the variables of a template, and invents none."""

from __future__ import annotations

import re
import string
from collections import Counter

from zicato._util.text import one_line
from zicato.mutation.point import Point, is_python_code, list_attribute
from zicato.mutation.source_text import is_marker_line

ATTRIBUTE = "required_placeholders"
_NAME = r"[^\W\d][\w.]*+(?:\[\w+])?"
_PLACEHOLDER = re.compile(
    rf"\{{\{{-?\s*+(?P<double>{_NAME})\s*+(?:[|(\[][^{{}}]*|-)?}}}}"
    r"|\{\{|\\[A-Za-z]{2,}+(?:\{[^{}]*+})++"  # Doubled braces and LaTeX are text.
    rf"|\{{(?P<single>{_NAME}|\d?)(?:![rsa])?(?::[<>^=+\-#,._\d]*+[a-z%]?)?}}"
)
_LOG_LINE = re.compile(
    r"^\s*(?:raise|assert|print|[\w.]*(?:log|warn)[\w.]*(?=\())\b.*", re.MULTILINE
)
_JINJA_STATEMENT = re.compile(r"\{%(.*?)%}")
_JINJA_DEFINITION = re.compile(r"\{%-?\s*(?:for|set)\s([\w\s,]+?)(?:\sin\s|=)")


def missing_required(point: Point, content: str) -> list[str]:
    """Return the placeholders that the point's attribute lists, and that `content` lacks."""
    listed = [name if "{" in name else f"{{{name}}}" for name in list_attribute(point, ATTRIBUTE)]
    # Doubled braces are literal text to str.format, unless the placeholder is written that way.
    plain = re.sub(r"\{\{|\}\}(?!\})", "", content)
    present = _placeholders(content)
    return [
        name
        for name in listed
        if name not in (content if "{{" in name else plain)
        and present.keys().isdisjoint(_placeholders(name))
    ]


def template_problem(point: Point, content: str) -> str:
    """Return how new content would break the point as a template, or the empty string."""
    if {"examples", "enum"} & point.attributes.keys() and ATTRIBUTE not in point.attributes:
        return ""
    old, new = _without_markers(point.content), _without_markers(content)
    is_code = is_python_code(point)
    # A variable in a message for programmers is no part of a prompt.
    is_default = ATTRIBUTE not in point.attributes
    if lost := _lost(point, _LOG_LINE.sub("", old) if is_code and is_default else old, new):
        return f"must keep the placeholder {lost[0]}."
    # Code may define its own variables, and an f-string is checked when it is written.
    if point.form.fields is not None or (is_code and is_default):
        return ""
    had = _variables(point, old)
    if invented := _invented(point, had, old, new):
        return f"is a template, and nothing fills {invented[0]}."
    is_format = any(not name.startswith("{{") for name in had) and _format_fields(old) is not None
    if is_format and not is_code and point.attributes.get(ATTRIBUTE) != "":
        before, after = _format_fields(old) or [], _format_fields(new)
        if after is None or not {*after} <= {*before} or after.count("") > before.count(""):
            return "is a template for str.format. Write a brace that is text twice, as {{ and }}."
    return ""


def _lost(point: Point, old: str, new: str) -> list[str]:
    if ATTRIBUTE in point.attributes:
        return [
            name
            for name in missing_required(point, new)
            if name not in missing_required(point, old)
        ]
    if point.form.fields is not None:
        plain = new.replace("{{", "")
        return [one_line(field, 60) for field in point.form.fields if field not in plain]
    return [name for name in _variables(point, old) if name not in _placeholders(new)]


def _invented(point: Point, had: Counter[str], old: str, new: str) -> list[str]:
    """Return the new variables that are written like the old ones."""
    styles = {name.startswith("{{") for name in had} | (
        {False} if point.attributes.get(ATTRIBUTE) else set()
    )
    statements = " ".join([*_JINJA_STATEMENT.findall(old), *_JINJA_DEFINITION.findall(new)])
    defined = {"loop", *re.findall(r"\w+", statements)}
    defined |= {_root(name) for name in had if name.startswith("{{")}
    known = _placeholders(old)
    return [
        name
        for name in _placeholders(new)
        if name not in known
        and name.startswith("{{") in styles
        and not (name.startswith("{{") and _root(name) in defined)
        and (_root(name) or ATTRIBUTE in point.attributes)
    ]


def _variables(point: Point, text: str) -> Counter[str]:
    """Return the placeholders of old content, without what is more likely code or a pattern."""
    found = _placeholders(text)
    fields = _format_fields(text) if point.kind == "span" else None
    has_positions = fields is not None and "{0}" in found
    # In a template for str.format, doubled braces are text.
    is_format = any(fields or ())
    local = set(re.findall(r"\w+", " ".join(_JINJA_DEFINITION.findall(text))))
    return Counter(
        {
            name: uses
            for name, uses in found.items()
            if (_root(name) or has_positions)
            and not (name.startswith("{{") and (is_format or _root(name) in {*local, "loop"}))
        }
    )


def _placeholders(text: str) -> Counter[str]:
    """Count each placeholder, written without its format or filters."""
    return Counter(
        f"{{{{ {found['double']} }}}}" if found["double"] else f"{{{found['single']}}}"
        for found in _PLACEHOLDER.finditer(text)
        if found.lastgroup
    )


def _root(placeholder: str) -> str:
    """Return the variable of a placeholder, or the empty string if it has only a position."""
    found = re.search(r"[^\W\d]\w*", placeholder)
    return found[0] if found else ""


def _format_fields(text: str) -> list[str] | None:
    """Return the fields that `str.format` would fill, or None if it could not fill them all."""
    try:
        fields = [name for _, name, _, _ in string.Formatter().parse(text) if name is not None]
    except ValueError:
        return None
    return fields if all(re.fullmatch(r"[\w.\[\]]*", name) for name in fields) else None


def _without_markers(content: str) -> str:
    return "\n".join(line for line in content.split("\n") if not is_marker_line(line))
