"""A worker's /metrics, /healthz and /readyz, on a thread so that work cannot delay them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from daimon.schemas.errors import InvalidSettings
from daimon.streams.kafka.worker.metrics import Metrics


def _answer(metrics: Metrics, path: str) -> tuple[int, bytes]:
    if path == "/metrics":
        return 200, generate_latest(metrics.registry)
    checks = {"/healthz": metrics.stalled, "/readyz": metrics.unready}
    if path not in checks:
        return 404, b"try /metrics, /healthz or /readyz\n"
    failing = checks[path]()
    return (503, f"waiting for {', '.join(failing)}\n".encode()) if failing else (200, b"ok\n")


@contextmanager
def serve(metrics: Metrics, address: str) -> Iterator[None]:
    """`address` is `port` or `host:port`; the host is loopback unless named."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = _answer(metrics, self.path.partition("?")[0])
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_LATEST)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    host, _, port = address.rpartition(":")
    try:
        server = ThreadingHTTPServer((host or "127.0.0.1", int(port)), Handler)
    except (OSError, ValueError, OverflowError) as error:
        raise InvalidSettings(f"cannot serve metrics on {address!r}: {error}") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
