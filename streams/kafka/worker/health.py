"""A worker's /metrics, /healthz and /readyz, on a thread so that work cannot delay them."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler

from daimon.schemas.errors import InvalidSettings

#: A role that has not finished a poll or a slice of work for this long is not alive.
STALL_S = 120.0


class Health:
    """Records when each role last made progress, and whether the role is ready."""

    def __init__(self, roles: Iterable[str]) -> None:
        self.progressed_s = dict.fromkeys(roles, time.monotonic())
        self.readiness = dict.fromkeys(roles, False)

    def answer(self, path: str) -> tuple[int, str]:
        """Return the HTTP status and body for a probe of `path`."""
        if path == "/healthz":
            stalled_s = time.monotonic() - STALL_S
            failing = [role for role, at_s in self.progressed_s.items() if at_s < stalled_s]
        elif path == "/readyz":
            failing = [role for role, is_ready in self.readiness.items() if not is_ready]
        else:
            return 404, "try /metrics, /healthz or /readyz"
        return (503, f"waiting for {', '.join(failing)}") if failing else (200, "ok")


@contextmanager
def serve(health: Health, address: str) -> Iterator[None]:
    """`address` is `port` or `host:port`; the host is loopback unless named."""

    class Handler(MetricsHandler):
        timeout = 10

        def do_GET(self) -> None:
            if (path := self.path.partition("?")[0]) == "/metrics":
                super().do_GET()
                return
            status, body = health.answer(path)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(f"{body}\n".encode())

    host, _, port = address.rpartition(":")
    try:
        server = ThreadingHTTPServer((host or "127.0.0.1", int(port)), Handler)
    except (OSError, ValueError, OverflowError) as error:
        raise InvalidSettings(f"cannot serve metrics on {address!r}: {error}") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
