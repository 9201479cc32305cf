import json
import subprocess
import sys

import pytest

from daimon import Daimon
from tests.server.serving import NO_MODEL, Site, backlog, client, messages, outcome, served, swings
from tests.spans import request, tool_span
from tests.stack import cli, environment

WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(starlette=None, uvicorn=None)
from daimon.cli import main
sys.exit(main())
"""


def core_only(*args):
    command = [sys.executable, "-c", WITHOUT_THE_EXTRA, *map(str, args)]
    return subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=300)


@pytest.mark.usefixtures("starts_server")
def test_serve_listens_on_loopback_and_stops_cleanly_with_a_stream_open(tmp_path):
    with served("--data", tmp_path) as server:
        url = server.url
        assert url.startswith("http://127.0.0.1:")
        http = client(url, server.token)
        assert http.post("/v1/events", json=outcome("a/x")).status_code == 200
        stream = http.send(http.build_request("GET", "/v1/stream"), stream=True)
        taken = cli("serve", "--data", tmp_path, "--port", url.rpartition(":")[2], check=False)
        assert (taken.returncode, "cannot listen" in taken.stderr) == (2, True)
    assert stream.read().startswith(b"id: ")
    http.close()
    with Daimon.open(tmp_path, settings={}) as daimon:
        assert daimon.cortical("a/x").tick == 1


def test_serve_refuses_to_start_open_by_mistake(tmp_path):
    for flags in (["--allow-host", "daimon.invalid"], ["--keys", tmp_path / "mistyped.json"]):
        done = cli("serve", "--data", tmp_path, "--port", 0, *flags, check=False)
        assert (done.returncode, "daimon keys add" in done.stderr) == (2, True)


def test_only_serve_needs_the_extra(tmp_path):
    with Daimon.open(tmp_path, settings={}) as daimon:
        daimon.publish(swings("wanted/x") + swings("unwanted/x"))
    page = tmp_path / "page.html"

    refused = core_only("serve", "--data", tmp_path)
    assert (refused.returncode, "golem-daimon[server]" in refused.stderr) == (2, True)
    assert json.loads(core_only("schema", "openapi").stdout)["openapi"] == "3.1.0"
    done = core_only("report", "--data", tmp_path, "-o", page, "--clade", "wanted")
    assert (done.stdout, done.stderr) == (f"{page}\n", "")
    assert '"wanted/x"' in page.read_text()
    assert "unwanted" not in page.read_text()
    assert "no golem 'typo'" in core_only("report", "typo", "--data", tmp_path, "-o", page).stderr


@pytest.mark.usefixtures("starts_server")
def test_looking_leaves_the_folder_to_its_writer(tmp_path):
    with Daimon.open(tmp_path, settings=NO_MODEL) as bot, Site(tmp_path) as site:
        bot.publish(swings("a/x"))
        bot.flush()
        assert site.http.get("/v1/testament?golem=a/x").json()["ticks"] == 12
        assert site.http.post("/v1/recall", json={"golem": "a/x", "peek": True}).json()["hits"]

        before = backlog(site.http)
        bot.publish(swings("a/x", first_hour=12))
        bot.flush()
        assert backlog(site.http, before[-1]["id"])
        assert site.http.get("/v1/timeline?golem=a/x").json()["ticks"] == 24


def test_serve_on_kafka(fleet):
    fleet.start("all")
    key = fleet.cli("keys", "add", "bot", "--fleet", "--access", "read-write").stdout.strip()
    # These two clades fall in different partitions.
    events = [*swings("alpha/x"), *swings("beta/x"), {"type": "mortality.died", "golem": "beta/x"}]
    patient = {"DAIMON_TIMEOUT": "10", "DAIMON_REQUEST_TIMEOUT": "120"}
    with served(env=fleet.env | patient) as server, client(server.url, key) as http:
        published = http.post("/v1/events?wait=true", json=[*events, outcome("beta/x")]).json()
        assert published["accepted"] == len(events)
        assert "is dead" in published["refused"][0]["reason"]

        assert http.get("/v1/advice?golem=alpha/x").json()["tick"] == 12
        assert http.get("/v1/testament?golem=beta/x").json()["died"]
        assert (
            http.post("/rpc?golem=alpha/x", json={"method": "hedonic_state"}).json()["result"] == 0
        )
        assert http.get("/v1/fleet").json()["total"] == 2

        heard = backlog(http)
        assert {message["data"]["golem"] for message in heard} == {"alpha/x", "beta/x"}
        assert heard[-1]["id"].count("=") == 2
        for index in (1, len(heard) - 2):
            rest = [message["data"] for message in backlog(http, heard[index]["id"])]
            assert rest == [message["data"] for message in heard[index + 1 :]]
        with http.stream("GET", "/v1/stream") as response:
            http.post("/v1/events", json=swings("late"))
            live = (message for message in messages(response.iter_lines()) if "data" in message)
            assert next(live)["data"]["golem"] == "late"

        spans = request(tool_span(1), tool_span(2, ""))
        for _ in range(2):
            refused = http.post("/v1/traces", json=spans).json()["partialSuccess"]
            assert refused["rejectedSpans"] == "1"
        http.post("/v1/events?wait=true", json=outcome("shop"))
        assert http.post("/v1/vet", json={"golem": "shop", "tool": "search"}).json()["calls"] == 1
