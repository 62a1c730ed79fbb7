"""Every HTTP request to any service passes here first: its Host and Origin, then its token."""

import base64
import binascii
import re
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from shared.errors import NotAllowed, NotFound, Problem, SignInNeeded
from shared.http import problem_response
from shared.secrets import digest

if TYPE_CHECKING:
    from shared.service import Service

LOOPBACK = ("127.0.0.1", "localhost", "::1")
OPEN_PATHS = ("/health", "/oauth/google")  # The second carries a one-time proof.
# These check their own signatures, and they alone may be exposed.
SIGNED_PATHS = re.compile(r"/webhooks/github|/hook/[^/]+/?")
# A browser can be asked for a password, but not for a bearer token.
BROWSER_PATHS = ("/docs", "/openapi.json")


class Guard:
    def __init__(self, app: ASGIApp, service: "Service") -> None:
        self._app = app
        self._service = service
        self._own_name = _host_name(service.config.url) or LOOPBACK[0]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            headers, for_browser = Headers(scope=scope), scope["path"] in BROWSER_PATHS
            try:
                signed = SIGNED_PATHS.fullmatch(scope["path"])
                if not scope.get("exposed"):
                    self._check_site(headers)
                elif not signed:
                    raise NotFound("This port takes only webhooks; check the URL.")
                if scope["path"] not in OPEN_PATHS and not signed:
                    scope["call"] = await self._service.identify(digest(_token(headers, for_browser)))
            except Problem as problem:
                response = await problem_response(None, problem)
                if for_browser and problem.status == 401:
                    response.headers["WWW-Authenticate"] = 'Basic realm="Backline: the password is a token"'
                await response(scope, receive, send)
                return
        await self._app(scope, receive, send)

    def _check_site(self, headers: Headers) -> None:
        named = self._service.settings.gateway_allowed_hosts
        host = headers.get("host", "").lower()
        if _host_name(f"//{host}") not in (*LOOPBACK, self._own_name, *named):
            raise NotAllowed("This Host is not the hub's; add a proxy's name to gateway.allowed_hosts.")
        origin = headers.get("origin", "").lower()
        # A page on another loopback port is another site.
        if origin and origin.partition("://")[2] != host and _host_name(origin) not in named:
            raise NotAllowed("Requests from other sites are refused; call the hub from its own address.")


def exposed(app: ASGIApp) -> ASGIApp:
    """The app as a tunnel or proxy may reach it: only its signed paths, under any Host."""

    async def outside(scope: Scope, receive: Receive, send: Send) -> None:
        await app({**scope, "exposed": True}, receive, send)

    return outside


def _host_name(url: str) -> str | None:
    with suppress(ValueError):
        return urlsplit(url).hostname
    return None


def _token(headers: Headers, for_browser: bool) -> str:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return value.strip()
    if scheme.lower() == "basic" and for_browser:
        with suppress(binascii.Error, ValueError):
            return base64.b64decode(value).decode().partition(":")[2]
    raise SignInNeeded("Send `Authorization: Bearer TOKEN`; `backline token` prints the owner's.")
