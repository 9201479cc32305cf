"""Reading output topics from outside any consumer group."""

from collections.abc import Iterable
from contextlib import AsyncExitStack

from aiokafka import ConsumerRecord, TopicPartition

from daimon.streams.kafka.cluster import Cluster


class StandaloneConsumer:
    def __init__(self, cluster: Cluster, topics: Iterable[str]) -> None:
        self._cluster = cluster
        self._partitions = cluster.partitions_of(cluster.topics.name(short) for short in topics)
        self._exit_stack = AsyncExitStack()
        self.stopped = False

    async def start(self, *, from_start: bool) -> None:
        """Once this returns, nothing that is published will be missed."""
        offsets = await self._find_start_offsets(from_start)
        self._consumer = await self._exit_stack.enter_async_context(self._cluster.consumer())
        self._consumer.assign(self._partitions)
        for partition, offset in offsets.items():
            self._consumer.seek(partition, offset)

    async def _find_start_offsets(self, from_start: bool) -> dict[TopicPartition, int]:
        find = self._cluster.start_offsets if from_start else self._cluster.end_offsets
        return await find(self._partitions)

    async def poll(self, wait_s: float, max_records: int = 5_000) -> list[ConsumerRecord]:
        found = await self._consumer.getmany(
            timeout_ms=round(wait_s * 1_000), max_records=max_records
        )
        return [record for records in found.values() for record in records]

    async def stop(self) -> None:
        self.stopped = True
        await self._exit_stack.aclose()
