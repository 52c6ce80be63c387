"""Defines `json_schema`, which validates a reply without ever using the network.

`jsonschema` is imported on first use, because it is slow to import and most boards have no schema.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from zicato._util.text import one_line
from zicato.contract.kinds.base import CompletedRun, ExpectationKind, Outcome, json_object
from zicato.errors import suggest

_KEYWORDS_WITHOUT_A_VALIDATOR = {
    *("$schema", "$id", "id", "$defs", "definitions", "$anchor", "$dynamicAnchor", "$comment"),
    *("$recursiveAnchor", "$vocabulary", "title", "description", "default", "examples"),
    *("deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType"),
    *("contentSchema", "then", "else", "minContains", "maxContains", "exclusiveMinimum"),
    *("exclusiveMaximum", "discriminator"),  # pydantic writes the last one.
}


class JsonSchemaKind(ExpectationKind):
    """Passes when the last reply is JSON that fits a JSON Schema."""

    slow_imports = ("jsonschema",)
    grades_reasoning = True

    @classmethod
    def validate(cls, spec: Any) -> dict[str, Any]:
        import jsonschema
        import referencing.exceptions

        schema = json_object(spec)
        try:
            jsonschema.validators.validator_for(schema).check_schema(schema)
        except jsonschema.SchemaError as error:
            raise ValueError(f"not a valid JSON Schema: {error.message}.") from None
        except (TypeError, AttributeError):
            raise ValueError('not a valid JSON Schema: "$schema" must be a URL.') from None
        for part, resolver in _subschemas(schema):
            try:
                if "$ref" in part:
                    resolver.lookup(part["$ref"])
            except referencing.exceptions.Unresolvable:
                raise ValueError(
                    f'"$ref": "{part["$ref"]}" is not in the schema, and remote references are '
                    'never fetched. Copy it into "$defs".'
                ) from None
        return schema

    def check(self, run: CompletedRun) -> Outcome:
        import referencing
        from jsonschema import exceptions, validators

        try:
            value = json.loads(run.final_output, parse_constant=_refuse_constant)
        except (ValueError, RecursionError) as error:
            return Outcome(0.0, f"the output is not JSON: {error}")
        draft = validators.validator_for(self.spec)
        exact = validators.extend(draft, {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]
        # A reference to a root that names its draft would bring the library's own validator back.
        schema = {key: item for key, item in self.spec.items() if key != "$schema"}
        # The registry is empty because the default one fetches remote references.
        errors = exact(schema, registry=referencing.Registry()).iter_errors(value)
        if problem := exceptions.best_match(errors):
            return Outcome(0.0, f"{problem.json_path}: {one_line(problem.message)}")
        return Outcome(1.0)

    def describe(self) -> str:
        return f"JSON that fits {json.dumps(self.spec, ensure_ascii=False)}"

    def spec_warnings(self) -> list[str]:
        from jsonschema import validators

        checked = validators.validator_for(self.spec).VALIDATORS.keys()
        inner = self.spec.keys() & {"schema", "parameters", "input_schema", "json_schema"}
        if inner and checked.isdisjoint(self.spec):
            return [
                f'the schema is wrapped in a "{min(inner)}" key, as in a request to a model, so '
                "any JSON passes. Use the value of that key as the spec."
            ]
        used = dict.fromkeys(key for part, _ in _subschemas(self.spec) for key in part)
        known = {*checked, *_KEYWORDS_WITHOUT_A_VALIDATOR}
        warnings = [
            f'"{one_line(key, 40)}" is no keyword of JSON Schema, so it checks nothing. '
            + suggest(key, known)
            for key in used
            if key not in known and not key.startswith("x-")
        ]
        if "format" in used:
            warnings.append(
                '"format" in a JSON Schema is only a note, so it checks nothing. Use "pattern".'
            )
        return warnings


def _subschemas(schema: dict[str, Any]) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield a schema and each one inside it, with the resolver of its references."""
    import referencing
    from referencing.jsonschema import DRAFT202012

    root = referencing.Resource.from_contents(schema, default_specification=DRAFT202012)
    pending = [(root, referencing.Registry[Any]().resolver_with_root(root))]
    while pending:
        resource, resolver = pending.pop()
        if isinstance(resource.contents, dict):
            yield resource.contents, resolver
        pending += [(part, resolver.in_subresource(part)) for part in resource.subresources()]


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Iterator[Exception]:
    """Check `multipleOf` on decimal numbers. As floats, 19.99 is no multiple of 0.01."""
    from jsonschema import ValidationError

    is_number = validator.is_type(value, "number")
    if is_number and (abs(value) == float("inf") or Fraction(str(value)) % Fraction(str(step))):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _refuse_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")
