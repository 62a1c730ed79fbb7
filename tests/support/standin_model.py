"""A loopback model that speaks Anthropic's Messages API and OpenAI's Responses API.

It says "ok", unless the newest prompt has a directive:
  %%slow            stream until `release` is called
  %%ask             run a command that needs permission
  %%tell NAME TEXT  message another agent: by shell in Claude Code, by MCP tool in Codex
  %%run COMMAND     run a shell command
  %%fail STATUS     answer with that error
"""

import itertools
import json
import re
import shlex
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DIRECTIVE = re.compile(r"%%(slow|ask|tell|run|fail) ?(.*)")
IDS = itertools.count(1)


@dataclass
class Turn:
    runtime: str
    prompt: str
    at: float


class StandinModel(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns = []
        self.tool_results = []
        self.last_request = {}
        self.streaming = threading.Event()
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def prompts(self, runtime):
        return [turn.prompt for turn in self.turns if turn.runtime == runtime]

    def release(self):
        self.released.set()

    def handle_error(self, request, client_address):
        pass  # A CLI that is stopped resets its connections.


def _texts(content):
    return [content] if isinstance(content, str) else [part["text"] for part in content if "text" in part]


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        self.arrived = time.time()
        with suppress(BrokenPipeError, ConnectionResetError):
            path = self.path.partition("?")[0]
            if path == "/v1/messages":
                self.claude(json.loads(raw))
            elif path == "/v1/responses":
                self.codex(json.loads(raw))
            else:
                self.send_error(404)

    def directive(self, runtime, request, prompt):
        self.server.last_request[runtime] = request
        self.server.turns.append(Turn(runtime, prompt, self.arrived))
        found = DIRECTIVE.search(prompt)
        return (found[1], found[2].strip()) if found else (None, "")

    def begin(self, status=200, content_type="text/event-stream"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def event(self, kind, **fields):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def fail(self, status, error):
        self.begin(int(status), "application/json")
        self.wfile.write(json.dumps({"type": "error", "error": error}).encode())

    def words(self, verb):
        if verb == "slow":
            self.server.released.clear()
            self.server.streaming.set()
            try:
                while not self.server.released.wait(0.1):
                    yield "tick\n"
            finally:
                self.server.streaming.clear()
        yield "ok"

    def claude(self, request):
        verb, argument = None, ""
        spoken = [message for message in request["messages"] if message["role"] != "system"]
        new = list(itertools.takewhile(lambda message: message["role"] == "user", reversed(spoken)))[::-1]
        texts = [text for message in new for text in _texts(message["content"])]
        texts = [text for text in texts if not text.startswith(("<system-reminder>", "[Request interrupted"))]
        parts = [part for message in new if isinstance(message["content"], list) for part in message["content"]]
        self.server.tool_results += [part for part in parts if part["type"] == "tool_result"]
        # Titles are asked for with no tools, and suggestions in a mode of their own.
        if texts and request.get("tools") and "SUGGESTION MODE" not in texts[-1]:
            verb, argument = self.directive("claude", request, texts[-1])
        if verb == "fail":
            return self.fail(argument, {"type": "invalid_request_error", "message": "Your credit balance is too low"})
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{next(IDS)}", "type": "message", "role": "assistant", "model": request["model"]}
        self.begin()
        self.event("message_start", message={**message, "content": [], "usage": usage})
        tell = f"backline tell {shlex.join(argument.split(' ', 1))}"
        if command := {"ask": f"touch asked-{next(IDS)}", "tell": tell, "run": argument}.get(verb):
            block = {"type": "tool_use", "id": f"toolu_{next(IDS)}", "name": "Bash", "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps({"command": command})}]
        else:
            block, deltas = {"type": "text", "text": ""}, ({"type": "text_delta", "text": w} for w in self.words(verb))
        self.event("content_block_start", index=0, content_block=block)
        for delta in deltas:
            self.event("content_block_delta", index=0, delta=delta)
        self.event("content_block_stop", index=0)
        self.event("message_delta", delta={"stop_reason": "tool_use" if command else "end_turn"}, usage=usage)
        return self.event("message_stop")

    def codex(self, request):
        verb, argument, last = None, "", request["input"][-1]
        titling = "format" in (request.get("text") or {})
        if last.get("role") == "user" and not titling:
            verb, argument = self.directive("codex", request, "".join(_texts(last["content"])))
        elif "output" in last:
            self.server.tool_results.append(last)
        if verb == "fail":
            return self.fail(argument, {"type": "usage_limit_reached", "resets_at": int(time.time()) + 3600})
        response = {"id": f"resp_{next(IDS)}"}
        self.begin()
        self.event("response.created", response=response)
        to, _, text = argument.partition(" ")
        escalated = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
        call = {
            "ask": ("exec_command", {"cmd": f"touch asked-{next(IDS)}", **escalated}),
            "run": ("exec_command", {"cmd": argument}),
            "tell": ("mcp__backline__tell", {"to": to, "text": text}),
        }.get(verb)
        if call:
            script = f"text(await tools.{call[0]}({json.dumps(call[1])}))"
            item = {"type": "custom_tool_call", "call_id": f"call_{next(IDS)}", "name": "exec", "input": script}
        else:
            item = {"type": "message", "id": f"msg_{next(IDS)}", "role": "assistant", "content": []}
            self.event("response.output_item.added", item=item)
            said = ""
            for word in self.words(verb):
                self.event("response.output_text.delta", delta=word)
                said += word
            item["content"] = [{"type": "output_text", "text": said}]
        self.event("response.output_item.done", item=item)
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        return self.event("response.completed", response={**response, "usage": usage})
