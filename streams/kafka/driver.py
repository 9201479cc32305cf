"""Faust, kept for membership, assignment, lifecycle and agents, and given a batching consumer.

Stock Faust spends hundreds of microseconds on each record, and skips records when an agent
raises or a partition is paused. So no Tables, acks or transactions are used. The agent gets one
event for each poll, which `fetcher` reads from the offsets that the lanes ask for: whatever Faust
drops in a rebalance is simply fetched again.

This overrides private methods of Faust and aiokafka, which is why both are pinned exactly.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from itertools import count
from math import inf
from typing import Any, Protocol

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, ConsumerMessage

from daimon.schemas.config import Config
from daimon.streams.kafka.cluster import client_options

log = logging.getLogger(__name__)


class Handler(Protocol):
    async def poll(self, consumer: "BatchConsumer") -> object:
        """Fetch something for the agent."""

    async def process(self, polled: Any) -> None: ...


class _Aligned(RangePartitionAssignor):  # type: ignore[misc]
    """Gives partition n of every topic to the same member, whatever the topics' sizes."""

    name = "daimon-aligned"

    @classmethod
    def assign(cls, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        assignments = {}
        for turn, member in enumerate(sorted(members)):
            shares = [
                (topic, sorted(cluster.partitions_for_topic(topic) or ())[turn :: len(members)])
                for topic in sorted(members[member].subscription)
            ]
            assignments[member] = ConsumerProtocolMemberAssignment(cls.version, shares, b"")
        return assignments


class _Member(AIOKafkaConsumer):  # type: ignore[misc]
    """Holds the role's place in its group, and fetches nothing."""

    async def start(self) -> None:
        await super().start()
        self._fetcher._get_actions_per_node = lambda _: ([], {}, None, False, [])
        self._coordinator._push_error_to_user = self._rejoin

    async def _rejoin(self, error: Exception) -> None:
        """aiokafka would stop its heartbeats and wait for a fetch to collect the error."""
        log.warning("%s will rejoin its group: %r", self._group_id, error)
        self._coordinator.request_rejoin()
        await asyncio.sleep(1)


class _Thread(stock.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        config: Config = self.app.config  # type: ignore[attr-defined]
        session_ms = round(config.session_timeout * 1_000)
        return _Member(
            group_id=self.app.conf.id,
            partition_assignment_strategy=[_Aligned],
            enable_auto_commit=False,
            session_timeout_ms=session_ms,
            rebalance_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1_000, session_ms // 4),
            max_poll_interval_ms=inf,
            metadata_max_age_ms=30_000,
            **client_options(config),
        )

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's watchdog expects acks and commits; liveness here follows the lanes."""


class BatchConsumer(stock.Consumer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._polls = count(1)

    def _new_consumer_thread(self) -> stock.AIOKafkaConsumerThread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def seek_to_committed(self) -> Mapping[TP, int]:
        return {}

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, ConsumerMessage]]:  # noqa: ASYNC109
        app: _App = self.app  # type: ignore[assignment]
        if not self.flow_active:
            await self.wait(self.can_resume_flow, timeout=timeout)  # type: ignore[arg-type]
            return
        polled = await app.handler.poll(self)
        # The assignment can be ahead of Faust's routes, and it crashes on an event that has none.
        routed = self.assignment() & app.topics._tp_to_callback.keys()  # type: ignore[attr-defined]
        if polled is None or not self.flow_active or not routed:
            return
        tp, done = min(routed), asyncio.Event()
        # Faust copies a list of headers, but passes a dict on as it is.
        headers: Any = {"polled": polled, "done": done}
        yield tp, ConsumerMessage(
            tp.topic, tp.partition, next(self._polls), 0.0, 0, headers, None, None, None,
            0, 0, tp, generation_id=app.consumer_generation_id,
        )  # fmt: skip
        # One poll at a time bounds memory. The timeout is for an event that Faust dropped: slow
        # work also holds up the handler's next poll.
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await done.wait()

    def assigned(self) -> set[TopicPartition]:
        return {TopicPartition(*tp) for tp in self.assignment()}

    async def prove_membership(self, offsets: dict[TopicPartition, int]) -> None:
        """Commit offsets to Kafka, which refuses a member that has lost its place.

        Daimon never reads them back, but they show its lag in the usual Kafka tools.
        """
        commit = self._thread._ensure_consumer().commit(offsets)
        loop = self._thread.thread_loop
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(commit, loop))


class _Transport(stock.Transport):
    Consumer = BatchConsumer


class _Boot(BootStrategy):
    # Lanes await their own sends; Faust's producer only logs a failure.
    enable_kafka_producer = False
    enable_web = False
    enable_sensors = False


class _App(faust.App):
    BootStrategy = _Boot
    config: Config
    handler: Handler

    def _create_directories(self) -> None:
        """They are for Tables, and the working folder may be read-only."""

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)


def build_app(config: Config, role: str, topics: list[str], handler: Handler) -> faust.App:
    """One app, and so one consumer group, for each role: roles scale and fail apart."""
    assert config.kafka
    app = _App(
        f"{config.prefix}.{role}",
        broker=[f"kafka://{server}" for server in config.kafka.split(",")],
        store="memory://",
        value_serializer="raw",
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        stream_recovery_delay=0.0,
        stream_wait_empty=False,
        stream_buffer_maxsize=8,
    )
    app.config, app.handler = config, handler

    async def agent(stream: faust.StreamT[Any]) -> None:
        async for event in stream.events():
            headers: Any = event.headers
            try:
                await handler.process(headers["polled"])
            finally:
                headers["done"].set()

    app.agent(app.topic(*topics, acks=False), name=role)(agent)
    return app
