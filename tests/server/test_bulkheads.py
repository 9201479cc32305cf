"""Slow calls delay only calls of their own kind, clade and key."""

import asyncio
import threading
from contextlib import asynccontextmanager

import httpx
import pytest

from daimon import AsyncDaimon
from daimon.client.bulkheads import CALLS_PER_CLADE, SLOW, Bulkheads, Lane
from daimon.state.redis.connections import connect_reader
from tests.operations.support import messages_of
from tests.server.serving import Site, outcome
from tests.stack import eventually

#: Only a call that is stuck behind the blocked ones takes this long.
STUCK_S = 30


class Gate:
    """Blocks the calls that `is_slow` picks until it is opened, and lets the others through."""

    def __init__(self, is_slow):
        self._is_slow = is_slow
        self.opened = threading.Event()
        self.blocked = []

    def before(self, method):
        def gated(*args, **fields):
            if self._is_slow(*args, **fields):
                self.blocked.append(args)
                assert self.opened.wait(120)
            return method(*args, **fields)

        return gated

    @asynccontextmanager
    async def holding(self, calls, running):
        """Starts `calls`, of which `running` must get a thread, and no more."""
        tasks = [asyncio.ensure_future(call) for call in calls]
        try:
            await asyncio.to_thread(eventually, lambda: len(self.blocked) >= running)
            async with asyncio.timeout(STUCK_S):
                yield
            assert len(self.blocked) == running
        finally:
            self.opened.set()
            self.results = await asyncio.gather(*tasks)


def is_noisy(golem, *_, **__):
    return golem.startswith("noisy")


def concurrent(http):
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    options = {"timeout": 120, "trust_env": False, "verify": False, "limits": limits}
    return httpx.AsyncClient(base_url=http.base_url, headers=http.headers, **options)


async def is_served(http):
    answers = [
        await http.post("/v1/events", json=outcome("other/g")),
        await http.get("/v1/advice?golem=other/g"),
        await http.post("/v1/vet", json={"golem": "other/g", "tool": "search"}),
    ]
    return {answer.status_code for answer in answers} == {200}


@pytest.mark.parametrize(
    ("verb", "path", "body"),
    [
        ("brief", "/v1/brief", {"golem": "noisy/g"}),
        ("recall", "/v1/recall", {"golem": "noisy"}),
        ("rpc", "/rpc", {"method": "network_size", "params": {"user_id": "noisy/g"}}),
        ("advise", "/v1/advice?golem=noisy/g&at=2024-01-01", None),
        ("context", "/v1/context?golem=noisy/g&recent=20", None),
    ],
)
async def test_slow_requests_do_not_delay_a_clade_with_the_same_key(
    site, monkeypatch, verb, path, body
):
    gate = Gate(is_noisy)
    monkeypatch.setattr(site.daimon, verb, gate.before(getattr(site.daimon, verb)))
    async with concurrent(site.http) as http:
        slow = (http.request("POST" if body else "GET", path, json=body) for _ in range(20))
        async with gate.holding(slow, CALLS_PER_CLADE):
            assert await is_served(http)
            assert (await http.post("/v1/brief", json={"golem": "other/g"})).status_code == 200
    assert {answer.status_code for answer in gate.results} == {200}


async def test_a_key_that_fills_its_lane_delays_neither_another_key_nor_its_own_events(
    site, monkeypatch
):
    gate = Gate(is_noisy)
    monkeypatch.setattr(site.daimon, "brief", gate.before(site.daimon.brief))
    keys = site.holder("fleet", None), site.holder("other", ["other"])
    async with concurrent(keys[0]) as noisy, concurrent(keys[1]) as other:
        golems = (f"noisy{number}/g" for number in range(SLOW.limit + 4))
        slow = (noisy.post("/v1/brief", json={"golem": golem}) for golem in golems)
        async with gate.holding(slow, SLOW.limit):
            assert await is_served(other)
            assert (await other.post("/v1/brief", json={"golem": "other/g"})).status_code == 200
            assert await is_served(noisy)


async def test_on_kafka_requests_that_wait_for_workers_hold_up_no_other(fleet, tmp_path):
    def sent():
        return sum(len(messages_of(fleet, topic)) for topic in ("memory", "strategy"))

    with Site(tmp_path / "server", fleet=fleet) as site:
        # A write waits until a new topic has its leader, which `sent` does not.
        note = {"type": "memory.remember", "golem": "noisy/g", "text": "a note"}
        site.daimon.publish([outcome("noisy/g"), note])
        async with concurrent(site.http) as http:
            # No worker runs yet, so all of these wait.
            waiting = [
                asyncio.ensure_future(request)
                for _ in range(CALLS_PER_CLADE)
                for request in (
                    http.post("/v1/brief", json={"golem": "noisy/g"}),
                    http.post("/v1/recall", json={"golem": "noisy/g"}),
                    http.post("/v1/events?wait=true", json=outcome("noisy/g")),
                )
            ]
            try:
                await asyncio.to_thread(eventually, lambda: sent() == 2 + len(waiting))
                assert await asyncio.wait_for(is_served(http), STUCK_S)
                assert not any(request.done() for request in waiting)
            finally:
                fleet.start("all", DAIMON_MEMORY_MODEL="none")
                answers = await asyncio.gather(*waiting)
    assert {answer.status_code for answer in answers} == {200}


async def test_the_async_clients_slow_calls_do_not_delay_another_clade(site, monkeypatch):
    gate = Gate(lambda _, golem, *__: is_noisy(golem))
    monkeypatch.setattr(site.backend, "ask", gate.before(site.backend.ask))
    daimon = AsyncDaimon(site.daimon)
    async with gate.holding((daimon.brief("noisy/g") for _ in range(20)), CALLS_PER_CLADE):
        await daimon.publish(outcome("other/g"))
        assert (await daimon.brief(golem="other/g")).advice.tick == 1


async def test_a_cancelled_call_keeps_its_slot_until_its_thread_returns():
    bulkheads, lane, gate = Bulkheads("test"), Lane("narrow", 1), Gate(lambda: True)
    first, second, third = (
        asyncio.ensure_future(bulkheads.run(work, lane, "verb", {}))
        for work in (gate.before(list), gate.before(list), gate.opened.is_set)
    )
    await asyncio.to_thread(eventually, lambda: gate.blocked)
    first.cancel()
    second.cancel()
    await asyncio.wait([third], timeout=0.2)  # Its chance to start too early.
    gate.opened.set()

    assert (await third, len(gate.blocked)) == (True, 1)
    bulkheads.shutdown(wait=True)


def test_advice_gets_a_redis_connection_while_every_slow_call_holds_one(stack):
    with connect_reader(stack.redis, 10) as redis:
        for _ in range(SLOW.limit):
            redis.connection_pool.get_connection()
        assert redis.mget("no such key") == [None]
