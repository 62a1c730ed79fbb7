"""A model on loopback. `script.py` says what it does."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from backline.trial import script, wires
from backline.trial.wires import Json, Wire


@dataclass
class Turn:
    runtime: str
    prompt: str
    at: float


class StandinModel(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns: list[Turn] = []
        self.tool_results: list[Json] = []
        self.last_request: dict[str, Json] = {}
        """By runtime: the last that brought a prompt."""
        self.last_tool_request: dict[str, Json] = {}
        self.streaming = threading.Event()
        self.streamer: Handler | None = None
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def prompts(self, runtime: str) -> list[str]:
        return [turn.prompt for turn in self.turns if turn.runtime == runtime]

    def release(self) -> None:
        self.released.set()

    def server_close(self) -> None:
        self.release()
        self.shutdown()
        super().server_close()


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    server: StandinModel

    def log_message(self, format: str, *args: object) -> None:
        pass

    def handle(self) -> None:
        with suppress(ConnectionError):  # A CLI that is interrupted or stopped hangs up.
            super().handle()

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.arrived = time.time()
        path = self.path.partition("?")[0]
        if path == "/v1/messages":
            self._answer("claude", wires.MESSAGES, json.loads(raw))
        elif path == "/v1/responses":
            self._answer("codex", wires.RESPONSES, json.loads(raw))
        elif path.startswith("/v1beta/") and path.endswith(":streamGenerateContent"):
            self._answer("gemini", wires.GEMINI, {**json.loads(raw), "model": path.split("/")[-1].partition(":")[0]})
        elif path.startswith("/v1beta/") and path.endswith(":generateContent"):
            self._json(200, {"candidates": [{"content": {"role": "model", "parts": [{"text": "ok"}]}}]})
        elif path == "/v1/chat/completions":
            request = json.loads(raw)
            if request.get("stream"):
                self._answer("opencode" if "tools" in request else "aider", wires.CHAT, request)
            else:
                self._json(200, {"choices": [{"index": 0, "message": {"role": "assistant", "content": "ok"}}]})
        else:
            self.send_error(404)

    def directive(self, runtime: str, request: Json, prompt: str) -> tuple[str | None, str]:
        self.server.last_request[runtime] = request
        self.server.turns.append(Turn(runtime, prompt, self.arrived))
        found = script.DIRECTIVE.search(prompt)
        return (found[1], found[2].strip()) if found else (None, "")

    def _answer(self, runtime: str, wire: Wire, request: Json) -> None:
        prompt = wire.prompt(request)
        verb, argument = (None, "") if prompt is None else self.directive(runtime, request, prompt)
        if results := wire.tool_results(request):
            self.server.last_tool_request[runtime] = request
            self.server.tool_results += results
        if verb in ("limit", "fail"):
            status, error = wire.limit() if verb == "limit" else (int(argument), {"message": "The stand-in failed"})
            self._json(status, {"type": "error", "error": error})
            return
        act = script.act(runtime, verb, argument)
        self._begin(200, "text/event-stream")
        for event in wire.events(request, self._words(act), act.call):
            name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            self.wfile.write(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())

    def _words(self, act: script.Act) -> Iterator[str]:
        if act.slow:
            self.server.released.clear()
            self.server.streamer = self
            self.server.streaming.set()
            try:
                count = 0
                while not self.server.released.wait(0.1):
                    # Gemini CLI stops a reply that repeats itself.
                    yield f"tick {(count := count + 1)}\n"
            finally:
                if self.server.streamer is self:  # One that was interrupted may end after the next has begun.
                    self.server.streaming.clear()
        if act.text:
            yield act.text

    def _begin(self, status: int, content_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def _json(self, status: int, body: Json) -> None:
        self._begin(status, "application/json")
        self.wfile.write(json.dumps(body).encode())
