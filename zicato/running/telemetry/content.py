"""Read what a span says was sent, returned or went wrong, under the names that libraries use."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from zicato.running.trace.messages import Message, asked_call, message
from zicato.running.trace.reporting import parsed_json

Attributes = Mapping[str, Any]

OPERATION = "gen_ai.operation.name"
OPENINFERENCE_KIND = "openinference.span.kind"

_TOOL_SPAN_PREFIX = "execute_tool "
_ADK_SUMMARY = "execute_tool (merged)"
"""ADK adds this span after parallel calls, each of which has a span of its own."""
_ADK_RESPONSE = "gcp.vertex.agent.tool_response"
_WRAPPER_PARAMETERS = {"args", "kwargs", "sanitize_inputs_outputs"}
"""The parameters of the methods through which DSPy, LlamaIndex and smolagents call a tool."""
_DSPY_METHOD = re.compile(r"\.(__call__|acall)$")
"""DSPy's tools are named only in their spans' names, before one of these."""
_OPENINFERENCE_MESSAGE = re.compile(r"llm\.(input|output)_messages\.(\d+)\.message\.(.+)")


def is_marked_as_tool(attributes: Attributes) -> bool:
    """Return whether a span's attributes say that it is a tool call."""
    is_operation = attributes.get(OPERATION) == "execute_tool"
    return is_operation or attributes.get(OPENINFERENCE_KIND) == "TOOL"


def tool_name(span_name: str, attributes: Attributes) -> str | None:
    """Return the tool that a span calls, or None if the span is no tool call.

    ADK sets its attributes only when the tool returns, so the span's name counts too.
    """
    is_tool = is_marked_as_tool(attributes) or span_name.startswith(_TOOL_SPAN_PREFIX)
    if not is_tool or span_name == _ADK_SUMMARY:
        return None
    name = _first(attributes, "gen_ai.tool.name", "tool.name")
    return str(name or _DSPY_METHOD.sub("", span_name.removeprefix(_TOOL_SPAN_PREFIX)))


def read_tool_call(attributes: Attributes) -> dict[str, Any]:
    """Return the `input`, `output` and `call_id` of a tool's span. What it lacks is None.

    The attributes of the span's events may be included, each with its event's name in front.
    """
    # After the conventions come the names of older versions of pydantic-ai, and Strands' events.
    arguments = ["gen_ai.tool.call.arguments", "tool_arguments", "gen_ai.tool.message.content"]
    results = ["gen_ai.tool.call.result", "tool_response", "gen_ai.choice.message"]
    if attributes.get(_ADK_RESPONSE) != "{}":  # which ADK writes for both if content is off
        arguments.append("gcp.vertex.agent.tool_call_args")
        results.append(_ADK_RESPONSE)
    result = parsed_json(_first(attributes, *results, "output.value"))
    if isinstance(result, dict) and result.keys() == {"type", "data"} and result["type"] == "tool":
        # OpenInference records LangChain's whole message.
        data = result["data"]
        result = parsed_json(data.get("content")) if isinstance(data, dict) else data
    given = parsed_json(_first(attributes, *arguments))
    return {
        "input": _openinference_arguments(attributes) if given is None else given,
        "output": result,
        "call_id": _first(attributes, "gen_ai.tool.call.id", "tool.id"),
    }


def read_error(attributes: Attributes, exception: Attributes, description: str | None) -> str:
    """Return why a span failed. `exception` has the attributes of its last exception event."""
    kind = str(exception.get("exception.type") or attributes.get("error.type") or "")
    kind = "" if kind == "_OTHER" else kind.rpartition(".")[2]
    reason = exception.get("exception.message") or description
    if not reason or reason == kind:  # ADK leaves the reason in the tool's result
        reason = _first(attributes, "gen_ai.tool.call.result", _ADK_RESPONSE)
    return ": ".join(str(part) for part in (kind, reason) if part) or "failed"


def read_messages(attributes: Attributes) -> tuple[list[Message], Message | None]:
    """Return the messages that a model's span says were sent, and the reply, if it has them."""
    sent = list(_genai_messages(attributes.get("gen_ai.input.messages")))
    replies = list(_genai_messages(attributes.get("gen_ai.output.messages")))
    if not (sent or replies):
        sent, replies = _openinference_messages(attributes)
    elif instructions := attributes.get("gen_ai.system_instructions"):
        sent[:0] = _from_parts("system", parsed_json(instructions))
    replies = [reply for reply in _joined(replies) if reply.get("content") or "tool_calls" in reply]
    return _joined(sent), replies[-1] if replies else None


def _openinference_arguments(attributes: Attributes) -> Any:
    """Return a tool's own arguments, also if the span has those of the framework's wrapper."""
    given = parsed_json(attributes.get("input.value"))
    if not isinstance(given, dict) or given.keys() - _WRAPPER_PARAMETERS:
        return given
    schema = parsed_json(attributes.get("tool.parameters"))
    declared = schema.get("properties", schema) if isinstance(schema, dict) else {}
    positional, named = given.get("args", []), given.get("kwargs", {})
    has_shape = isinstance(positional, list) and isinstance(named, dict)
    if not has_shape or len(positional) > len(declared) or any(name in declared for name in given):
        return given
    return dict(zip(declared, positional, strict=False)) | named


def _joined(messages: list[Message]) -> list[Message]:
    """Join the parts of a reply, since the Responses API makes each tool call a message."""
    joined: list[Message] = []
    for each in messages:
        if joined and joined[-1]["role"] == "assistant" and each.keys() == {"role", "tool_calls"}:
            calls = [*joined[-1].get("tool_calls", ()), *each["tool_calls"]]
            joined[-1] = message("assistant", joined[-1].get("content"), calls)
        else:
            joined.append(each)
    return joined


def _genai_messages(value: object) -> Iterator[Message]:
    for item in _objects(parsed_json(value)):
        yield from _from_parts(item.get("role"), item.get("parts"))


def _from_parts(role: object, parts: object) -> Iterator[Message]:
    """Yield a message for each result of a tool, and one for the other parts together."""
    texts = [parts] if isinstance(parts, str) else []
    calls = []
    for part in _objects(parts):
        kind = part.get("type")
        if kind == "tool_call_response":
            yield message("tool", parsed_json(_first(part, "response", "result")))
        elif kind == "tool_call":
            calls.append(asked_call(part.get("name"), part.get("arguments")))
        elif kind == "text":
            texts.append(str(part.get("content") or ""))
        elif kind not in ("reasoning", "thinking"):  # such as an image, which would be huge
            texts.append(f"[{part.get('modality') or kind}]")
    if texts or calls:
        yield message(role, "\n".join(filter(None, texts)), calls)


def _openinference_messages(attributes: Attributes) -> tuple[list[Message], list[Message]]:
    """Return the input and output messages, which OpenInference spreads over many attributes."""
    found: dict[str, dict[int, dict[str, Any]]] = {"input": {}, "output": {}}
    for name, value in attributes.items():
        if match := _OPENINFERENCE_MESSAGE.fullmatch(name):
            found[match[1]].setdefault(int(match[2]), {})[match[3]] = value
    sent, replies = (
        [_from_fields(side[index]) for index in sorted(side)] for side in found.values()
    )
    return sent, replies


def _from_fields(fields: Attributes) -> Message:
    parts = (str(value) for name, value in fields.items() if name.endswith(".text"))
    text = fields.get("content") or "\n".join(parts)
    calls = [
        asked_call(value, fields.get(name.removesuffix("name") + "arguments"))
        for name, value in fields.items()
        if name.endswith(".function.name")
    ]
    role = fields.get("role")
    return message(role, parsed_json(text) if role == "tool" else text, calls)


def _objects(value: object) -> list[Attributes]:
    items = value if isinstance(value, list | tuple) else ()
    return [item for item in items if isinstance(item, Mapping)]


def _first(attributes: Attributes, *names: str) -> Any:
    return next((attributes[name] for name in names if name in attributes), None)
