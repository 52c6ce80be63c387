"""The base of every model that users write, and its errors in users' words."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from zicato._util.importing import is_spec
from zicato._util.text import one_line
from zicato.errors import suggest

Location = tuple[int | str, ...]


class Strict(BaseModel):
    """Frozen, with no coercion, no unknown key and only finite numbers."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True
    )

    @classmethod
    def respell(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Rewrite other spellings of a key to the one that the model has."""
        return data

    @classmethod
    def known_keys(cls) -> list[str]:
        return list(cls.model_fields)

    @classmethod
    def advice(cls, key: str) -> str:
        return suggest(key, cls.known_keys())

    @classmethod
    def _fold_case(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Keys and keywords mean the same in any letter case. Users' own text is left alone."""
        folded, fields = {}, cls.model_fields
        for typed, value in data.items():
            key = typed if typed in fields else str(typed).strip().lower()
            if key != typed and (key not in cls.known_keys() or key in data or key in folded):
                key = typed
            is_keyword = key in fields and get_origin(fields[key].annotation) is Literal
            folded[key] = value.strip().lower() if is_keyword and isinstance(value, str) else value
        return folded

    @model_validator(mode="wrap")
    @classmethod
    def _advise_on_unknown_keys(cls, data: Any, handler: ModelWrapValidatorHandler[Any]) -> Any:
        try:
            return handler(cls.respell(cls._fold_case(data)) if isinstance(data, dict) else data)
        except ValidationError as error:
            details = [
                InitErrorDetails(
                    type=PydanticCustomError("worded", "{text}", {"text": cls._word(item)}),
                    loc=item["loc"],
                    input=item["input"],
                )
                for item in error.errors()
            ]
            raise ValidationError.from_exception_data(cls.__name__, details) from None

    @classmethod
    def _word(cls, error: Any) -> str:
        key = str(error["loc"][-1]) if error["loc"] else ""
        message: str = error["msg"]
        match error["type"]:
            case "worded":
                return message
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


def explain(error: ValidationError) -> Iterator[tuple[Location, str]]:
    """Each problem's place in the data, and a message that starts with that place."""
    for item in error.errors():
        location, message = item["loc"], item["msg"].removeprefix("Value error, ")
        named_in_message = message.startswith(("unknown key", "the key"))
        path = ".".join(map(str, location[:-1] if named_in_message else location))
        yield location, f"{one_line(path)}: {message}" if path else message


def line_of(text: str, location: Sequence[int | str]) -> int:
    """The line of a JSON or TOML text on which the deepest key of `location` is written."""
    position = 0
    for key in location:
        pattern = re.compile(rf"""(?<![\w-])["']?{re.escape(str(key))}["']?\s*[:=\]]""")
        if isinstance(key, str) and (found := pattern.search(text, position)):
            position = found.start()
    return text.count("\n", 0, position) + 1


def _check_spec(text: str) -> str:
    if not is_spec(text):
        raise ValueError(f'"{one_line(text)}" does not name a callable. Write "pkg.module:name".')
    return text


Spec = Annotated[str, AfterValidator(_check_spec)]
NonNegative = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0)]
AtLeastOne = Annotated[int, Field(ge=1)]
Text = Annotated[str, Field(min_length=1)]


def lower_keys(data: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in data.items()}


def as_typed(data: dict[str, Any], key: str) -> str:
    """The key as this data spells it, so that an edit replaces it and adds no twin."""
    return next((typed for typed in data if typed.strip().lower() == key), key)
