"""`backline mcp`: carries MCP between standard input and the hub's `/mcp`, which needs no session."""

import json
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import FrameType

from backline import client
from backline.client import Json
from backline.visiting import Visit
from shared import secrets
from shared.errors import Problem

PARSE_ERROR, INTERNAL_ERROR = -32700, -32603
_VERSION = "io.modelcontextprotocol/protocolVersion"
_writing = threading.Lock()


def serve() -> None:
    is_agent = os.environ.get(secrets.OWNER_TOKEN, "").strip().startswith(secrets.AGENT_PREFIX)
    visit = None if is_agent else Visit()
    if visit:
        _when_told_to_end(lambda number, frame: sys.exit(128 + number))
    try:
        with ThreadPoolExecutor(16) as calls:  # A call that waits must not hold up the next.
            for line in sys.stdin.buffer:
                if line.strip():
                    calls.submit(_carry, line, visit)
    finally:
        if visit:
            _when_told_to_end(signal.SIG_IGN)
            visit.leave()


def _when_told_to_end(handler: Callable[[int, FrameType | None], None] | int) -> None:
    """A CLI may end its servers with one signal after another, and never close their input."""
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, handler)


def _carry(line: bytes, visit: Visit | None) -> None:
    try:
        message = dict(json.loads(line))
    except (ValueError, TypeError):
        _write(_error(None, PARSE_ERROR, "Send one JSON-RPC object a line."))
        return
    if "id" not in message or "method" not in message:
        return  # Without a session, the hub has no use for a notification, and asks nothing.
    try:
        if visit:
            visit.prepare_for(message)
        _, reply = client.exchange("POST", "/mcp", line, _headers(message))
        if "jsonrpc" not in reply:
            raise Problem(str(reply.get("detail")))
    except (Problem, OSError) as problem:  # Such as a working folder that has been removed.
        reply = _error(message["id"], INTERNAL_ERROR, str(problem))
    _write(reply | {"id": message["id"]})


def _headers(message: Json) -> dict[str, str]:
    """From protocol 2026-07-28 on, HTTP repeats these from the body."""
    headers = {"Accept": "application/json, text/event-stream"}
    with suppress(KeyError, TypeError):
        headers |= {"Mcp-Protocol-Version": message["params"]["_meta"][_VERSION], "Mcp-Method": message["method"]}
        headers["Mcp-Name"] = message["params"]["name"]
    return {name: json.dumps(str(value))[1:-1] for name, value in headers.items()}


def _error(request_id: object, code: int, message: str) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}


def _write(reply: Json) -> None:
    with _writing:
        print(json.dumps(reply), flush=True)
