"""A webhook on loopback."""

import json
import os
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


@contextmanager
def receiver():
    """Answers with each of `statuses` in turn and then 200; None hangs up. It answers only while
    `awake` is set, and adds `headers` to its next answer. It always refuses a post that has a key
    of `refusals` in it, with that key's status."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.awake.wait(60)
            refusals = [code for text, code in server.refusals.items() if text in str(body)]
            status = (refusals or server.statuses or [200]).pop(0)
            server.requests.append((time.monotonic(), self.path))
            server.posts.append((status, body))
            if status:
                self.send_response(status)
                while server.headers:
                    self.send_header(*server.headers.popitem())
                self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.statuses, server.headers, server.posts, server.requests = [], {}, [], []
        server.refusals = {}
        server.awake = threading.Event()
        server.awake.set()
        server.url = f"http://127.0.0.1:{server.server_port}/hooks/s3cret"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.awake.set()
            server.shutdown()


def use_proxy(monkeypatch, proxy):
    """In place of any that this machine has."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTP_PROXY", proxy)
