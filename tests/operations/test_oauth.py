"""OAUTHBEARER against a real broker, which takes unsigned tokens and checks their claims."""

import asyncio
import json
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from daimon.schemas.config import Config
from daimon.streams.kafka.oauth import OAuthTokenProvider
from tests.alerts.receiver import use_proxy
from tests.operations.secured import KAFKA_PASSWORD, USER, fleet_on
from tests.operations.support import free_ports, outcome, write_events


def token(lasts_s=3_600):
    now_s = int(time.time())
    parts = ({"alg": "none"}, {"sub": USER, "iat": now_s - 7_200, "exp": now_s + lasts_s})
    encoded = (urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts)
    return ".".join(part.rstrip("=") for part in encoded) + "."


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"]))
        client = b64encode(f"{USER}:{KAFKA_PASSWORD}".encode()).decode()
        known = self.headers["Authorization"] == f"Basic {client}"
        granted = known and form == b"grant_type=client_credentials&scope=kafka"
        body = {"access_token": token(), "expires_in": 3_600} if granted else {"error": "no"}
        self.send_response(200 if granted else 401)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def from_provider(starts_server):
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/token"
        yield {"KAFKA_TOKEN_URL": url, "KAFKA_TOKEN_SCOPE": "kafka"}
        server.shutdown()


def test_a_fleet_runs_on_tokens_from_a_provider(run, secured, tmp_path, from_provider):
    settings = from_provider | {"KAFKA_TOKEN_EXTENSIONS": "pool=a,cluster=b", "TIMEOUT": 10}
    with fleet_on(secured, tmp_path, mechanism="OAUTHBEARER", **settings) as fleet:
        fleet.start("all")
        run("publish", write_events(tmp_path / "e.jsonl", [outcome("scout", -5)]), fleet=fleet)
        run("status", "--wait", "--timeout", 120, fleet=fleet)

        assert run("advise", "scout", fleet=fleet).rows[0]["tick"] == 1


def test_the_token_request_goes_through_the_proxy(from_provider, monkeypatch, tmp_path):
    # The provider stands in for the proxy, and nothing listens at the URL itself.
    use_proxy(monkeypatch, from_provider["KAFKA_TOKEN_URL"].removesuffix("/token"))
    (netrc := tmp_path / "netrc").write_text("default login other password unrelated\n")
    monkeypatch.setenv("NETRC", str(netrc))
    config = Config(
        kafka_sasl="OAUTHBEARER",
        kafka_token_url=f"http://127.0.0.1:{free_ports(1)[0]}/token",
        kafka_token_scope="kafka",
        kafka_username=USER,
        kafka_password=KAFKA_PASSWORD,
    )

    assert asyncio.run(OAuthTokenProvider(config).token()).count(".") == 2


def test_a_wrong_client_secret_is_named(run, secured, tmp_path, from_provider):
    settings = from_provider | {"KAFKA_PASSWORD": "wrong"}
    fleet = fleet_on(secured, tmp_path, mechanism="OAUTHBEARER", **settings)

    assert "answered 401 with no token" in run("status", fleet=fleet, code=2).error


def test_a_token_file_is_used_once_it_holds_a_good_token(run, secured, tmp_path):
    file = tmp_path / "token"
    fleet = fleet_on(secured, tmp_path, mechanism="OAUTHBEARER", KAFKA_TOKEN_FILE=file)
    assert "cannot read `kafka_token_file`" in run("status", fleet=fleet, code=2).error

    file.write_text(token(lasts_s=-3_600))
    assert "the token was refused" in run("status", fleet=fleet, code=2).error

    file.write_text(token() + "\n")
    assert run("status", fleet=fleet).rows[0]["lag"] == 0
