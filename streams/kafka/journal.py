"""Appends to and reads the journal topic."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing

from daimon.processors.intake.admit import KeyedItem, route, separate_texts
from daimon.schemas.errors import StageFailed
from daimon.streams.journal import wire
from daimon.streams.journal.store import JournalRecord
from daimon.streams.kafka.chunking import NO_HEADERS
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.kafka.producer import Producer
from daimon.streams.kafka.texts import as_message


async def write_journal(
    cluster: Cluster, producer: Producer, items: Iterable[KeyedItem]
) -> dict[int, tuple[list[int], bytes]]:
    """Append one record to each journal partition that has items, and wait for Kafka.

    Erasable texts are written first, so that no entry refers to a missing text. Returns, by
    partition, the offsets of the record's chunks and the record's value.
    """
    texts, values = {}, {}
    for partition, routed in route(items, cluster.partitions).items():
        entries, erasable = separate_texts(routed)
        if erasable:
            texts[cluster.tp("texts", partition)] = map(as_message, erasable)
        if entries:
            values[cluster.tp("journal", partition)] = wire.serialize(entries)
    await producer.send(texts)
    offsets = await producer.send({tp: [(None, value, NO_HEADERS)] for tp, value in values.items()})
    return {tp.partition: (offsets[tp], value) for tp, value in values.items()}


async def read_journal(cluster: Cluster, partition: int) -> AsyncGenerator[JournalRecord, None]:
    tp = cluster.tp("journal", partition)
    if start := (await cluster.start_offsets([tp]))[tp]:
        raise StageFailed(
            f"partition {partition} of {tp.topic} starts at offset {start}: "
            "part of the journal has been deleted"
        )
    async with aclosing(cluster.read(tp)) as records:
        async for record in records:
            where = f"offset {record.offset} of {tp.topic}"
            yield record.offset, wire.journal_items(record.value, where)
