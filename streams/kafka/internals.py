"""Every use of a private name of Faust or aiokafka, which is why both are pinned exactly.

Stock Faust spends hundreds of microseconds on each record, skips records when an agent raises or a
partition is paused, and empties its channels at a rebalance. So the app here keeps Faust's group
membership, assignment, lifecycle and agents, while its consumer fetches nothing.

tests/kafka/test_internals.py fails if upstream renames anything that is used or replaced here.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from functools import cached_property
from math import inf
from typing import Any

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, ConsumerMessage
from mode.utils.queues import FlowControlEvent, ThrowableQueue

from daimon.schemas.config import Config
from daimon.streams.kafka.cluster import client_options

# Faust's services log every step under this module's own name, so that logger is silenced.
log = logging.getLogger("daimon.streams.kafka.group")


class _AlignedAssignor(RangePartitionAssignor):  # type: ignore[misc]
    """Gives partition n of every topic to the same member, whatever the topics' sizes."""

    name = "daimon-aligned"

    @classmethod
    def assign(cls, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        assignments = {}
        for index, member in enumerate(sorted(members)):
            shares = [
                (topic, sorted(cluster.partitions_for_topic(topic) or ())[index :: len(members)])
                for topic in sorted(members[member].subscription)
            ]
            assignments[member] = ConsumerProtocolMemberAssignment(cls.version, shares, b"")
        return assignments


class _GroupMember(AIOKafkaConsumer):  # type: ignore[misc]
    """Keeps the role's membership of its consumer group, and fetches nothing."""

    async def start(self) -> None:
        await super().start()
        self._fetcher._get_actions_per_node = lambda _: ([], {}, None, False, [])
        self._coordinator._push_error_to_user = self._rejoin
        self.committing = asyncio.Lock()

    async def commit(self, offsets: dict[TopicPartition, int]) -> None:
        """Wait for any join to finish, and then commit.

        A commit during a join has the old generation. When Kafka refuses it, aiokafka drops the new
        membership too, so retries could prevent every join.
        """
        group = self._coordinator
        async with self.committing:
            while group._rejoin_needed_fut.done() or not group._heartbeat_task:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            await super().commit(offsets)

    async def _rejoin(self, error: Exception) -> None:
        """Rejoin on an error. aiokafka would stop heartbeats until a fetch collected the error."""
        log.warning("%s will rejoin its group: %r", self._group_id, error)
        self._coordinator.request_rejoin()
        await asyncio.sleep(1)


class _ConsumerThread(stock.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        config: Config = self.app.config  # type: ignore[attr-defined]
        session_ms = round(config.session_timeout * 1_000)
        return _GroupMember(
            group_id=self.app.conf.id,
            partition_assignment_strategy=[_AlignedAssignor],
            enable_auto_commit=False,
            session_timeout_ms=session_ms,
            rebalance_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1_000, session_ms // 4),
            max_poll_interval_ms=inf,
            metadata_max_age_ms=30_000,
            **client_options(config),
        )

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's watchdog expects acks and commits; liveness here follows the tasks."""


class _IdleConsumer(stock.Consumer):
    def _new_consumer_thread(self) -> stock.AIOKafkaConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def seek_to_committed(self) -> Mapping[TP, int]:
        return {}

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, ConsumerMessage]]:  # noqa: ASYNC109
        await self.wait_until_stopped()
        return
        yield


class _Transport(stock.Transport):
    Consumer = _IdleConsumer


class _Boot(BootStrategy):
    # Tasks await their own sends; Faust's producer only logs a failure.
    enable_kafka_producer = False
    enable_web = False
    enable_sensors = False


class App(faust.App):
    """A member of the consumer group of `role`, which shares out the partitions of `topics`."""

    BootStrategy = _Boot

    def __init__(self, config: Config, role: str, topics: list[str]) -> None:
        assert config.kafka
        super().__init__(
            f"{config.prefix}.{role}",
            broker=[f"kafka://{server}" for server in config.kafka.split(",")],
            store="memory://",
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            stream_recovery_delay=0.0,
            stream_wait_empty=False,
        )
        self.config = config
        self.topics.add(self.topic(*topics, acks=False))

    def assigned(self) -> set[TopicPartition]:
        return {TopicPartition(*tp) for tp in self.consumer.assignment()}

    async def commit_group_offsets(self, offsets: dict[TopicPartition, int]) -> None:
        """Commit offsets to Kafka, which raises if this worker is no longer in the group.

        Daimon never reads these offsets back, but they show its lag in the usual Kafka tools.
        """
        thread = self.consumer._thread  # type: ignore[attr-defined]
        commit = thread._ensure_consumer().commit(offsets)
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(commit, thread.thread_loop))

    def _create_directories(self) -> None:
        """Create none: only Faust's Tables need them, and the working folder may be read-only."""

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)


class LosslessChannel(faust.Channel[Any]):
    """An in-memory channel between agents that a rebalance neither empties nor pauses."""

    @cached_property
    def queue(self) -> ThrowableQueue[Any]:
        return ThrowableQueue(flow_control=FlowControlEvent(initially_suspended=False))
