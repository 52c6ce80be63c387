"""Checks the arguments of an operation against its JSON Schema."""

from __future__ import annotations

import json
from collections.abc import Iterator

from zicato.builder.draft import Json, Rejected
from zicato.contract.validation import Location
from zicato.errors import ConfigError, suggest

_PYTHON_TYPES: dict[str, type] = {
    "string": str,
    "integer": int,
    "boolean": bool,
    "object": dict,
    "array": list,
}


def checked_arguments(arguments: object, schema: Json, *, lenient: bool) -> Json:
    """Return the arguments if they fit the schema and can be stored, or raise `ConfigError`.

    With `lenient`, only names and nesting are checked, and null is allowed for any argument.
    """
    if problems := list(_argument_errors(arguments, schema, (), lenient=lenient)):
        raise Rejected(*problems)
    assert isinstance(arguments, dict)
    try:
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        raise ConfigError(
            "the arguments hold half of a Unicode character, or a number that is not finite."
        ) from None
    return arguments


def nullable(properties: Json) -> Json:
    """Return JSON Schema properties that also allow null, at every level."""

    def widened(schema: Json) -> Json:
        inner = {"properties": nullable(schema["properties"])} if "properties" in schema else {}
        shape = {key: value for key, value in schema.items() if key != "description"} | inner
        described = {key: schema[key] for key in schema.keys() & {"description"}}
        return described | {"anyOf": [shape, {"type": "null"}]}

    return {name: widened(schema) for name, schema in properties.items()}


def _argument_errors(
    value: object, schema: Json, at: Location, *, lenient: bool
) -> Iterator[tuple[Location, str]]:
    """Yield the location and the message of each way in which a value violates a schema."""
    kind = schema.get("type")
    name = ".".join(map(str, at)) or "the arguments"
    # The holdout's `ids` are not a key of the scoring, so nothing else would check them.
    is_structure = "properties" in schema or (kind == "array" and at == ("ids",))
    if lenient and at and (value is None or not is_structure):
        return
    if kind and type(value) is not _PYTHON_TYPES[kind]:
        yield at, f"{name}: should be {'an' if kind[0] in 'aio' else 'a'} {kind}."
    elif isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from _argument_errors(item, schema["items"], (*at, index), lenient=False)
    elif isinstance(value, dict) and (known := schema.get("properties")) is not None:
        for key in schema.get("required", ()):
            if key not in value:
                yield (*at, key), f'"{key}" is missing.'
        for key, item in value.items():
            if key in known:
                yield from _argument_errors(item, known[key], (*at, key), lenient=lenient)
            else:
                yield at, f'unknown argument "{key}". {suggest(key, known)}'
