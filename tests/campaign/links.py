"""A TCP link that can be slowed, silenced and cut."""

import socket
import threading
import time
from contextlib import suppress


class Link:
    def __init__(self, port, host="127.0.0.1", listen=0):
        self._delay = 0
        self._target = (host, port)
        self._cut = False
        self._ends = set()
        self._listener = socket.create_server(("127.0.0.1", listen))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """What is sent from now on is lost, and neither end is told until `mend`."""
        self._cut = True

    def mend(self):
        self._hang_up(*self._ends)
        self._cut = False

    def slow(self, seconds):
        self._delay = seconds

    def close(self):
        self._hang_up(self._listener, *self._ends)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(self._target)
                except OSError:
                    near.close()
                    continue
                for source, sink in ((near, far), (far, near)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._ends.add(source)
                    threading.Thread(target=self._carry, args=(source, sink), daemon=True).start()

    def _carry(self, source, sink):
        broken = False  # TCP never carries on past bytes that were lost.
        with suppress(OSError):
            while data := source.recv(1 << 20):
                if self._delay:
                    time.sleep(self._delay)
                broken |= self._cut
                if not broken:
                    sink.sendall(data)
                elif not self._cut:
                    break
        self._hang_up(source, sink)
        self._ends.discard(source)
        source.close()

    @staticmethod
    def _hang_up(*ends):
        for end in ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
