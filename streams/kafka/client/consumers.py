"""Consumers of the output topics, with or without a consumer group."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress

from aiokafka import ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.errors import CommitFailedError, KafkaError

from daimon.streams.kafka.cluster import Cluster

log = logging.getLogger(__name__)


_JOIN_POLL_MS = 20
_COMMIT_EVERY_S = 0.25


class StandaloneConsumer:
    """Reads every partition of the given topics, and commits no offsets."""

    _poll_records = 5_000

    def __init__(self, cluster: Cluster, topics: Iterable[str]) -> None:
        self._cluster = cluster
        self._partitions = cluster.partitions_of(cluster.topics.name(short) for short in topics)
        self._exit_stack = AsyncExitStack()
        self.stopped = False

    async def start(self, *, from_start: bool) -> None:
        """Seek to the start or the end. Every record published after this returns is delivered."""
        offsets = await self._find_start_offsets(from_start)
        self._consumer = await self._exit_stack.enter_async_context(self._cluster.consumer())
        self._consumer.assign(self._partitions)
        for partition, offset in offsets.items():
            self._consumer.seek(partition, offset)

    async def _find_start_offsets(self, from_start: bool) -> dict[TopicPartition, int]:
        find = self._cluster.start_offsets if from_start else self._cluster.end_offsets
        return await find(self._partitions)

    async def poll(self, wait_s: float) -> list[ConsumerRecord]:
        timeout_ms = round(wait_s * 1_000)
        found = await self._consumer.getmany(timeout_ms=timeout_ms, max_records=self._poll_records)
        return [record for records in found.values() for record in records]

    async def stop(self) -> None:
        self.stopped = True
        await self._exit_stack.aclose()


class GroupConsumer(StandaloneConsumer, ConsumerRebalanceListener):  # type: ignore[misc]
    """Reads as a member of a consumer group, at least once.

    Only the offsets in `done` are committed: every 250 ms, before a rebalance, and at `stop`.
    """

    #: Kafka drops a member that has not polled for five minutes, so each poll is kept small.
    _poll_records = 100

    def __init__(self, cluster: Cluster, topics: Iterable[str], group: str) -> None:
        super().__init__(cluster, topics)
        self._group = cluster.topics.subscribers(group)
        #: The caller stores here the offset after the last record it has handled in each partition.
        #: A rebalance replaces the dict, so late writes for revoked partitions are never committed.
        self.done: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        #: Newly assigned partitions, which stay paused until each has a committed offset.
        self._uninitialized: list[TopicPartition] | None = None

    async def start(self, *, from_start: bool) -> None:
        """Join the group, and return once every assigned partition has a committed offset."""
        self._start_offsets = await self._find_start_offsets(from_start)
        session_ms = round(self._cluster.config.session_timeout * 1_000)
        consumer = self._cluster.consumer(
            group_id=self._group,
            enable_auto_commit=False,
            # Partition n of every topic goes to one member, which sees all of a golem's events.
            partition_assignment_strategy=[RangePartitionAssignor],
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1_000, session_ms // 4),
        )
        self._consumer = await self._exit_stack.enter_async_context(consumer)
        self._consumer.subscribe(sorted({p.topic for p in self._partitions}), listener=self)
        while not await self._initialize_offsets():
            # No record can arrive yet, but polling raises join errors such as a missing ACL.
            await self._consumer.getmany(timeout_ms=_JOIN_POLL_MS)
        self._exit_stack.push_async_callback(self._commit_last)
        self._exit_stack.callback(asyncio.create_task(self._keep_committing()).cancel)

    async def poll(self, wait_s: float) -> list[ConsumerRecord]:
        await self._initialize_offsets()
        return await super().poll(wait_s)

    async def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        done = self.done
        self.done = {}
        self._uninitialized = None
        with suppress(KafkaError):  # The next owner then repeats a few records.
            await self._commit(done)

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        # aiokafka only logs what is raised here, so the rest is left to `poll`.
        self._committed = {}
        self._uninitialized = list(assigned)
        self._consumer.pause(*self._uninitialized)

    async def _initialize_offsets(self) -> bool:
        """Commit a start offset for new partitions that lack one, and resume those partitions.

        Without that commit, a new group that died before its first event would restart from a later
        end offset. Returns False if there is no new assignment, or if a rebalance interrupted.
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
        # Copy the dict, since the subscriber's thread writes to it.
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
            log.warning("%s will receive its last events again: %r", self._group, error)
