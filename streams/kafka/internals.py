"""Every use of a private name of Faust or aiokafka, which is why both are pinned exactly.

Stock Faust spends hundreds of microseconds on each record, and skips records when an agent
raises or a partition is paused. So the app here keeps only Faust's membership, assignment,
lifecycle and agents. Its consumer fetches nothing: it asks `App.poll` for a whole batch, and
delivers that to the agent as one event.

tests/kafka/test_internals.py fails if upstream renames anything that is used or replaced here.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from itertools import count
from math import inf
from typing import Any, NamedTuple

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, ConsumerMessage

from daimon.schemas.config import Config
from daimon.streams.kafka.cluster import client_options

# Not this module's own name: Faust's services log their every step under that, so it is silenced.
log = logging.getLogger("daimon.streams.kafka.group")


class FetchState(NamedTuple):
    #: The offset that the consumer would fetch next, if it knows yet.
    position: int | None
    #: The end of the partition, short of any open transaction, as of the last fetch.
    end: int


def fetch_state(consumer: AIOKafkaConsumer, partition: TopicPartition) -> FetchState:
    """At once. The public methods for these wait for the broker, or raise before a first fetch."""
    state = consumer._subscription.subscription.assignment.state_value(partition)
    return FetchState(state.position if state.has_valid_position else None, state.lso or 0)


class _AlignedAssignor(RangePartitionAssignor):  # type: ignore[misc]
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


class _GroupMember(AIOKafkaConsumer):  # type: ignore[misc]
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


class BatchConsumer(stock.Consumer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._polls = count(1)

    def _new_consumer_thread(self) -> stock.AIOKafkaConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def seek_to_committed(self) -> Mapping[TP, int]:
        return {}

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, ConsumerMessage]]:  # noqa: ASYNC109
        app: App = self.app  # type: ignore[assignment]
        if not self.flow_active:
            await self.wait(self.can_resume_flow, timeout=timeout)  # type: ignore[arg-type]
            return
        work = await app.poll(self)
        # The assignment can be ahead of Faust's routes, and it crashes on an event that has none.
        routed = self.assignment() & app.topics._tp_to_callback.keys()  # type: ignore[attr-defined]
        if work is None or not self.flow_active or not routed:
            return
        poll = Poll(work)
        # Faust copies a list of headers, but passes a dict on as it is.
        headers: Any = {"poll": poll}
        tp = min(routed)
        message = ConsumerMessage(
            topic=tp.topic,
            partition=tp.partition,
            offset=next(self._polls),
            timestamp=0.0,
            timestamp_type=0,
            headers=headers,
            key=None,
            value=None,
            checksum=None,
            serialized_key_size=0,
            serialized_value_size=0,
            tp=tp,
            generation_id=app.consumer_generation_id,
        )
        yield tp, message
        # One poll at a time bounds memory. The timeout is for an event that Faust dropped in a
        # rebalance, whose records are then simply fetched again.
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await poll.done.wait()

    def assigned(self) -> set[TopicPartition]:
        return {TopicPartition(*tp) for tp in self.assignment()}

    async def prove_membership(self, offsets: dict[TopicPartition, int]) -> None:
        """Commit offsets to Kafka, which refuses a member that has lost its place.

        Daimon never reads them back, but they show its lag in the usual Kafka tools.
        """
        commit = self._thread._ensure_consumer().commit(offsets)
        loop = self._thread.thread_loop
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(commit, loop))


Work = Callable[[], Awaitable[None]]


class Poll:
    """What one fetch brought for all of a role's partitions: the event that an agent gets."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self.done = asyncio.Event()

    async def process(self) -> None:
        """Have each partition's task take its step."""
        try:
            await self._work()
        finally:
            self.done.set()


async def polls(stream: faust.StreamT[Any]) -> AsyncIterator[Poll]:
    async for event in stream.events():
        headers: Any = event.headers
        yield headers["poll"]


class _Transport(stock.Transport):
    Consumer = BatchConsumer


class _Boot(BootStrategy):
    # Tasks await their own sends; Faust's producer only logs a failure.
    enable_kafka_producer = False
    enable_web = False
    enable_sensors = False


class App(faust.App):
    BootStrategy = _Boot
    config: Config
    #: Fetches for the role, and gives the work of processing that; None if there is none.
    poll: Callable[[BatchConsumer], Awaitable[Work | None]]

    def _create_directories(self) -> None:
        """They are for Tables, and the working folder may be read-only."""

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)
