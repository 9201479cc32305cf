"""Writing and reading the journal's topic."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing

from aiokafka import TopicPartition

from daimon.processors.intake.admit import KeyedItem, route, separate_texts
from daimon.schemas.errors import StageFailed
from daimon.streams.journal import wire
from daimon.streams.journal.store import JournalRecord
from daimon.streams.kafka.chunking import NO_HEADERS
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.kafka.producer import Producer
from daimon.streams.kafka.texts import as_message, texts_partition


async def write_journal(
    cluster: Cluster, producer: Producer, items: Iterable[KeyedItem]
) -> dict[int, tuple[list[int], bytes]]:
    """Append one record to each partition that has items: the unit in which repeats are dropped.

    Texts go first. Gives, by partition, the offsets of the record's pieces and its value.
    """
    topic = cluster.topics.name("journal")
    parts = {p: separate_texts(own) for p, own in route(items, cluster.partitions).items()}
    if texts := {texts_partition(cluster, p): own for p, (_, own) in parts.items() if own}:
        await producer.send({tp: list(map(as_message, own)) for tp, own in texts.items()})
    values = {p: wire.serialize(own) for p, (own, _) in parts.items() if own}
    routed = {TopicPartition(topic, p): [(None, value, NO_HEADERS)] for p, value in values.items()}
    offsets = await producer.send(routed)
    return {tp.partition: (own, values[tp.partition]) for tp, own in offsets.items()}


async def read_journal(cluster: Cluster, partition: int) -> AsyncGenerator[JournalRecord, None]:
    topic = cluster.topics.name("journal")
    tp = TopicPartition(topic, partition)
    if start := (await cluster.start_offsets([tp]))[tp]:
        raise StageFailed(
            f"partition {partition} of {topic} starts at offset {start}: "
            "part of the journal has been deleted"
        )
    async with aclosing(cluster.read(tp)) as records:
        async for record in records:
            yield (
                record.offset,
                wire.journal_items(record.value, f"offset {record.offset} of {topic}"),
            )
