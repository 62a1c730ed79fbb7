"""What MCP adds to a call: `python -m benchmarks.tools`. docs/skills.md has the method."""

import json
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection

from tests.support.hub import BACKLINE, Hub

ROUNDS, WARM_UP = 300, 20
MODERN = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}


def ways(hub, token, cleanup):
    """Each takes a message's fields, and returns its receipt."""
    web = cleanup.enter_context(closing(HTTPConnection("127.0.0.1", hub.port)))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    stdio = cleanup.enter_context(
        subprocess.Popen([BACKLINE, "mcp"], env=hub.environment | {"BACKLINE_TOKEN": token}, **pipes)
    )
    usual = {"Authorization": f"Bearer {token}", "Content-Type": "application/json", "Accept": "application/json"}
    modern = {"Mcp-Protocol-Version": MODERN, "Mcp-Method": "tools/call", "Mcp-Name": "tell"}

    def post(path, body, headers):
        web.request("POST", path, json.dumps(body).encode(), usual | headers)
        return json.load(web.getresponse())

    def call(fields, **more):
        return {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": "tell", "arguments": fields, **more},
        }

    def piped(body):
        stdio.stdin.write(json.dumps(body).encode() + b"\n")
        stdio.stdin.flush()
        return json.loads(stdio.stdout.readline())

    def receipt(reply):
        return reply["result"]["structuredContent"]

    return {
        "REST": lambda fields: post("/api/messages", fields, {}),
        f"MCP {MODERN}": lambda fields: receipt(post("/mcp", call(fields, _meta=META), modern)),
        "MCP, earlier versions": lambda fields: receipt(post("/mcp", call(fields), {})),
        "`backline mcp`, earlier versions": lambda fields: receipt(piped(call(fields))),
    }


def main():
    with ExitStack() as cleanup:
        hub = cleanup.enter_context(closing(Hub(cleanup.enter_context(tempfile.TemporaryDirectory())))).start()
        senders = ways(hub, hub.agent(inbox_only=True).token(), cleanup)
        for size in (100, 100_000):
            times = {name: [] for name in senders}
            for number in range(WARM_UP + ROUNDS):
                for name, send in senders.items():
                    fields, began = {"to": "app", "text": f"{name} {number} ".ljust(size, "x")}, time.perf_counter()
                    assert send(fields)["outcome"] == "stored"
                    times[name].append(time.perf_counter() - began)
            medians = {name: statistics.median(taken[WARM_UP:]) * 1000 for name, taken in times.items()}
            for name, median in medians.items():
                print(f"{size:7,} bytes  {name:34}{median:6.1f} ms  {median - medians['REST']:+.1f} ms")


if __name__ == "__main__":
    main()
