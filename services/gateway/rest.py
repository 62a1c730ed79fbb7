"""A REST route for each operation that declares one."""

from collections.abc import Awaitable, Callable

from pydantic_core import from_json
from starlette.requests import Request
from starlette.responses import Response

from services.gateway.context import Gateway
from shared.contracts import OPERATIONS
from shared.contracts.base import AnyOperation
from shared.errors import Invalid
from shared.http import read_body

WITHOUT_BODY = ("GET", "DELETE", "HEAD")


def add_routes(gateway: Gateway) -> None:
    for operation in OPERATIONS:
        if operation.route:
            method, path = operation.route.split()
            gateway.app.add_route(path, _endpoint(gateway, operation), methods=[method])


def _endpoint(gateway: Gateway, operation: AnyOperation) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        fields = dict(request.query_params) if request.method in WITHOUT_BODY else await _body(request)
        reply = await gateway.forward(operation, {**fields, **request.path_params}, request.scope["call"])
        return Response(reply, media_type="application/json")

    return endpoint


async def _body(request: Request) -> dict[str, object]:
    try:
        fields = from_json(await read_body(request) or b"{}")
    except ValueError as error:
        raise Invalid(f"The body is not JSON ({error}); send a JSON object.") from None
    if not isinstance(fields, dict):
        raise Invalid("The body is not a JSON object; /docs lists each route's fields.")
    return fields
