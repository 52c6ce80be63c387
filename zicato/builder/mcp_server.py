"""Serves the builder's operations as MCP tools, over standard input and output."""

from __future__ import annotations

import asyncio
import json
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from zicato.builder import operations
from zicato.builder.copilot import guide
from zicato.builder.editor import DraftEditor
from zicato.errors import ConfigError, suggest

_NON_DESTRUCTIVE_EDITS = ("add_judge", "fork")
"""These tools only add. Every other tool that writes can replace or remove something."""


def serve(editor: DraftEditor, output_fd: int) -> None:
    """Answer the client's requests until it disconnects.

    `output_fd` is the file descriptor that leads to the client. It must not be the process's own
    standard output, since whatever a grader prints would corrupt the protocol.
    """

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_tool(*item) for item in operations.OPERATIONS.items()])

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in operations.OPERATIONS:
            advice = suggest(params.name, operations.OPERATIONS)
            raise MCPError(types.INVALID_PARAMS, f'there is no tool "{params.name}". {advice}')
        try:
            result = await asyncio.to_thread(
                operations.call, editor, params.name, params.arguments or {}
            )
        except ConfigError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        text = json.dumps(result, ensure_ascii=False)
        return types.CallToolResult(
            content=[types.TextContent(text=text)], structured_content=json.loads(text)
        )

    server = Server(
        "zicato",
        version=version("pytest-zicato"),
        instructions=guide(),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )

    async def run() -> None:
        with open(output_fd, "w", encoding="utf-8") as output:
            async with stdio_server(stdout=anyio.wrap_file(output)) as (reading, writing):
                await server.run(reading, writing, server.create_initialization_options())

    asyncio.run(run())


def _tool(name: str, operation: operations.Operation) -> types.Tool:
    """Return an operation as an MCP tool. The hints tell a client when to ask its user first."""
    hints = types.ToolAnnotations(
        read_only_hint=operation.effect == "reads",
        destructive_hint=operation.effect != "reads" and name not in _NON_DESTRUCTIVE_EDITS,
    )
    return types.Tool(
        name=name,
        description=operation.description,
        input_schema=operation.tool_schema,
        annotations=hints,
    )
