"""The builder's operations and the results, as MCP tools over standard input and output."""

from __future__ import annotations

import asyncio
import json
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from zicato.builder import operations
from zicato.builder.copilot import guide
from zicato.builder.session import Session
from zicato.errors import ConfigError


def serve(session: Session) -> None:
    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_tool(*item) for item in operations.OPERATIONS.items()])

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = await asyncio.to_thread(
                operations.call, session, params.name, params.arguments or {}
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
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    asyncio.run(run())


def _tool(name: str, operation: operations.Operation) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=operation.effect == "reads",
        destructive_hint=operation.effect == "needs_consent",
    )
    return types.Tool(
        name=name,
        description=operation.description,
        input_schema=operation.schema,
        annotations=hints,
    )
