from itertools import islice

import msgspec

from daimon.client.subscription import KINDS
from daimon.server.app import STREAMS_PER_KEY
from tests.server.serving import Site, backlog, messages, swings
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
