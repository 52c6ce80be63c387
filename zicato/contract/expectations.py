"""What an entry asks of a run: expectations, which decide pass or fail, and judges, which don't."""

from __future__ import annotations

import json
import re
import warnings
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from zicato._util.importing import is_spec
from zicato._util.text import json_problem, parse_json
from zicato.contract.validation import Strict, Text

Severity = Literal["info", "warning", "critical"]


class Rubric(Strict):
    rubric: Text
    scale: list[float] = Field(default=[0.0, 10.0], min_length=2, max_length=2)
    threshold: float | None = None

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        low, high = self.scale
        if low >= high:
            raise ValueError("the scale must be [lowest, highest].")
        if self.threshold is not None and not low <= self.threshold <= high:
            raise ValueError(f"the threshold must lie on the scale, from {low:g} to {high:g}.")
        return self


class Expectation(Strict):
    kind: Literal["expected_text", "equals", "regex", "json_schema", "predicate", "rubric"]
    spec: Any
    reads: Literal["final_output", "conversation_end"] = "final_output"

    @field_validator("spec")
    @classmethod
    def _check_spec(cls, spec: Any, info: ValidationInfo) -> Any:
        kind = info.data.get("kind")
        if kind == "json_schema":
            return _schema(_object(spec))
        if kind == "rubric":
            return Rubric.model_validate(_object(spec)).model_dump()
        if kind and not isinstance(spec, str):
            raise ValueError("must be text. Put it in quotes.")
        if kind in ("expected_text", "regex") and not spec:
            raise ValueError("is empty, so any output would pass.")
        if kind == "predicate" and not is_spec(spec):
            raise ValueError(f'"{spec}" does not name a callable. Write "pkg.module:name".')
        if kind == "regex":
            try:
                with warnings.catch_warnings(action="ignore"):  # of what a later Python may mean
                    re.compile(spec, re.DOTALL)
            except (re.error, RecursionError, OverflowError) as error:
                raise ValueError(f"not a valid regular expression: {error}.") from None
        return spec

    @property
    def has_verdict(self) -> bool:
        return self.kind != "rubric" or self.spec["threshold"] is not None


class Judge(Strict):
    name: Text
    mode: Literal["inline", "python"]
    body: Text
    severity: Severity = "warning"

    @model_validator(mode="after")
    def _check_body(self) -> Self:
        if self.mode == "python" and not is_spec(self.body):
            raise ValueError('the body of a python judge names a callable, as "pkg.module:name".')
        return self


def _object(spec: Any) -> dict[str, Any]:
    try:
        value = parse_json(spec) if isinstance(spec, str) else spec
    except json.JSONDecodeError as error:
        raise ValueError(json_problem(error)) from None
    if not isinstance(value, dict):
        raise ValueError("must be a JSON object, or a string that holds one.")
    return value


def _schema(schema: dict[str, Any]) -> dict[str, Any]:
    import jsonschema  # slow to import, and most boards have no schema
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
    return schema
