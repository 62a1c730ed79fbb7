"""The OpenAPI description, and a plain page of it, both made from the contracts."""

from functools import cache
from html import escape
from importlib.metadata import version
from typing import Any

from pydantic.json_schema import models_json_schema
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from services.gateway import stream
from services.gateway.context import Gateway
from services.gateway.rest import WITHOUT_BODY
from shared.contracts import OPERATIONS
from shared.contracts.base import Model
from shared.contracts.feed import FeedEvent

Schema = dict[str, Any]
REFERENCE = "#/components/schemas/{model}"
CALLERS = {
    "owner": "For the owner.",
    "agents": "For the owner and agents.",
    "visitors": "For the owner, agents and the ledger's visitors.",
}
ROUTED = [operation for operation in OPERATIONS if operation.route]


class ProblemDetails(Model):
    type: str
    title: str
    status: int
    detail: str


def add_routes(gateway: Gateway) -> None:
    async def description(request: Request) -> Response:
        return JSONResponse(describe())

    async def page(request: Request) -> Response:
        policy = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
        return HTMLResponse(_page(), headers=policy)

    gateway.app.add_route("/openapi.json", description)
    gateway.app.add_route("/docs", page)


@cache
def describe() -> Schema:
    models: list[type[Model]] = [*(operation.reply for operation in ROUTED), ProblemDetails, FeedEvent]
    found, schemas = models_json_schema([(model, "serialization") for model in models], ref_template=REFERENCE)

    def responses(media_type: str, model: type[Model]) -> Schema:
        def content(media_type: str, model: type[Model]) -> Schema:
            return {media_type: {"schema": found[model, "serialization"]}}

        return {
            "200": {"description": "Done.", "content": content(media_type, model)},
            "default": {"description": "Refused.", "content": content("application/problem+json", ProblemDetails)},
        }

    paths: dict[str, Schema] = {}
    for operation in ROUTED:
        method, path = str(operation.route).split()
        # Named after its operation, as a reply may have another model of the same name.
        request = operation.request.model_json_schema(ref_template=REFERENCE.format(model=operation.name + ".{model}"))
        schemas["$defs"] |= {f"{operation.name}.{name}": part for name, part in request.pop("$defs", {}).items()}
        paths.setdefault(path, {})[method.lower()] = {
            "operationId": operation.name,
            "summary": operation.summary,
            "description": CALLERS[operation.callers],
            **_inputs(request, method, path),
            "responses": responses("application/json", operation.reply),
        }
    paths[stream.PATH] = {
        "get": {
            "operationId": "stream",
            "summary": "Server-sent events. Resume with `Last-Event-ID` or `after`.",
            "description": "For the owner.",
            "parameters": [{"name": "after", "in": "query", "required": False, "schema": {"type": "integer"}}],
            "responses": responses("text/event-stream", FeedEvent),
        }
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Backline", "version": version("backline")},
        "paths": paths,
        "security": [{"token": []}],
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _inputs(schema: Schema, method: str, path: str) -> Schema:
    fields, required = schema.get("properties", {}), schema.get("required", [])
    parameters = [
        {
            "name": name,
            "in": "path" if f"{{{name}}}" in path else "query",
            "required": f"{{{name}}}" in path or name in required,
            "schema": fields.pop(name),
        }
        for name in list(fields)
        if f"{{{name}}}" in path or method in WITHOUT_BODY
    ]
    body = {**schema, "required": [name for name in required if name in fields]}
    return {"parameters": parameters} | (
        {"requestBody": {"content": {"application/json": {"schema": body}}}} if fields else {}
    )


def _page() -> str:
    parts = [
        "<!doctype html><meta charset=utf-8><title>Backline API</title>",
        "<style>body{font:16px/1.5 system-ui;max-width:50em;margin:2em auto;padding:0 1em}</style>",
        "<h1>Backline API</h1><p>The full description: <a href=openapi.json>openapi.json</a>.",
    ]
    for path, methods in describe()["paths"].items():
        for method, entry in methods.items():
            parts.append(f"<h2><code>{method.upper()} {escape(path)}</code></h2>")
            parts.append(f"<p>{escape(entry['summary'])} {entry['description']}<ul>")
            fields = {parameter["name"]: parameter["schema"] for parameter in entry["parameters"]}
            if body := entry.get("requestBody"):
                fields |= body["content"]["application/json"]["schema"]["properties"]
            parts += [
                f"<li><code>{name}</code> {escape(field.get('description', ''))}" for name, field in fields.items()
            ]
            parts.append("</ul>")
    return "\n".join(parts)
