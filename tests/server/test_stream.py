import asyncio
import json
import re
import threading
from contextlib import ExitStack, contextmanager
from itertools import islice
from types import SimpleNamespace

import msgspec
import pytest

from daimon.client.bulkheads import Bulkheads
from daimon.client.subscription import KINDS
from daimon.server import stream_poller, streaming
from daimon.server.app import STREAMS_PER_KEY
from daimon.server.streaming import Stream
from daimon.state.warehouse import tail
from tests.server.serving import Site, backlog, messages, outcome, swings
from tests.stack import eventually


def test_a_stream_carries_what_subscribe_does(demo):
    subscribed = demo.daimon.subscribe(clade="alpha", from_start=True, timeout=0)
    expected = msgspec.to_builtins(list(subscribed))
    heard = backlog(demo.http, clade="alpha")

    assert [message["data"] for message in heard] == expected
    assert {message["event"] for message in heard} == {"MoodUpdate", "EmotionalShift"}


def test_it_resumes_after_any_message_even_within_one_tick(site):
    site.daimon.publish(swings("a/x", 6))
    types = ",".join(KINDS)
    heard = backlog(site.http, types=types)

    assert len(heard) > len({message["data"]["tick"] for message in heard})
    for index, message in enumerate(heard):
        assert backlog(site.http, message["id"], types=types) == heard[index + 1 :]


@pytest.mark.usefixtures("starts_server")
def test_it_starts_now_and_misses_nothing_across_a_restart(tmp_path):
    with Site(tmp_path) as site:
        site.daimon.publish(swings("before"))
        with site.http.stream("GET", "/v1/stream") as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            live = messages(response.iter_lines())
            start = next(live)["id"]
            site.daimon.publish(swings("during"))
            first = list(islice((message for message in live if "data" in message), 2))
        site.daimon.publish(swings("after"))

    with Site(tmp_path) as site:
        wanted = [each for each in backlog(site.http) if each["data"]["golem"] != "before"]
        assert first + backlog(site.http, first[-1]["id"]) == wanted
        assert backlog(site.http, start) == wanted


def test_an_id_from_elsewhere_is_refused(demo, site):
    site.daimon.publish(swings("a/x"))
    for event_id, status in ((backlog(site.http)[0]["id"], 410), ("7", 400)):
        response = demo.http.get("/v1/stream?follow=false", headers={"Last-Event-ID": event_id})
        assert response.status_code == status


def test_revoking_a_key_ends_its_stream(site):
    with site.holder("bot", ["a"]).stream("GET", "/v1/stream") as response:
        live = messages(response.iter_lines())
        next(live)
        site.keyring.revoke("bot")
        site.daimon.publish(swings("a/x"))
        assert [message for message in live if "data" in message] == []


def test_open_streams_are_limited_and_closed_ones_free_their_place(site):
    greedy, other = site.holder("greedy", ["a"]), site.holder("other", ["a"])
    request = greedy.build_request("GET", "/v1/stream")
    streams = [greedy.send(request, stream=True) for _ in range(STREAMS_PER_KEY)]

    assert greedy.get("/v1/stream?follow=false").status_code == 429
    assert other.get("/v1/stream?follow=false").status_code == 200
    for stream in streams:
        stream.close()
    eventually(lambda: greedy.get("/v1/stream?follow=false").status_code == 200)


def test_a_group_goes_on_after_what_it_acknowledged_and_belongs_to_its_key(site):
    ours, theirs = site.holder("ours", ["a"]), site.holder("theirs", ["a"])
    site.daimon.publish(swings("a/x", 6))
    everything = backlog(ours)
    with ours.stream("GET", "/v1/stream?group=desk&from_start=true") as response:
        first = list(islice((m for m in messages(response.iter_lines()) if "data" in m), 3))
    ack = {"group": "desk", "id": first[1]["id"]}
    assert ours.post("/v1/stream/ack", json=ack).status_code == 204

    assert backlog(ours, group="desk") == everything[2:]
    assert backlog(ours, group="desk") == []
    assert backlog(theirs, group="desk") == everything
    for wrong in ({"group": "../desk"}, {"id": ""}, {"id": "7"}):
        assert ours.post("/v1/stream/ack", json=ack | wrong).status_code == 400


@pytest.fixture
def pages(monkeypatch):
    """Each query of the log by a stream: the golems of its rows."""
    pages = []

    def counted(root, manifest, start, only):
        rows, end = tail.next_page(root, manifest, start, only)
        pages.append({row.golem for _, row in rows})
        return rows, end

    monkeypatch.setattr(streaming, "next_page", counted)
    return pages


@contextmanager
def listening(http, **params):
    """The events of a stream, which is open once this is entered."""
    with http.stream("GET", "/v1/stream", params={"types": "DaimonAppraisal", **params}) as opened:
        live = messages(opened.iter_lines())
        next(live)
        yield (message["data"] for message in live if "data" in message)


def test_idle_streams_add_no_query_of_the_log(site, pages, monkeypatch):
    polled, read_all = [], Stream.read_all
    monkeypatch.setattr(
        Stream, "read_all", lambda root, streams: polled.append(streams) or read_all(root, streams)
    )
    idle, busy = site.holder("idle", ["quiet"]), site.holder("busy", ["b"])
    with ExitStack() as streams:
        for number in range(STREAMS_PER_KEY):
            streams.enter_context(listening(idle, golem=f"quiet/g{number}"))
        heard = streams.enter_context(listening(busy))
        eventually(lambda: polled and len(polled[-1]) == STREAMS_PER_KEY + 1)
        for hour in range(3):
            site.daimon.publish([outcome("b/x", hour=hour), outcome("unheard/x", hour=hour)])
            assert next(heard)["tick"] == hour + 1

    assert pages == [{"b/x"}] * 3


def test_streams_that_share_a_poll_each_get_their_own_events(site, monkeypatch):
    monkeypatch.setattr(tail, "_PAGE_ITEMS", 20)
    filters = [{}, {"clade": "a"}, {"golem": "a/x"}, {"golem": "a"}, {"types": "MoodUpdate"}]
    with ExitStack() as streams:
        opened = [streams.enter_context(listening(site.http, **each)) for each in filters]
        site.daimon.publish(
            event for golem in ("a/x", "a/y", "a", "b/x") for event in swings(golem, 6)
        )
        for params, heard in zip(filters, opened, strict=True):
            query = {"types": "DaimonAppraisal", **params}
            wanted = site.daimon.subscribe(from_start=True, timeout=0, **query)
            expected = msgspec.to_builtins(list(wanted))
            assert list(islice(heard, len(expected))) == expected != []
    assert backlog(site.http, golem="a/x", clade="b") == []


def test_streams_that_read_old_history_do_not_delay_a_live_one(site, monkeypatch):
    released, blocked = threading.Event(), []

    def slow_from_the_start(root, manifest, start, only):
        if not start:
            blocked.append(only)
            assert released.wait(120)
        return tail.next_page(root, manifest, start, only)

    monkeypatch.setattr(streaming, "next_page", slow_from_the_start)
    site.daimon.publish(outcome("old/x"))
    noisy, other = site.holder("noisy", ["old"]), site.holder("other", ["b"])
    with ExitStack() as streams:
        streams.callback(released.set)
        old = [streams.enter_context(listening(noisy, from_start=True)) for _ in range(8)]
        eventually(lambda: blocked)
        live = streams.enter_context(listening(other))
        site.daimon.publish(outcome("b/x"))
        assert next(live)["golem"] == "b/x"
        released.set()
        assert {next(each)["golem"] for each in old} == {"old/x"}


def test_a_fleets_groups_need_no_write_to_the_data_folder(fleet, tmp_path):
    worker = fleet.start("affect", "materializer")
    with fleet.connect() as daimon:
        daimon.publish(swings("a/x", 6))
        daimon.flush()
    worker.kill()
    worker.wait()
    folder = tmp_path / "server"

    with Site(folder, fleet=fleet) as one, Site(folder, fleet=fleet) as replica:
        everything = backlog(one.http)
        # As a server of release 0.2 left it, after the third message.
        history, places = everything[2]["id"].split(":")
        places = {name: int(place) for name, place in re.findall(r"(p\d+)=(\d+)", places)}
        (earlier := fleet.data / "subscribers/http/local").mkdir(parents=True)
        (earlier / "earlier.json").write_text(json.dumps({"history": history, "places": places}))
        before = {path: path.stat().st_mtime_ns for path in fleet.data.rglob("*")}

        for acknowledged, (first, second) in enumerate([(one, replica), (replica, one)]):
            ack = {"group": "desk", "id": everything[acknowledged]["id"]}
            assert first.http.post("/v1/stream/ack", json=ack).status_code == 204
            assert backlog(second.http, group="desk") == everything[acknowledged + 1 :]
        assert one.http.post("/v1/stream/ack", json=ack).status_code == 204
        assert backlog(one.http, group="earlier") == everything[3:] != []

    with Site(folder, fleet=fleet) as restarted:
        assert backlog(restarted.http, group="desk") == everything[2:]
        assert backlog(restarted.http, group="earlier") == []
        assert backlog(restarted.holder("other", ["a"]), group="desk") == everything
    assert {path: path.stat().st_mtime_ns for path in fleet.data.rglob("*")} == before


async def test_a_reader_that_misses_a_poll_reads_its_backlog_alone(site, monkeypatch):
    polled = []

    def read_all(root, streams):
        polled.append(streams)
        return dict.fromkeys(streams, b"")

    monkeypatch.setattr(Stream, "read_all", read_all)
    clock = SimpleNamespace(now_s=0, monotonic=lambda: clock.now_s)
    monkeypatch.setattr(stream_poller, "time", clock)
    caught_up = type("CaughtUp", (), {"follow": True, "is_caught_up": True})
    slow, prompt = caught_up(), caught_up()
    shared = stream_poller.StreamPoller(site.views, Bulkheads("test"))
    readers = [shared.follow(stream, "key") for stream in (slow, prompt)]
    for _ in range(2):
        await asyncio.gather(*map(anext, readers))
    assert polled[-1] == [slow, prompt]

    clock.now_s += 60
    await anext(readers[1])
    await asyncio.gather(*map(anext, readers))
    assert polled[-2:] in ([[slow], [prompt]], [[prompt], [slow]])
