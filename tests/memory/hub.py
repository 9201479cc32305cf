"""A stand-in for the model hub on loopback, which serves a folder and can be made to stall."""

import hashlib
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Hub(ThreadingHTTPServer):
    """`snapshot` is a folder of the real hub's cache, so its name is the revision."""

    def __init__(self, snapshot: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.snapshot = snapshot
        #: While clear, no request gets a byte, as behind a firewall that drops packets.
        self.answers = threading.Event()
        #: While clear, the weights stop halfway.
        self.sends_weights = threading.Event()
        self.is_refusing = False
        self.requests: list[tuple[str, str]] = []
        self.recover()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def recover(self) -> None:
        self.is_refusing = False
        self.answers.set()
        self.sends_weights.set()

    def __exit__(self, *_) -> None:
        self.recover()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Hub

    def do_HEAD(self) -> None:
        self._send_headers()

    def do_GET(self) -> None:
        with suppress(ConnectionError):
            body = self._send_headers()
            self.wfile.write(body[: len(body) // 2])
            if self.path.endswith(".onnx"):
                self.server.sends_weights.wait()
            self.wfile.write(body[len(body) // 2 :])

    def _send_headers(self) -> bytes:
        hub = self.server
        name = self.path.partition(f"/resolve/{hub.snapshot.name}/")[2]
        hub.requests.append((self.command, name))
        hub.answers.wait()
        file = hub.snapshot / name
        status = 403 if hub.is_refusing else 200 if file.is_file() else 404
        body = file.read_bytes() if status == 200 else b""
        with suppress(ConnectionError):
            self.send_response(status)
            if status == 404:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("X-Repo-Commit", hub.snapshot.name)
            self.send_header("ETag", hashlib.sha256(name.encode()).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
        return body

    def log_message(self, *_) -> None:
        pass
