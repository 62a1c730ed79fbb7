"""A REST route for each operation that declares one."""

from collections.abc import Awaitable, Callable

from pydantic_core import from_json
from starlette.requests import Request
from starlette.responses import Response

from services.gateway.context import Gateway
from shared.contracts import OPERATIONS
from shared.contracts.base import AnyOperation
from shared.errors import Invalid, TooLarge
from shared.limits import MAX_TEXT_BYTES, TEXT_TOO_LARGE

# JSON may spell one byte of text with six.
MAX_BODY_BYTES = 6 * MAX_TEXT_BYTES + 4096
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
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise TooLarge(TEXT_TOO_LARGE)
    try:
        fields = from_json(body or b"{}")
    except ValueError as error:
        raise Invalid(f"The body is not JSON ({error}); send a JSON object.") from None
    if not isinstance(fields, dict):
        raise Invalid("The body is not a JSON object; /docs lists each route's fields.")
    return fields
