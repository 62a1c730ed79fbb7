"""An OpenAI-compatible speech endpoint."""

import json
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

SPOKEN = b"OggS stand-in speech"
ENDINGS = (".flac", ".mp3", ".mp4", ".mpeg", ".mpga", ".m4a", ".ogg", ".wav", ".webm")


class StandinSpeech(ThreadingHTTPServer):
    """It hears `text` in every recording. `statuses` are answered first, and nothing is while `open` is clear."""

    def __init__(self, text="Buy oat milk."):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.text, self.requests, self.statuses, self.open = text, [], [], Event()
        self.open.set()

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Hubs are killed while they wait."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/audio/transcriptions":
            parts = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body)
            named = {part.get_param("name", header="Content-Disposition"): part for part in parts.get_payload()}
            fields = {name: part.get_payload(decode=True) for name, part in named.items()}
            fields["filename"] = named["file"].get_filename()
            valid = "model" in fields and fields["filename"].endswith(ENDINGS)
            reply = json.dumps({"text": self.server.text}).encode()
        else:
            fields, reply = json.loads(body), SPOKEN
            valid = self.path == "/v1/audio/speech" and fields.keys() >= {"model", "voice", "input"}
            valid = valid and len(fields["input"]) <= 4096
        self.server.requests.append({"path": self.path, "authorization": self.headers["Authorization"], **fields})
        self.server.open.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200 if valid else 400)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass
