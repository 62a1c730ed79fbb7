"""The hub's REST API, on the standard library: importing httpx would double the time of a `tell`."""

import json
import os
import time
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from shared import secrets
from shared.config import Config
from shared.errors import Invalid, Problem, SignInNeeded, TryLater

Json = dict[str, Any]


def _token(config: Config) -> str:
    if config.agent:  # Inside an agent's pane, the owner's file is never read.
        if token := os.environ.get("BACKLINE_TOKEN"):
            return token
        raise SignInNeeded("BACKLINE_AGENT is set but BACKLINE_TOKEN is not; set the agent's token too.")
    if token := secrets.read(config, secrets.OWNER_TOKEN):
        return token
    if config.joined:
        raise SignInNeeded("This machine is a host, not the owner; run this on the hub, or set BACKLINE_TOKEN.")
    raise TryLater(f"No hub has been started in {config.home}; run `backline up --detach`.")


def segment(text: str) -> str:
    if not text.strip() or "/" in text:
        raise Invalid(f"{text!r} is not a name or an id; `backline status` lists the agents.")
    return quote(os.fsencode(text), safe="")


def call(method: str, path: str, /, *, retry_for: float = 0, **fields: object) -> Json:
    """Fields that are None are left out. Retry only what is safe to repeat."""
    given = {name: value for name, value in fields.items() if value is not None}
    deadline = time.monotonic() + retry_for
    while True:
        try:
            if method in ("GET", "DELETE"):
                return _request(method, f"{path}?{urlencode(given, errors='replace')}", None)
            return _request(method, path, json.dumps(given, ensure_ascii=False).encode(errors="replace"))
        except Problem as problem:
            if problem.status != TryLater.status or time.monotonic() >= deadline:
                raise
            time.sleep(0.2)


def every_item(path: str, **fields: Any) -> list[Json]:
    page = call("GET", path, **fields)
    items: list[Json] = page["items"]
    while page["next"]:
        page = call("GET", path, after=page["next"], **fields)
        items += page["items"]
    return items


def _request(method: str, path: str, body: bytes | None) -> Json:
    status, reply = exchange(method, path, body, {})
    if status >= 400:
        raise Problem.with_status(status, str(reply.get("detail")))
    return reply


def exchange(method: str, path: str, body: bytes | None, headers: dict[str, str]) -> tuple[int, Json]:
    from http.client import HTTPConnection, HTTPException, HTTPSConnection

    config = Config()
    address = config.url
    if not path.startswith("/health"):
        headers = headers | {"Authorization": f"Bearer {_token(config)}"}
    url = urlsplit(address)
    try:
        if url.scheme not in ("http", "https"):
            raise ValueError
        connection = (HTTPSConnection if url.scheme == "https" else HTTPConnection)(url.netloc, timeout=160)
        connection.connect()
    except (ValueError, HTTPException):
        raise Invalid(f"BACKLINE_URL is {address!r}; write it like http://127.0.0.1:7130.") from None
    except OSError as error:
        fix = (
            "use the `backline` MCP tools if this shell has no network"
            if config.agent
            else "run `backline up --detach`"
        )
        raise TryLater(f"The hub at {address} cannot be reached ({error.strerror or error}); {fix}.") from None
    try:
        connection.request(method, url.path + path, body, {**headers, "Content-Type": "application/json"})
        response = connection.getresponse()
        reply: Json = json.load(response)
    except (OSError, HTTPException):
        raise TryLater(f"The hub at {address} stopped answering; see `backline doctor`.") from None
    except ValueError:
        raise Problem(f"What answers at {address} is not Backline; check BACKLINE_PORT and BACKLINE_URL.") from None
    finally:
        connection.close()
    return response.status, reply
