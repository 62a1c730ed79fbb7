import json
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from services.gateway.context import Gateway
from shared.contracts import OPERATIONS
from shared.errors import NotFound, Problem
from shared.http import MAX_BODY_BYTES

Context = ServerRequestContext[Any, Any]


def create_manager(gateway: Gateway) -> StreamableHTTPSessionManager:
    operations = {operation.tool: operation for operation in OPERATIONS if operation.tool}
    tools = [
        types.Tool(name=name, description=operation.summary, input_schema=operation.request.model_json_schema())
        for name, operation in operations.items()
    ]

    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if params.name not in operations or context.request is None:
                raise NotFound(f"There is no such tool; use one of {', '.join(operations)}.")
            call = context.request.scope["call"]
            reply = (await gateway.forward(operations[params.name], params.arguments or {}, call)).decode()
        except Problem as problem:
            return types.CallToolResult(content=[types.TextContent(text=str(problem))], is_error=True)
        return types.CallToolResult(content=[types.TextContent(text=reply)], structured_content=json.loads(reply))

    # The guard has already checked Host and Origin.
    return StreamableHTTPSessionManager(
        Server("backline", on_list_tools=list_tools, on_call_tool=call_tool),
        stateless=True,
        json_response=True,
        max_request_body_size=MAX_BODY_BYTES,
    )
