"""Defines the base class of the models that users write, and words their validation errors."""

from __future__ import annotations

import functools
import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Final, Literal, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from zicato._util.importing import is_spec
from zicato._util.text import one_line
from zicato.contract.models import PROVIDERS, parse_provider, provider_of
from zicato.errors import suggest

Location = tuple[int | str, ...]
"""The keys and list positions that lead to a value."""

# `Strict` gives every error one of these two types once it has reworded the message.
_BAD_VALUE: Final = "zicato_bad_value"
_BAD_KEY: Final = "zicato_bad_key"


class Strict(BaseModel):
    """Validates strictly: it converts no types, and refuses unknown keys, NaN and infinity.

    Instances are frozen. A subclass may override `respell`, `known_keys` and `advice`.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True
    )

    @classmethod
    def respell(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Return `data` with the other spellings of a key replaced by the field's name."""
        return data

    @classmethod
    def known_keys(cls) -> list[str]:
        """Return the keys that users may write, including other spellings."""
        return list(cls.model_fields)

    @classmethod
    def advice(cls, key: str) -> str:
        """Return the remedy for an unknown key."""
        return suggest(key, cls.known_keys())

    @classmethod
    def _fold_case(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Return `data` with known keys and keywords in lower case. Free text is left alone."""
        fields, keywords = _field_names(cls)
        folded = {}
        for typed, value in data.items():
            key = typed if typed in fields else str(typed).strip().lower()
            if key != typed and (key not in cls.known_keys() or key in data or key in folded):
                key = typed  # It is unknown or given twice, so the error quotes it as it was typed.
            is_keyword = key in keywords and isinstance(value, str)
            folded[key] = value.strip().lower() if is_keyword else value
        return folded

    @model_validator(mode="wrap")
    @classmethod
    def _validate_and_reword(cls, data: Any, handler: ModelWrapValidatorHandler[Any]) -> Any:
        """Normalise the spelling of keys, validate, and reword any errors."""
        try:
            return handler(cls.respell(cls._fold_case(data)) if isinstance(data, dict) else data)
        except ValidationError as error:
            details = [cls._reword(item) for item in error.errors()]
            raise ValidationError.from_exception_data(cls.__name__, details) from None

    @classmethod
    def _reword(cls, error: ErrorDetails) -> InitErrorDetails:
        is_about_key = error["type"] in ("extra_forbidden", "missing", _BAD_KEY)
        reworded = PydanticCustomError(
            _BAD_KEY if is_about_key else _BAD_VALUE, "{text}", {"text": cls._message(error)}
        )
        return InitErrorDetails(type=reworded, loc=error["loc"], input=error["input"])

    @classmethod
    def _message(cls, error: ErrorDetails) -> str:
        """Return the message that a user should read for one of pydantic's errors."""
        key = str(error["loc"][-1]) if error["loc"] else ""
        message = error["msg"]
        if error["type"] in (_BAD_KEY, _BAD_VALUE):  # A nested model has reworded it.
            return message
        match error["type"]:
            case "extra_forbidden":
                return f'unknown key "{one_line(key)}". {cls.advice(key)}'
            case "missing":
                return f'the key "{key}" is missing.'
            case "value_error":
                return message.removeprefix("Value error, ")
            case "model_type" | "dict_type":
                message = "Input should be an object"
        given = one_line(json.dumps(error["input"], default=str, ensure_ascii=False), 60)
        return f"{re.sub('^(Input|String|List) ', '', message)}, not {given}."


@functools.cache
def _field_names(model: type[Strict]) -> tuple[set[str], set[str]]:
    """Return the names of a model's fields, and of those whose value is one of a few keywords."""
    fields = model.model_fields
    return {*fields}, {name for name in fields if get_origin(fields[name].annotation) is Literal}


def explain(
    error: ValidationError, *, aliases: Mapping[str, str] | None = None
) -> Iterator[tuple[Location, str]]:
    """Yield the location of each problem, and a message that starts with it as a dotted path.

    `aliases` maps the start of a path to the way that the user wrote it.
    """
    for item in error.errors():
        location = item["loc"]
        message = item["msg"].removeprefix("Value error, ")
        # The message for a missing or unknown key names that key itself.
        path = ".".join(map(str, location[:-1] if item["type"] == _BAD_KEY else location))
        for start, alias in (aliases or {}).items():
            if path.startswith(start):
                path = alias + path.removeprefix(start)
        yield location, f"{one_line(path)}: {message}" if path else message


def line_of(text: str, location: Sequence[int | str]) -> int:
    """Return the line of a JSON or TOML text that has the deepest key of `location`."""
    position = 0
    for key in location:
        pattern = re.compile(rf"""(?<![\w-])["']?{re.escape(str(key))}["']?\s*[:=\].]""")
        if isinstance(key, str) and (found := pattern.search(text, position)):
            position = found.start()
    return text.count("\n", 0, position) + 1


def _check_spec(text: str) -> str:
    if not is_spec(text):
        raise ValueError(f'"{one_line(text)}" does not name a callable. Write "pkg.module:name".')
    return text


def _check_model(text: str) -> str:
    """Return `text` if it names a provider's model or a callable, or raise `ValueError`."""
    if re.search(r"://[^/]*@", text):
        raise ValueError("the URL holds a password. Put the key in the provider's variable.")
    if provider_of(text):
        parse_provider(text)
    elif not is_spec(text):
        forms = ", ".join(f'"{name}:MODEL[@URL]"' for name in PROVIDERS)
        raise ValueError(f'write {forms} or "pkg.module:callable".')
    return text


def _inside_project(text: str) -> str:
    """Return a path in its normal form, or raise `ValueError` if it leaves the project."""
    path = posixpath.normpath(text.replace("\\", "/"))
    if path.startswith("/") or path.split("/")[0] == "..":
        raise ValueError(
            f'"{text}" is outside the project. Give a path relative to pyproject.toml.'
        )
    return path


Spec = Annotated[str, AfterValidator(_check_spec)]
ModelSpec = Annotated[str, AfterValidator(_check_model)]
NonNegative = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0)]
AtLeastOne = Annotated[int, Field(ge=1)]
Text = Annotated[str, Field(min_length=1)]
ProjectPath = Annotated[Text, AfterValidator(_inside_project)]


def lower_keys(data: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in data.items()}


def as_typed(data: dict[str, Any], key: str) -> str:
    """Return `key` as `data` spells it, so that an edit replaces it and adds no duplicate."""
    return next((typed for typed in data if typed.strip().lower() == key), key)
