"""Real servers on loopback, and what tests send them."""

import json
import socket
import subprocess
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import httpx

from daimon import Daimon, configuration
from daimon.client.sync import backend_for
from daimon.server.app import Server
from daimon.server.guard import Guard
from daimon.server.keys import Keyring
from daimon.server.routing import Services
from tests.stack import DAIMON, environment

START_MS = 1_704_067_200_000
HOUR_MS = 3_600_000
#: Words alone keep these tests quick; one test searches by meaning.
NO_MODEL = {"memory": {"model": "none"}}


def client(url, key=None):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False, verify=False)


class Site:
    """A server in this process, so that a test can look behind it. Embedded, or of a `fleet`."""

    def __init__(self, folder, settings=NO_MODEL, fleet=None):
        options = fleet.options() if fleet else {"data": folder}
        config, rules = configuration.load(settings, **options)
        self._folder = folder
        self.backend = backend_for(config, rules, remote=bool(fleet))
        services = Services(self.backend, config, rules)
        self.daimon, self.views = services.daimon, services.log_reader
        self.keyring = Keyring(folder / "keys.json")
        self.token = self.keyring.load_token(folder)
        self._server = Server(
            services, self.keyring, Guard("127.0.0.1", [], self.keyring), "daimon"
        )
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._thread = threading.Thread(target=self._server.run, args=[listener], daemon=True)
        self._thread.start()
        self.dashboard = f"{self.url}/#token={self.token}"
        self._clients = [client(self.url, self.token), client(self.url)]
        self.http, self.anonymous = self._clients

    def holder(self, name, clades, access="read-write", quota=10**6):
        """A client with a new key."""
        self._clients.append(client(self.url, self.keyring.add(name, clades, access, quota)))
        return self._clients[-1]

    def connect(self, key=None, **options):
        """The Python client of this server. `behind` is the server's own, for tests to look at."""
        options = {"data": self._folder, "timeout": 60, "settings": {}} | options
        connected = Daimon.connect(url=self.url, key=key or self.token, **options)
        connected.behind = self.daimon
        return connected

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self._clients:
            each.close()
        self._server.stop()
        self._thread.join()
        self.daimon.close()


@contextmanager
def served(*args, env=None):
    """`daimon serve` as a user runs it. Yields what it prints. SIGTERM must end it cleanly."""
    command = [*DAIMON, "serve", "--port", "0", "--json", *map(str, args)]
    with subprocess.Popen(command, env=env or environment(), stdout=subprocess.PIPE) as process:
        try:
            yield SimpleNamespace(**json.loads(process.stdout.readline()))
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()


def outcome(golem, pnl_pct=-20.0, hour=0, **fields):
    ts = START_MS + hour * HOUR_MS
    return {"type": "strategy.outcome", "golem": golem, "pnl_pct": pnl_pct, "ts": ts, **fields}


def call(golem, tool, minute=0, **fields):
    about = {"golem": golem, "tool": tool, "ts": START_MS + minute * 60_000}
    return {"type": "strategy.call", "ok": "error" not in fields, **about, **fields}


def swings(golem, count=12, first_hour=0):
    """Runs of losses and gains that are large enough to be announced."""
    return [outcome(golem, 30 if n // 4 % 2 else -30, first_hour + n) for n in range(count)]


def messages(lines):
    """Server-sent messages, each as a dict of its fields."""
    fields = {}
    for line in lines:
        if line:
            name, _, value = line.partition(": ")
            fields[name] = json.loads(value) if name == "data" else value
        else:
            yield fields
            fields = {}


def backlog(http, after=None, **params):
    """The events that a stream has for now."""
    headers = {"Last-Event-ID": after} if after else {}
    params = {"from_start": True, "follow": False, **params}
    response = http.get("/v1/stream", params=params, headers=headers)
    assert response.status_code == 200, response.text
    return [message for message in messages(response.iter_lines()) if "data" in message]
