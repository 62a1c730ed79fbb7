"""Callers of the ledger: anyone with a token, and `backline mcp` as a CLI would run it."""

import itertools
import json
import subprocess

from tests.support.hub import BACKLINE


class Caller:
    def __init__(self, hub, token=None):
        self.hub, self.headers = hub, {"Authorization": f"Bearer {token}"} if token else {}

    def request(self, method, path, /, **fields):
        where = {"params" if method == "GET" else "json": fields}
        return self.hub.api.request(method, f"/api/ledger{path}", headers=self.headers, **where)

    def __call__(self, method, path, /, **fields):
        response = self.request(method, path, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    def refusal(self, method, path, /, **fields):
        response = self.request(method, path, **fields)
        assert 400 <= response.status_code < 500, response.text
        return response.json()["detail"]

    def plan(self, title="A plan"):
        return self("POST", "/plans", title=title)["id"]

    def task(self, plan, goal="A goal", **fields):
        return self("POST", "/tasks", plan_id=plan, goal=goal, **fields)["id"]

    def set(self, task, status, **fields):
        return self("POST", f"/tasks/{task}/status", status=status, **fields)

    def claim(self, *paths, **fields):
        return self("POST", "/claims", paths=[*map(str, paths)], **fields)

    def seat(self, name):
        return next((seat for seat in self("GET", "/board")["sessions"] if seat["name"] == name), None)


class Stdio:
    def __init__(self, hub, cwd, **variables):
        self._ids = itertools.count()
        self.process = subprocess.Popen(
            [BACKLINE, "mcp"], cwd=cwd, env=hub.environment | variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.communicate()

    def ask(self, method, **params):
        line = json.dumps({"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params})
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()
        reply = json.loads(self.process.stdout.readline())
        assert "result" in reply, reply
        return reply["result"]

    def __call__(self, tool, /, **arguments):
        result = self.ask("tools/call", name=tool, arguments=arguments)
        assert not result.get("isError"), result
        return result["structuredContent"]

    def refusal(self, tool, /, **arguments):
        result = self.ask("tools/call", name=tool, arguments=arguments)
        assert result["isError"], result
        return result["content"][0]["text"]
