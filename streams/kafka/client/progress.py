"""Measures each task's lag from its committed position, and waits for it to reach zero."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import msgspec
from aiokafka import TopicPartition
from redis.asyncio import Redis
from redis.exceptions import NoPermissionError

from daimon.schemas.checkpoint import FlushRequest, Lag, StreamPosition
from daimon.schemas.versions import RULES_VERSION
from daimon.state.redis.checkpoints import WITHHELD, read_position
from daimon.state.redis.keys import Keys
from daimon.state.warehouse.manifest import Manifest
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.topology import AFFECT, WRITE_PATH


async def position_of(redis: Redis, key: str) -> StreamPosition | None:
    host, folder = await redis.hmget(key, "host", "folder")
    if isinstance(folder, bytes) and host == socket.gethostname().encode():
        # Prefer the manifest on this host, since the copy in Redis outlives a deleted warehouse.
        manifest = Manifest.read(Path(folder.decode()))
        return manifest.position if manifest else None
    return await read_position(redis, key)


async def lag(
    cluster: Cluster, redis: Redis, task: str, ends: dict[TopicPartition, int] | None = None
) -> Lag:
    ends = ends or await cluster.high_watermarks(cluster.partitions_of(cluster.topics.inputs(task)))
    keys = Keys(cluster.config.prefix)
    numbers = {partition.partition for partition in ends}
    positions = {number: await position_of(redis, keys.task(task, number)) for number in numbers}
    behind = 0
    if task == AFFECT.name:
        behind = sum([await redis.hexists(keys.task(task, n), WITHHELD) for n in numbers])
        # A checkpoint of earlier rules counts for nothing, since the journal is folded again.
        positions = {
            number: found if found and found.rules_version >= RULES_VERSION else None
            for number, found in positions.items()
        }
    for partition, end in ends.items():
        position = positions[partition.partition]
        behind += max(0, end - (position.offsets.get(partition.topic, 0) if position else 0))
    return Lag(task, behind, len(numbers), sum(not found for found in positions.values()))


async def follow(cluster: Cluster, redis: Redis) -> AsyncIterator[Lag]:
    """Yield the lag until everything that is in the input topics now has reached the warehouse.

    A task commits only after Kafka has acknowledged its output. So once a task has passed its
    target, the end of its output is the next task's target, even while more input keeps arriving.
    """
    for task in (kind.name for kind in WRITE_PATH):
        ends = await cluster.high_watermarks(cluster.partitions_of(cluster.topics.inputs(task)))
        targets: dict[int, dict[str, int]] = {}
        for (topic, number), end in ends.items():
            targets.setdefault(number, {})[topic] = end
        requests = msgspec.json.encode([FlushRequest(task, *target) for target in targets.items()])
        pause_s = 0.002
        while (found := await lag(cluster, redis, task, ends)).lag:
            yield found
            # Repeat the request, since a task that was still loading has missed it.
            with suppress(NoPermissionError):  # The tasks' timers then commit.
                await redis.publish(Keys(cluster.config.prefix).flushes, requests)
            await asyncio.sleep(pause_s)
            pause_s = min(0.1, pause_s * 1.3)
