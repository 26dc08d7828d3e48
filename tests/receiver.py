"""A server on loopback that takes webhooks."""

from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        content = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append((self.path, dict(self.headers), content))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_details):
        pass


@contextmanager
def receiving():
    """It answers with its `statuses`, then with 204, and keeps the `requests`."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.statuses, server.requests = [], []
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
