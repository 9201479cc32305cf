"""CPU per event on Kafka. Each contender is warmed up, and then works off the same backlog."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

import psutil
from aiokafka import TopicPartition

from benchmarks.speed.peers.step import INPUT, OUTPUTS
from benchmarks.speed.rig import Failed, Rig
from benchmarks.speed.workload import Events, Size, Workload
from daimon.state.warehouse.manifest import Manifest
from daimon.state.warehouse.writer import warehouse_of
from daimon.streams.kafka.chunking import NO_HEADERS

#: Alerts are left out, as those for a stale feed follow the wall clock.
COMPARED = [name for name in OUTPUTS if name != "alerts"]

#: For what starts on first use, such as the embedding model, to have started.
_SETTLE_S = 2

#: What is compared of a row of the log.
COLUMNS = ("golem", "tick", "event_id", "primary_emotion", "pleasure", "risk_scale", "attention")
ROWS = f"SELECT {', '.join(COLUMNS)} FROM emotion_log"

Outputs = set[tuple[str, bytes, bytes]]


class Cost(NamedTuple):
    cpu_us_per_event: float
    events_per_second: float
    #: Not part of the cost.
    kafka_us_per_event: float
    redis_us_per_event: float
    resident_mb: float


async def of_daimon(rig: Rig, workload: Workload | Events, workers: int = 1) -> Cost:
    await rig.start_workers(workers)
    return await _measure(rig, workload, rig.publish, rig.drain)


async def of_peer(
    rig: Rig, workload: Workload, size: Size, python: Path, name: str, *options: str
) -> Cost:
    (topic,) = await rig.create_topics(INPUT)
    partition, sent = TopicPartition(topic, 0), 0

    async def publish(payloads: list[bytes]) -> None:
        nonlocal sent
        sent += len(payloads)
        # One key, as Quix Streams scopes state by key and the rules keep the fleet's together.
        await rig.cluster.send(partition, ((b"fleet", p, NO_HEADERS) for p in payloads))

    async def committed() -> bool:
        offsets = await rig.cluster.admin.list_consumer_group_offsets(rig.prefix)
        return partition in offsets and offsets[partition].offset >= sent

    rig.start_peer(python, name, rig.prefix, size.commit_every, *options)
    cost = await _measure(rig, workload, publish, lambda: rig.until(committed))
    await rig.cluster.ensure_topics()  # To learn of the peer's own.
    changelogs = [t for t in rig.cluster.partition_counts if rig.prefix in t and "changelog" in t]
    ends = await rig.cluster.end_offsets(rig.cluster.partitions_of(changelogs))
    if sum(ends.values()) < size.golems:
        raise Failed(f"{name} did not write its state to a changelog")
    return cost


async def _measure(
    rig: Rig,
    workload: Workload | Events,
    publish: Callable[[list[bytes]], Awaitable[None]],
    drain: Callable[[], Awaitable[None]],
) -> Cost:
    await publish(workload.warmup)
    await drain()
    await asyncio.sleep(_SETTLE_S)
    workers = [psutil.Process(worker.pid) for worker in rig.fleet.workers]
    groups = [workers, *([psutil.Process(rig.stack.pid(name))] for name in ("kafka", "redis"))]
    # Paused, so that all meet a whole backlog and none shares a core with the publisher.
    for worker in workers:
        worker.suspend()
    await publish(workload.events)
    before, started_s = [cpu_s(group) for group in groups], time.monotonic()
    for worker in workers:
        worker.resume()
    await drain()
    count, took_s = len(workload.events), time.monotonic() - started_s
    own, kafka, redis = (
        (cpu_s(group) - spent) * 1e6 / count for group, spent in zip(groups, before, strict=True)
    )
    resident_mb = sum(worker.memory_info().rss for worker in workers) / 1e6
    return Cost(own, count / took_s, kafka, redis, resident_mb)


def cpu_s(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:4]) for process in processes)


async def check_outputs(rig: Rig, expected: Outputs, who: str) -> None:
    """Byte for byte, with repeats dropped."""
    cluster, found = rig.cluster, set()
    for name in COMPARED:
        for partition in cluster.partitions_of([cluster.topics.name(name)]):
            found |= {(name, r.key, r.value) async for r in cluster.read(partition)}
    if found != expected:
        raise Failed(
            f"{who} lacks {len(expected - found):,} of the rules' {len(expected):,} outputs and "
            f"has {len(found - expected):,} others; one that differs: {min(found ^ expected)}"
        )


def check_rows(rig: Rig, expected: set[tuple]) -> None:
    with rig.fleet.connect() as daimon:
        same_rows(daimon.sql(ROWS).fetchall(), expected, "the fleet's log")


def same_rows(found: list[tuple], expected: set[tuple], whose: str) -> None:
    if differing := set(found) ^ expected:
        raise Failed(f"{whose} differs from the rules' at {min(differing)}")


def check_log(rig: Rig, workload: Workload) -> None:
    """For a run with no peer to agree with: no event was refused or left out."""
    with rig.fleet.connect() as daimon:
        query = "SELECT count(*), (SELECT count(*) FROM dead_letters) FROM emotion_log"
        rows, refused = daimon.sql(query).fetchone()
    if refused or rows < len(workload.warmup) + len(workload.events):
        raise Failed(f"the log has only {rows:,} rows, and {refused:,} dead letters")


def stored(rig: Rig, workload: Workload) -> dict[str, float]:
    """Bytes per event: what is kept for good, and what Kafka keeps for its retention."""

    def in_kafka(topic: str) -> int:
        segments = rig.stack.folder.glob(f"kafka-data/{rig.prefix}.{topic}-*/*.log")
        return sum(segment.stat().st_size for segment in segments)

    root = warehouse_of(rig.fleet.data)
    parts = [part for manifest in Manifest.read_all(root).values() for part in manifest.parts]
    sizes = {"journal": in_kafka("journal"), "log": in_kafka("log")}
    sizes["expiring"] = in_kafka("*") - sum(sizes.values())
    sizes["warehouse"] = sum((root / part.file).stat().st_size for part in parts)
    count = len(workload.warmup) + len(workload.events)
    return {name: size / count for name, size in sizes.items()}
