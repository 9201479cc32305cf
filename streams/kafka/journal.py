"""Writing and reading the journal's topic."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing

from aiokafka import TopicPartition

from daimon.processors.intake.admit import Homed, route
from daimon.schemas.errors import StageFailed
from daimon.schemas.records import JournalItem
from daimon.streams.journal import wire
from daimon.streams.kafka.cluster import Cluster


def journal_records(
    cluster: Cluster, items: Iterable[Homed]
) -> dict[int, tuple[bytes, list[JournalItem]]]:
    """One for each partition, with its items. A record is the unit in which repeats are dropped."""
    return {p: (wire.seal(own), own) for p, own in route(items, cluster.partitions).items()}


async def write_journal(cluster: Cluster, items: Iterable[Homed]) -> None:
    topic = cluster.topics.name("journal")
    records = journal_records(cluster, items).items()
    await cluster.send_all({(topic, p): [(None, value, [])] for p, (value, _) in records})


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
