"""Validates JSON Schemas and the text that should fit them, without ever using the network.

`jsonschema` is imported on first use, because it is slow to import and most boards have no schema.
"""

from __future__ import annotations

import json
from typing import Any

from zicato._util.text import one_line


def check_schema(schema: dict[str, Any]) -> None:
    """Raise `ValueError` if `schema` is not valid, or refers to anything outside itself."""
    import jsonschema
    import referencing.exceptions
    from referencing.jsonschema import DRAFT202012

    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"not a valid JSON Schema: {error.message}.") from None
    except (TypeError, AttributeError):
        raise ValueError('not a valid JSON Schema: "$schema" must be a URL.') from None

    root = referencing.Resource.from_contents(schema, default_specification=DRAFT202012)
    pending = [(root, referencing.Registry[Any]().resolver_with_root(root))]
    while pending:
        resource, resolver = pending.pop()
        if isinstance(resource.contents, dict) and "$ref" in resource.contents:
            try:
                resolver.lookup(resource.contents["$ref"])
            except referencing.exceptions.Unresolvable:
                raise ValueError(
                    f'"$ref": "{resource.contents["$ref"]}" is not in the schema, and remote '
                    'references are never fetched. Copy it into "$defs".'
                ) from None
        pending += [(part, resolver.in_subresource(part)) for part in resource.subresources()]


def find_mismatch(schema: dict[str, Any], text: str) -> str:
    """Return why `text` is not JSON that fits `schema`, or the empty string if it is."""
    import jsonschema
    import referencing

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    try:
        value = json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        return f"the output is not JSON: {error}"
    # The registry is empty because the default one fetches remote references.
    validator = jsonschema.validators.validator_for(schema)(schema, registry=referencing.Registry())
    problem = jsonschema.exceptions.best_match(validator.iter_errors(value))
    return f"{problem.json_path}: {one_line(problem.message)}" if problem else ""
