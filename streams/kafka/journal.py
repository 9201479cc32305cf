"""Writing and reading the journal's topic."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing

from aiokafka import TopicPartition

from daimon.processors.intake.admit import Homed, route
from daimon.schemas.errors import StageFailed
from daimon.schemas.records import JournalItem
from daimon.streams.journal import wire
from daimon.streams.kafka.cluster import Cluster


async def write_journal(cluster: Cluster, items: Iterable[Homed]) -> None:
    """One record to each partition, since a record is the unit in which repeats are dropped."""
    topic = cluster.topics.name("journal")
    routed = route(items, cluster.partitions)
    await cluster.send_all({(topic, p): [(None, wire.seal(own), [])] for p, own in routed.items()})


async def read_journal(cluster: Cluster, partition: int) -> AsyncGenerator[list[JournalItem], None]:
    topic = cluster.topics.name("journal")
    where = TopicPartition(topic, partition)
    if start := (await cluster.starts([where]))[where]:
        raise StageFailed(
            f"partition {partition} of {topic} starts at offset {start}: "
            "part of the journal has been deleted"
        )
    async with aclosing(cluster.read(where)) as records:
        async for record in records:
            yield wire.journal_items(record.value, f"offset {record.offset} of {topic}")
