"""How far each stage has got, and waiting for it to get further."""

import asyncio
import socket
from collections.abc import Callable
from pathlib import Path

import msgspec
from aiokafka import TopicPartition
from redis.asyncio import Redis

from daimon.schemas.checkpoint import Lag, StreamPosition
from daimon.state.redis.keys import Keys
from daimon.state.warehouse.manifest import Manifest
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.topology import MATERIALIZER, TO_THE_LOG


async def _position(redis: Redis, key: str) -> StreamPosition | None:
    position, host, folder = await redis.hmget(key, "position", "host", "folder")
    if isinstance(folder, bytes) and host == socket.gethostname().encode():
        # The manifest itself where it can be seen: the copy would outlive a deleted warehouse.
        manifest = Manifest.read(Path(folder.decode()))
        return manifest.position if manifest else None
    return msgspec.json.decode(position, type=StreamPosition) if position else None


async def lag(
    cluster: Cluster, redis: Redis, role: str, ends: dict[TopicPartition, int] | None = None
) -> Lag:
    ends = ends or await cluster.written_ends(cluster.partitions_of(cluster.topics.inputs(role)))
    keys = Keys(cluster.config.prefix)
    numbers = {partition.partition for partition in ends}
    positions = {number: await _position(redis, keys.task(role, number)) for number in numbers}
    behind = 0
    for partition, end in ends.items():
        position = positions[partition.partition]
        # A client may be newer than the workers, and release 0.1's materializer read only the log.
        is_old = role == MATERIALIZER.name and position and position.rules_version == 1
        if is_old and partition.topic != cluster.topics.name("log"):
            continue
        behind += max(0, end - (position.offsets.get(partition.topic, 0) if position else 0))
    return Lag(role, behind, len(numbers), sum(not found for found in positions.values()))


async def wait(cluster: Cluster, redis: Redis, report: Callable[[Lag], None]) -> None:
    """Return once all that is in the input topics now is in the log.

    A stage commits only after its output is acknowledged. So once it has passed the end of its
    input, the end of its output is the mark for the next, even while more keeps arriving.
    """
    for role in (role.name for role in TO_THE_LOG):
        ends = await cluster.written_ends(cluster.partitions_of(cluster.topics.inputs(role)))
        pause_s = 0.002
        while (found := await lag(cluster, redis, role, ends)).lag:
            report(found)
            await asyncio.sleep(pause_s)
            pause_s = min(0.1, pause_s * 1.5)
