"""Calls made with an agent's token."""


class Caller:
    def __init__(self, agent):
        self.api, self.headers = agent.hub.api, {"Authorization": f"Bearer {agent.token()}"}

    def request(self, method, path, **fields):
        where = "params" if method in ("GET", "DELETE") else "json"
        return self.api.request(method, path, headers=self.headers, **{where: fields})

    def result(self, tool, arguments):
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        headers = self.headers | {"Accept": "application/json, text/event-stream"}
        return self.api.post("/mcp", json=call, headers=headers).json()["result"]

    def uses(self, tool, /, **arguments):
        result = self.result(tool, arguments)
        assert not result.get("isError"), result
        return result["structuredContent"]

    def is_refused(self, tool, /, **arguments):
        """Why, or None."""
        result = self.result(tool, arguments)
        return result["content"][0]["text"] if result.get("isError") else None
