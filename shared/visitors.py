"""A visitor's token opens the ledger's routes and `/mcp`, whatever other routes a service has or gains."""

from starlette.types import ASGIApp, Receive, Scope, Send

from shared.contracts.base import LEDGER_ONLY, Call
from shared.errors import NotAllowed
from shared.http import problem_response


class VisitorGuard:
    def __init__(self, app: ASGIApp, hosted: bool) -> None:
        """`hosted`: this is a joined host's relay, and the gateway will check again."""
        self._app = app
        self._hosted = hosted

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call: Call | None = scope.get("call")
        refusal = self._refusal(call, scope) if call and call.is_visitor else None
        app = await problem_response(None, NotAllowed(refusal)) if refusal else self._app
        await app(scope, receive, send)

    def _refusal(self, call: Call, scope: Scope) -> str | None:
        if scope["path"] != "/mcp" and not scope["path"].startswith("/api/ledger/"):
            return LEDGER_ONLY
        if not self._hosted and call.visitors_host not in (None, scope.get("relayed_by")):
            return "This token works only on the host that issued it; run `backline mcp` here for another."
        return None
