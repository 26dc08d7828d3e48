"""A TCP proxy on loopback that is slow, breaks connections, or answers by itself."""

import math
import socket
import threading
import time
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

_PIECE_BYTES = 2**16


class BadLink(ThreadingTCPServer):
    daemon_threads = True
    upload_bytes_per_second = math.inf
    """Shared by all connections."""
    break_after_bytes = math.inf
    """Of each connection's answers."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.target = ("127.0.0.1", port)
        self.uplink = threading.Lock()
        self.own_answers = iter(())
        """Statuses, one for each of the next connections."""
        self.requests = []
        """The start of each connection's first request."""

    @classmethod
    @contextmanager
    def to(cls, port):
        with cls(port) as link:
            threading.Thread(target=link.serve_forever, args=[0.05]).start()
            try:
                yield link
            finally:
                link.shutdown()


class _Connection(BaseRequestHandler):
    def handle(self):
        link = self.server
        link.requests.append(self.request.recv(4096, socket.MSG_PEEK))
        if status := next(link.own_answers, None):
            self.request.recv(_PIECE_BYTES)
            head = f"HTTP/1.1 {status} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            self.request.sendall(head.encode())
            return
        with socket.create_connection(link.target) as target, suppress(OSError):
            threading.Thread(target=self._upload, args=[target], daemon=True).start()
            passed = 0
            while (piece := target.recv(_PIECE_BYTES)) and passed < link.break_after_bytes:
                self.request.sendall(piece[: min(len(piece), link.break_after_bytes - passed)])
                passed += len(piece)

    def _upload(self, target):
        with suppress(OSError):
            while piece := self.request.recv(_PIECE_BYTES):
                with self.server.uplink:
                    time.sleep(len(piece) / self.server.upload_bytes_per_second)
                target.sendall(piece)
            target.shutdown(socket.SHUT_RDWR)
