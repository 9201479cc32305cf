"""Whole checkpoints kept in Kafka, from which a task starts when Redis has none.

A snapshot is several records with one key, and counts only if all of its parts are present.
"""

import asyncio
from collections.abc import Iterable
from uuid import uuid4

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from daimon.schemas.checkpoint import Checkpoint, StreamPosition
from daimon.streams.journal import wire
from daimon.streams.kafka.chunking import NO_HEADERS
from daimon.streams.kafka.cluster import Cluster

_PART_BYTES = 900_000
_reader = wire.BodyDecoder(Checkpoint)


async def encode(position: StreamPosition, rows: Iterable[tuple[str, bytes]]) -> list[bytes]:
    """Serialize `rows` in parts, so that evicted rows are never all in memory uncompressed."""
    parts = []
    tables, size = {}, 0
    for key, value in rows:
        tables[key] = value
        size += len(key) + len(value)
        if size >= _PART_BYTES:
            parts.append(wire.serialize(Checkpoint(position, tables)))
            tables, size = {}, 0
            await asyncio.sleep(0)  # The worker's other partitions go on meanwhile.
    return [*parts, wire.serialize(Checkpoint(position, tables))]


async def save_checkpoint(cluster: Cluster, partition: TopicPartition, saved: Checkpoint) -> None:
    await save(cluster, partition, await encode(saved.position, saved.tables.items()))


async def save(cluster: Cluster, partition: TopicPartition, parts: list[bytes]) -> None:
    """Write a snapshot's parts, and only then delete the older snapshots."""
    key = uuid4().bytes
    values = (wire.renumbered(part, index, len(parts)) for index, part in enumerate(parts))
    offsets = await cluster.send(partition, ((key, value, NO_HEADERS) for value in values))
    if offsets[0] > 0:
        await cluster.admin.delete_records({partition: RecordsToDelete(offsets[0])})


def total_offset(checkpoint: Checkpoint) -> int:
    return sum(checkpoint.position.offsets.values())


async def load(cluster: Cluster, partition: TopicPartition) -> Checkpoint | None:
    """Return the complete snapshot with the latest rules and then the highest offsets, if any."""
    parts_by_key: dict[bytes, dict[int, Checkpoint]] = {}
    complete = []
    async for record in cluster.read(partition):
        envelope = wire.envelope(record.value, f"a snapshot in {partition.topic}")
        parts = parts_by_key.setdefault(record.key, {})
        parts[envelope.first] = _reader.read(envelope)
        if len(parts) == envelope.count:
            tables = dict(row for part in parts.values() for row in part.tables.items())
            complete.append(Checkpoint(parts[0].position, tables))
    return max(complete, key=lambda c: (c.position.rules_version, total_offset(c)), default=None)
