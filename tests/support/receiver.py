"""A receiver for the outbound webhook, written from its description. It shares no code with the hub."""

import hashlib
import hmac
import json
import string
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def is_signed_with(request, secret):
    text = secret.strip()
    is_hex = len(text) % 2 == 0 and all(character in string.hexdigits for character in text)
    key = bytes(int(text[at : at + 2], 16) for at in range(0, len(text), 2)) if is_hex else text.encode("utf-8")
    stamp = request.headers["X-Backplane-Timestamp"]
    digest = hmac.new(key, stamp.encode("ascii") + b"." + request.body, hashlib.sha256).hexdigest()
    return request.headers["X-Backplane-Signature"] == "sha256=" + digest and abs(int(stamp) - request.at) < 300


class Receiver:
    """It answers with `status`, or hangs while `answering` is clear. `requests` has those that it accepted."""

    def __init__(self):
        self.requests, self.tries, self.status = [], 0, 200
        self.answering = threading.Event()
        self.answering.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                length = int(self.headers["Content-Length"])
                if len(body := self.rfile.read(length)) < length:
                    return
                status = receiver.status
                receiver.tries += 1
                receiver.answering.wait()
                if status == 200:
                    request = SimpleNamespace(path=self.path, headers=self.headers, body=body, at=time.time())
                    receiver.requests.append(request)
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # A hub that is killed drops its connections.
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}/alerts"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def bodies(self):
        return [json.loads(request.body) for request in self.requests[:]]

    def texts(self):
        return [body["text"] for body in self.bodies()]

    def close(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()
