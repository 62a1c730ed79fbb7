"""`POST /webhooks/github`. It is answered once it is stored, whether or not the router is there."""

import asyncio
import hmac
from hashlib import sha256
from urllib.parse import parse_qs

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from services.gateway.context import Gateway
from shared import secrets
from shared.contracts.base import explain
from shared.contracts.github_wire import READ_EVENTS, Arrival, GitHubSpoke, Heading, Payload
from shared.contracts.hub import Check
from shared.errors import Invalid, NotAllowed, SignInNeeded
from shared.http import read_body
from shared.topic import Topic

topic = Topic[Gateway]()

SECRET = "GITHUB_WEBHOOK_SECRET"
MAX_BYTES = 25 * 1024 * 1024  # GitHub sends nothing larger.
READ_IN_PLACE_BYTES = 100_000


def add_routes(gateway: Gateway) -> None:
    async def webhook(request: Request) -> Response:
        if not (secret := secrets.read(gateway.config, SECRET)):
            raise NotAllowed(f"This hub takes no webhooks yet; its owner can run `backline secrets set {SECRET}`.")
        if "x-hub-signature-256" not in request.headers:
            raise SignInNeeded("The delivery is not signed; give the webhook the hub's secret on GitHub.")
        body = await read_body(request, MAX_BYTES, "A webhook holds 25 MiB at most; GitHub sends nothing larger.")
        if len(body) <= READ_IN_PLACE_BYTES:
            arrival = _arrival(request, body, secret)
        else:
            arrival = await asyncio.to_thread(_arrival, request, body, secret)
        await gateway.database.run(lambda tx: gateway.outbox.add(tx, GitHubSpoke(arrivals=[arrival])))
        return JSONResponse({"id": arrival.id, "outcome": "stored"})

    gateway.app.add_route("/webhooks/github", webhook, methods=["POST"])


def _arrival(request: Request, body: bytes, secret: str) -> Arrival:
    headers, expected = request.headers, "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
    if not hmac.compare_digest(headers["x-hub-signature-256"].encode(), expected.encode()):
        raise SignInNeeded(f"The signature does not match; give the webhook the same secret as the hub's {SECRET}.")
    if not (event := headers.get("x-github-event", "")[:100]):
        raise Invalid("The delivery names no event; send the X-GitHub-Event header.")
    is_form = headers.get("content-type", "").lower().startswith("application/x-www-form-urlencoded")
    text = parse_qs(body.decode(errors="replace")).get("payload", [""])[0] if is_form else body
    try:
        # Other events have a `comment` or a `label` of another shape.
        read = (Payload if event in READ_EVENTS else Heading).model_validate_json(text)
    except ValidationError as error:
        raise Invalid(f"That is not one of GitHub's payloads. {explain(error, Payload)}") from None
    delivery = headers.get("x-github-delivery", "")[:100] or sha256(body).hexdigest()
    return Arrival(way="webhook", id=delivery, event=event, payload=Payload(**dict(read)))


@topic.examines
async def examine(gateway: Gateway) -> list[Check]:
    taken = Check(name="GitHub webhooks", ok=True, detail="taken at /webhooks/github")
    return [taken] if secrets.read(gateway.config, SECRET) else []
