"""From when an event was due to be sent until it has arrived, so that a stall is not hidden."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from statistics import median, quantiles
from typing import NamedTuple

from benchmarks.speed.rig import Rig
from benchmarks.speed.workload import Workload
from daimon.state.redis.keys import Keys
from daimon.streams.kafka.pieces import NO_HEADERS

RATE = 1_000
HOPS = 4

#: One event in this many is timed. It is the first of a new golem, so its key's first write is it.
_PROBE_EVERY = 5
_WARMUP_S = 2
_FLEET_PRICES = 3

#: The name of the probe that it is, or None; and the event.
Load = list[tuple[str | None, bytes]]


class Latency(NamedTuple):
    p50_ms: float
    p99_ms: float
    samples: int


def load_for(workload: Workload, seconds: int) -> Load:
    load: Load = []
    for number in range((_WARMUP_S + seconds) * RATE // _PROBE_EVERY):
        load += [(None, payload) for payload in workload.more(_PROBE_EVERY - 1)]
        load.append((f"probe-{number}", workload.outcome(f"probe-{number}")))
    return load


async def of_daimon(rig: Rig, load: Load) -> Latency:
    async with _cortical_writes(rig, "probe-*") as arrived:
        due = await _pace(load, lambda lot: rig.publish([payload for _, payload in lot]))

        async def all_arrived() -> bool:
            return due.keys() <= arrived.keys()

        await rig.until(all_arrived)
    return _summary(due, arrived)


async def of_raw_hops(rig: Rig, load: Load) -> Latency:
    topics = await rig.create_topics(*(f"hop{number}" for number in range(HOPS)))
    printed = rig.start_peer(sys.executable, "hops", *topics)
    arrived: dict[str, float] = {}
    due = {"ready": 0.0}

    async def send(lot: Load) -> None:
        messages = ((name and name.encode(), payload, NO_HEADERS) for name, payload in lot)
        await rig.cluster.send(topics[0], 0, messages)

    async def all_arrived() -> bool:
        lines = printed.read_text().split("\n")[:-1]
        arrived.update((name, float(at_s)) for name, at_s in map(str.split, lines))
        return due.keys() <= arrived.keys()

    await send([("ready", b"")])
    await rig.until(all_arrived)
    due = await _pace(load, send)
    await rig.until(all_arrived)
    return _summary(due, arrived)


async def fleet_price_ms(rig: Rig, workload: Workload) -> float:
    """Until the last golem's cortical state has it."""
    took_ms = []
    async with _cortical_writes(rig, "*") as arrived:

        async def all_arrived() -> bool:
            return len(arrived) >= len(workload.golems)

        for _ in range(_FLEET_PRICES):
            await rig.drain()
            arrived.clear()
            started_s = time.monotonic()
            await rig.publish([workload.fleet_price()])
            await rig.until(all_arrived)
            took_ms.append((max(arrived[golem] for golem in workload.golems) - started_s) * 1e3)
    await rig.drain()
    return median(took_ms)


async def _pace(load: Load, send: Callable[[Load], Awaitable[None]]) -> dict[str, float]:
    """Send whatever is due, as often as sends return. Gives the times due, after a warm-up."""
    started_s, sent = time.monotonic(), 0
    while sent < len(load):
        until = min(len(load), int((time.monotonic() - started_s) * RATE) + 1)
        if until > sent:
            await send(load[sent:until])
            sent = until
        await asyncio.sleep(max(0, started_s + sent / RATE - time.monotonic()))
    timed = list(enumerate(load))[_WARMUP_S * RATE :]
    return {name: started_s + number / RATE for number, (name, _) in timed if name}


@asynccontextmanager
async def _cortical_writes(rig: Rig, pattern: str) -> AsyncIterator[dict[str, float]]:
    """When Redis first told of a write to each golem's key, kept up to date."""
    arrived: dict[str, float] = {}
    channel = f"__keyspace@0__:{Keys(rig.prefix).cortical('')}"

    async def listen() -> None:
        async for message in events.listen():
            if message["type"] == "pmessage":
                golem = message["channel"].decode().removeprefix(channel)
                arrived.setdefault(golem, time.monotonic())

    await rig.redis.config_set("notify-keyspace-events", "K$")
    async with rig.redis.pubsub() as events:
        await events.psubscribe(channel + pattern)
        listener = asyncio.create_task(listen())
        try:
            yield arrived
        finally:
            listener.cancel()
            await asyncio.wait([listener])
    await rig.redis.config_set("notify-keyspace-events", "")


def _summary(due: dict[str, float], arrived: dict[str, float]) -> Latency:
    took_ms = [(arrived[name] - due_s) * 1e3 for name, due_s in due.items()]
    return Latency(median(took_ms), quantiles(took_ms, n=100, method="inclusive")[98], len(took_ms))
