"""Whole checkpoints kept in Kafka, from which a task starts when Redis has none."""

import asyncio
from collections.abc import Iterable
from uuid import uuid4

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from daimon.schemas.checkpoint import Checkpoint, StreamPosition
from daimon.streams.journal import wire
from daimon.streams.kafka.chunking import NO_HEADERS
from daimon.streams.kafka.cluster import Cluster

_CHUNK_BYTES = 900_000
_reader = wire.BodyDecoder(Checkpoint)


async def encode(position: StreamPosition, rows: Iterable[tuple[str, bytes]]) -> list[bytes]:
    """Compress the rows as they come, so that those of the dead are never in memory together."""
    chunks = []
    tables, size = {}, 0
    for key, value in rows:
        tables[key] = value
        size += len(key) + len(value)
        if size >= _CHUNK_BYTES:
            chunks.append(wire.serialize(Checkpoint(position, tables)))
            tables, size = {}, 0
            await asyncio.sleep(0)  # The worker's other partitions go on meanwhile.
    return [*chunks, wire.serialize(Checkpoint(position, tables))]


async def save_checkpoint(cluster: Cluster, partition: TopicPartition, saved: Checkpoint) -> None:
    await save(cluster, partition, await encode(saved.position, saved.tables.items()))


async def save(cluster: Cluster, partition: TopicPartition, chunks: list[bytes]) -> None:
    """Older snapshots are deleted only once this one is whole."""
    name = uuid4().bytes
    messages = (
        (name, wire.renumbered(chunk, first=index, count=len(chunks)), NO_HEADERS)
        for index, chunk in enumerate(chunks)
    )
    offsets = await cluster.send(partition, messages)
    if offsets[0] > 0:
        await cluster.admin.delete_records({partition: RecordsToDelete(offsets[0])})


def total_offset(checkpoint: Checkpoint) -> int:
    return sum(checkpoint.position.offsets.values())


async def load(cluster: Cluster, partition: TopicPartition) -> Checkpoint | None:
    """The whole snapshot of the latest rules that reaches furthest."""
    pieces: dict[bytes, dict[int, Checkpoint]] = {}
    whole = []
    async for record in cluster.read(partition):
        envelope = wire.envelope(record.value, f"a snapshot in {partition.topic}")
        chunks = pieces.setdefault(record.key, {})
        chunks[envelope.first] = _reader.read(envelope)
        if len(chunks) == envelope.count:
            tables = dict(row for chunk in chunks.values() for row in chunk.tables.items())
            whole.append(Checkpoint(chunks[0].position, tables))
    return max(
        whole, key=lambda found: (found.position.rules_version, total_offset(found)), default=None
    )
