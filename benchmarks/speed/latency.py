"""From when an event was due to be sent until it has arrived, so that a stall is not hidden."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Set
from contextlib import asynccontextmanager
from statistics import median, quantiles
from typing import NamedTuple

import psutil
from aiokafka import TopicPartition

from benchmarks.speed.costs import cpu_s
from benchmarks.speed.rig import Rig
from benchmarks.speed.workload import Workload
from daimon.state.redis.keys import Keys
from daimon.streams.kafka.chunking import NO_HEADERS

#: In events a second.
RATES = (10, 100, 1_000)
HOPS = 4

#: At most this many events a second are timed. Each is the first of a new golem, so its key's
#: first write is it.
_PROBE_RATE = 200
_WARMUP_S = 2
_FLEET_PRICES = 3

#: For each event: the name of the probe that it is, or None; and its bytes.
Lot = list[tuple[str | None, bytes]]


class Load(NamedTuple):
    rate: int
    events: Lot


class Latency(NamedTuple):
    p50_ms: float
    p99_ms: float
    samples: int


def load_for(workload: Workload, rate: int, seconds: int) -> Load:
    events: Lot = []
    probe_every = max(1, rate // _PROBE_RATE)
    for number in range((_WARMUP_S + seconds) * rate // probe_every):
        events += [(None, payload) for payload in workload.more(probe_every - 1)]
        name = f"probe-{rate}-{number}"
        events.append((name, workload.outcome(name)))
    return Load(rate, events)


async def of_daimon(rig: Rig, load: Load) -> tuple[Latency, float]:
    """With the share of one core that the workers used meanwhile."""
    workers = [psutil.Process(worker.pid) for worker in rig.fleet.workers]
    async with _cortical_writes(rig, "probe-*") as arrived:
        before_s, started_s = cpu_s(workers), time.monotonic()
        due = await _pace(load, lambda lot: rig.publish([payload for _, payload in lot]))
        busy = (cpu_s(workers) - before_s) / (time.monotonic() - started_s)

        async def all_arrived() -> bool:
            return due.keys() <= arrived.keys()

        await rig.until(all_arrived)
    return summary([arrived[name] - due_s for name, due_s in due.items()]), busy


class RawHops:
    """A chain of bare aiokafka consumers and producers, in a process of its own."""

    async def start(self, rig: Rig) -> None:
        self._rig = rig
        self._topics = await rig.create_topics(*(f"hop{number}" for number in range(HOPS)))
        self._printed = rig.start_peer(sys.executable, "hops", *self._topics)
        await self._send([("ready", b"")])
        await self._arrivals({"ready"})

    async def latency(self, load: Load) -> Latency:
        due = await _pace(load, self._send)
        arrived = await self._arrivals(due.keys())
        return summary([arrived[name] - due_s for name, due_s in due.items()])

    async def _send(self, lot: Lot) -> None:
        messages = ((name and name.encode(), payload, NO_HEADERS) for name, payload in lot)
        await self._rig.cluster.send(TopicPartition(self._topics[0], 0), messages)

    async def _arrivals(self, names: Set[str]) -> dict[str, float]:
        arrived: dict[str, float] = {}

        async def all_arrived() -> bool:
            lines = self._printed.read_text().split("\n")[:-1]
            arrived.update((name, float(at_s)) for name, at_s in map(str.split, lines))
            return names <= arrived.keys()

        await self._rig.until(all_arrived)
        return arrived


async def idle_share(rig: Rig, seconds: int) -> float:
    """The share of one core that the workers use when nothing is published."""
    workers = [psutil.Process(worker.pid) for worker in rig.fleet.workers]
    before_s = cpu_s(workers)
    await asyncio.sleep(seconds)
    return (cpu_s(workers) - before_s) / seconds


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


async def _pace(load: Load, send: Callable[[Lot], Awaitable[None]]) -> dict[str, float]:
    """Send whatever is due, as often as sends return. Gives the times due, after a warm-up."""
    rate, events = load
    started_s, sent = time.monotonic(), 0
    while sent < len(events):
        until = min(len(events), int((time.monotonic() - started_s) * rate) + 1)
        if until > sent:
            await send(events[sent:until])
            sent = until
        await asyncio.sleep(max(0, started_s + sent / rate - time.monotonic()))
    timed = list(enumerate(events))[_WARMUP_S * rate :]
    return {name: started_s + number / rate for number, (name, _) in timed if name}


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


def summary(took_s: list[float]) -> Latency:
    took_ms = [each * 1e3 for each in took_s]
    return Latency(median(took_ms), quantiles(took_ms, n=100, method="inclusive")[98], len(took_ms))
