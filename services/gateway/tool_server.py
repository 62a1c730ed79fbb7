import json
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from services.gateway.context import Gateway
from shared.contracts.base import Call
from shared.contracts.tools import LIST_TOOLS, TOOLS, input_schema
from shared.errors import NotFound, Problem, nearest
from shared.http import MAX_BODY_BYTES

Context = ServerRequestContext[Any, Any]


def _caller(context: Context) -> Call:
    assert context.request
    call: Call = context.request.scope["call"]
    return call


def create_manager(gateway: Gateway) -> StreamableHTTPSessionManager:
    described = {
        name: types.Tool(name=name, description=operation.summary, input_schema=input_schema(name))
        for name, operation in TOOLS.items()
    }

    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        if _caller(context).is_visitor:
            return types.ListToolsResult(tools=[described[name] for name in TOOLS if TOOLS[name].callers == "visitors"])
        try:
            sets = LIST_TOOLS.reply.model_validate_json(await gateway.forward(LIST_TOOLS, {}, _caller(context)))
        except Problem as problem:
            raise MCPError(types.INTERNAL_ERROR, str(problem)) from None
        return types.ListToolsResult(tools=[described[name] for each in sets.items if each.on for name in each.tools])

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if params.name not in TOOLS:
                raise NotFound(f"There is no such tool. The nearest: {', '.join(nearest(params.name[:100], TOOLS))}.")
            reply = (await gateway.forward(TOOLS[params.name], params.arguments or {}, _caller(context))).decode()
        except Problem as problem:
            return types.CallToolResult(content=[types.TextContent(text=str(problem))], is_error=True)
        return types.CallToolResult(content=[types.TextContent(text=reply)], structured_content=json.loads(reply))

    # The guard has already checked Host and Origin.
    return StreamableHTTPSessionManager(
        Server("backline", on_list_tools=list_tools, on_call_tool=call_tool, get_tool_input_schema=lambda name: None),
        stateless=True,
        json_response=True,
        max_request_body_size=MAX_BODY_BYTES,
    )
