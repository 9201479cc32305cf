"""Reading output topics as a member of a consumer group, at least once.

Only offsets that the caller has said it is done with are committed: a few times a second, before
a rebalance, and at the end.
"""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress

from aiokafka import ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.errors import CommitFailedError, KafkaError

from daimon.streams.kafka.client.consumer import StandaloneConsumer
from daimon.streams.kafka.cluster import Cluster

log = logging.getLogger(__name__)

#: Kafka drops a member that has not polled for five minutes, so it takes few at a time.
_POLL_RECORDS = 100
_JOIN_POLL_MS = 20
_COMMIT_EVERY_S = 0.25


class GroupConsumer(StandaloneConsumer, ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, cluster: Cluster, topics: Iterable[str], group: str) -> None:
        super().__init__(cluster, topics)
        self._group = cluster.topics.subscribers(group)
        #: By partition that is this member's now: the offset after the last record that it is done
        #: with. Each assignment has a new dict, so what was read under an earlier one stands out.
        self.done: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        #: Partitions that were assigned, and are paused until the group has a place in each.
        self._uninitialized: list[TopicPartition] | None = None

    async def start(self, *, from_start: bool) -> None:
        """Once this returns, the group has a place in each of this member's partitions."""
        self._start_offsets = await self._find_start_offsets(from_start)
        session_ms = round(self._cluster.config.session_timeout * 1_000)
        consumer = self._cluster.consumer(
            group_id=self._group,
            enable_auto_commit=False,
            # Partition n of every topic goes to one member, so it hears all of a golem's events.
            partition_assignment_strategy=[RangePartitionAssignor],
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1_000, session_ms // 4),
        )
        self._consumer = await self._exit_stack.enter_async_context(consumer)
        self._consumer.subscribe(sorted({p.topic for p in self._partitions}), listener=self)
        while not await self._initialize_offsets():
            # Nothing can come yet. It raises what joining met, such as a missing ACL.
            await self._consumer.getmany(timeout_ms=_JOIN_POLL_MS)
        self._exit_stack.push_async_callback(self._commit_last)
        self._exit_stack.callback(asyncio.create_task(self._keep_committing()).cancel)

    async def poll(self, wait_s: float, max_records: int = _POLL_RECORDS) -> list[ConsumerRecord]:
        await self._initialize_offsets()
        return await super().poll(wait_s, max_records)

    async def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        done = self.done
        self.done = {}
        self._uninitialized = None
        with suppress(KafkaError):  # Then their next owner repeats a few records.
            await self._commit(done)

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        # aiokafka only logs what is raised here, so the rest is left to `poll`.
        self._committed = {}
        self._uninitialized = list(assigned)
        self._consumer.pause(*self._uninitialized)

    async def _initialize_offsets(self) -> bool:
        """Give the group a place in newly assigned partitions that have none, and read them.

        It is committed at once, or a new group that died before its first event would begin
        again later. False if a rebalance came in between.
        """
        consumer = self._consumer
        partitions = self._uninitialized
        if partitions is None:
            return False
        new = [p for p in partitions if await consumer.committed(p) is None]
        start_offsets = {partition: self._start_offsets.get(partition, 0) for partition in new}
        with suppress(CommitFailedError):
            if start_offsets and partitions is self._uninitialized:
                await consumer.commit(start_offsets)
            if partitions is self._uninitialized:
                for partition, offset in start_offsets.items():
                    consumer.seek(partition, offset)
                consumer.resume(*partitions)
                self._uninitialized = None
                return True
        return False

    async def _commit(self, done: dict[TopicPartition, int]) -> None:
        # A copy, since the subscriber's thread adds to it.
        if (offsets := dict(done)) and offsets != self._committed:
            await self._consumer.commit(offsets)
            self._committed = offsets

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_EVERY_S)
            with suppress(KafkaError):  # The next round tries again.
                await self._commit(self.done)

    async def _commit_last(self) -> None:
        try:
            await asyncio.wait_for(self._commit(self.done), self._cluster.config.request_timeout)
        except (KafkaError, TimeoutError) as error:
            log.warning("%s will hear its last events again: %r", self._group, error)
