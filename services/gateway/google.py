"""Where Google sends the browser back. It needs no token: the one-time `state` is its proof."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from services.gateway.context import Gateway
from shared.contracts.google import FINISH_SIGN_IN, REDIRECT_PATH

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def add_routes(gateway: Gateway) -> None:
    async def signed_in(request: Request) -> Response:
        account = await gateway.bus.call(FINISH_SIGN_IN, FINISH_SIGN_IN.parse({"address": f"?{request.url.query}"}))
        return PlainTextResponse(f"Backline is signed in as {account.address}. You can close this page.", 200, _HEADERS)

    gateway.app.add_route(REDIRECT_PATH, signed_in, methods=["GET"])
