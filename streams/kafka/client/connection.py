"""A client's connections to Kafka and Redis, made when first needed and again after a failure.

`RemoteBackend` calls these coroutines on its event-loop thread. Most have the name and the contract
of a method of `Backend`.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from itertools import product
from typing import TypeVar

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from redis import RedisError, ResponseError

from daimon.processors.intake.admit import KeyedItem
from daimon.schemas.checkpoint import Checkpoint, Lag, Sizes, StreamPosition
from daimon.schemas.config import Config
from daimon.schemas.errors import InvalidInput, Unanswered, Unavailable
from daimon.state.redis import checkpoints
from daimon.state.redis.connections import connect_redis
from daimon.state.redis.keys import Keys
from daimon.state.warehouse.writer import Warehouse, warehouse_of
from daimon.streams.journal.quarantine import is_quarantine
from daimon.streams.journal.store import JournalRecord
from daimon.streams.kafka.access_errors import explain
from daimon.streams.kafka.client import progress
from daimon.streams.kafka.client.bookmarks import BookmarkTopic
from daimon.streams.kafka.client.consumers import GroupConsumer, StandaloneConsumer
from daimon.streams.kafka.client.publisher import Publisher
from daimon.streams.kafka.client.replies import ReplyDispatcher
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.kafka.journal import read_journal, write_journal
from daimon.streams.kafka.log import LogPartition
from daimon.streams.kafka.texts import TopicTexts
from daimon.streams.kafka.topics import MEMORY_BASE
from daimon.streams.kafka.worker import snapshots
from daimon.streams.topology import AFFECT, INTAKE, RETRIEVAL, TASK_OF_STAGE, TASKS, WRITE_PATH

T = TypeVar("T")
C = TypeVar("C", bound=StandaloneConsumer)

_RECORDS_PER_TIMEOUT = 5_000


class FleetConnection:
    def __init__(self, config: Config) -> None:
        assert config.redis
        self._config = config
        self._keys = Keys(config.prefix)
        self._redis = connect_redis(config.redis)
        self._cluster: Cluster | None = None
        self._publisher: Publisher | None = None
        self._connect_lock = asyncio.Lock()
        self._publish_lock = asyncio.Lock()
        self._replies_lock = asyncio.Lock()
        self._replies: ReplyDispatcher | None = None
        self._bookmarks: BookmarkTopic | None = None
        self._consumers: list[StandaloneConsumer] = []

    async def attempt(self, work: Awaitable[T]) -> T:
        """Await `work`, and turn a timeout or a Kafka or Redis error into `Unavailable`."""
        try:
            return await work
        except TimeoutError:
            raise Unavailable(f"Kafka at {self._config.kafka} did not answer in time") from None
        except KafkaError as error:
            raise Unavailable(f"Kafka at {self._config.kafka}: {explain(error)}") from error
        except RedisError as error:
            raise Unavailable(f"Redis: {error}") from error

    async def cluster(self, needs: Iterable[str] = ("journal",)) -> Cluster:
        """Connect if needed, and ensure that the topics in `needs` (without prefix) exist."""
        async with self._connect_lock:
            if self._cluster is None:
                cluster = Cluster(self._config)
                await self._with_timeout(cluster.start())
                self._cluster = cluster
            topics = [self._cluster.topics.name(short) for short in needs]
            await self._with_timeout(self._cluster.require(topics))
            return self._cluster

    async def publish(
        self, records: Sequence[tuple[bytes, str]], ledger_entries: Sequence[tuple[str, bytes]] = ()
    ) -> None:
        cluster = await self.cluster([*INTAKE.reads, "ledger"] if ledger_entries else INTAKE.reads)
        async with self._publish_lock:
            # Keep the publisher only on success, since its sequence numbers must have no gap.
            publisher = self._publisher or Publisher(cluster)
            self._publisher = None
            for first in range(0, len(records), _RECORDS_PER_TIMEOUT):
                batch = records[first : first + _RECORDS_PER_TIMEOUT]
                await self._with_timeout(publisher.publish(batch))
            self._publisher = publisher
            await self._with_timeout(cluster.append_to_ledger(ledger_entries))

    async def ask(
        self, records: Sequence[tuple[bytes, str]], key: bytes, wait_s: float | None
    ) -> bytes:
        """Publish `records`, the last being a request. Return its reply or raise `Unanswered`."""
        async with asyncio.timeout(wait_s), self._replies_lock:
            if self._replies is None:
                consumer = await self.listen(["replies"], from_start=False)
                self._replies = ReplyDispatcher(await self.cluster(["replies"]), consumer)
        with self._replies.expecting(key) as reply:
            await asyncio.wait_for(self.publish(records), wait_s)
            wait_s = wait_s or self._config.request_timeout
            try:
                return await asyncio.wait_for(reply, wait_s)
            except TimeoutError:
                raise Unanswered(
                    f"no reply in {wait_s:g} s; `daimon status` shows "
                    "which stage is behind, and retrieval must be running"
                ) from None

    async def ledger_values(self, keys: Sequence[str]) -> dict[str, list[bytes]]:
        found: dict[str, list[bytes]] = {key: [] for key in keys}
        for key, value in await self.ledger():
            if key in found:
                found[key].append(value)
        return found

    async def ledger(self) -> list[tuple[str, bytes]]:
        cluster = await self.cluster(["ledger"])
        return [(entry.key.decode(), entry.value) async for entry in cluster.read(cluster.ledger)]

    async def bookmarks(self) -> BookmarkTopic:
        cluster = await self.cluster(["bookmarks"])
        self._bookmarks = self._bookmarks or BookmarkTopic(cluster)
        return self._bookmarks

    async def append(
        self, items: Sequence[KeyedItem], ledger_entries: Sequence[tuple[str, bytes]]
    ) -> None:
        await checkpoints.check_versions(self._redis, self._keys, TASKS)
        cluster = await self.cluster(["journal", "texts", "ledger"])
        await self._with_timeout(write_journal(cluster, cluster.producer("import"), items))
        await self._with_timeout(cluster.append_to_ledger(ledger_entries))
        if any(
            is_quarantine(key) for key, _ in ledger_entries
        ):  # Tasks read quarantines only as they load.
            await checkpoints.fence_owners(self._redis, self._fold_task_keys(cluster))

    async def journal(self) -> list[AsyncGenerator[JournalRecord, None]]:
        cluster = await self.cluster()
        return [read_journal(cluster, partition) for partition in range(cluster.partitions)]

    async def memories(self, partition: int) -> Checkpoint:
        """Return retrieval's checkpoint from Redis, or else its latest snapshot from Kafka."""
        cluster = await self.cluster(["log"])
        found = await checkpoints.read_checkpoint(
            self._redis, self._keys, RETRIEVAL.name, partition
        )
        for topic in map(cluster.topics.snapshots, (RETRIEVAL.name, MEMORY_BASE)):
            if found is None and topic in cluster.partition_counts:
                found = await snapshots.load(cluster, TopicPartition(topic, partition))
        if found is None:
            return Checkpoint(StreamPosition(cluster.history))
        found.position.check(cluster.history, f"the memory store of partition {partition}")
        return found

    async def texts(self, partition: int) -> TopicTexts:
        cluster = await self.cluster()
        return TopicTexts(cluster, partition, f"client {partition}", always_refresh=True)

    async def log(self, partition: int) -> LogPartition:
        return await LogPartition(await self.cluster(["log"]), partition).find_end()

    async def stopped_at(self, stage: str) -> dict[int, str]:
        partitions = range((await self.cluster()).partitions)
        keys = {p: self._keys.task(TASK_OF_STAGE[stage].name, p) for p in partitions}
        found = {p: await checkpoints.stopped_at(self._redis, k, stage) for p, k in keys.items()}
        return {partition: origin for partition, origin in found.items() if origin}

    async def rebuild(self, *, log: bool, state: bool) -> None:
        """Drop the warehouse or the checkpoints, which fences their owners into rebuilding."""
        await checkpoints.check_versions(self._redis, self._keys, TASKS)
        cluster = await self.cluster()
        if log:
            root = warehouse_of(self._config.data)
            for partition in range(cluster.partitions):
                if not (root / f"p{partition}").is_dir():
                    raise InvalidInput(f"there is no warehouse in {root}; name it with --data")
                Warehouse(root, partition, cluster.history, reset=True)
        if state:
            await self._redis.delete(self._keys.quarantines, *self._fold_task_keys(cluster))

    def _fold_task_keys(self, cluster: Cluster) -> set[str]:
        tasks = product(TASK_OF_STAGE.values(), range(cluster.partitions))
        return {self._keys.task(kind.name, partition) for kind, partition in tasks}

    async def lags(self) -> list[Lag]:
        cluster = await self.cluster({topic for kind in TASKS.values() for topic in kind.reads})
        return [
            await self._with_timeout(progress.lag(cluster, self._redis, task)) for task in TASKS
        ]

    async def sizes(self) -> dict[str, Sizes]:
        """Return Redis's sampled estimate of the bytes in each kind of task's checkpoints."""
        partitions = range((await self.cluster()).partitions)
        found: dict[str, Sizes] = {task: {"redis": None} for task in TASKS}
        with suppress(ResponseError):  # Some hosted services forbid MEMORY USAGE.
            for task, sizes in found.items():
                keys = [self._keys.tables(task, partition) for partition in partitions]
                used = [await self._redis.memory_usage(key, samples=1_000) for key in keys]
                sizes["redis"] = sum(filter(None, used))
        return found

    async def rules_version(self) -> int | None:
        position = await progress.position_of(self._redis, self._keys.task(AFFECT.name, 0))
        return position.rules_version if position else None

    async def wait(self, timeout_s: float | None, report: Callable[[Lag], None]) -> None:
        cluster = await self.cluster({topic for kind in WRITE_PATH for topic in kind.reads})
        last = Lag(INTAKE.name, 0, 0, 0)
        try:
            async with asyncio.timeout(timeout_s):
                async for last in progress.follow(cluster, self._redis):
                    report(last)
        except TimeoutError:
            causes = f"is `daimon worker {TASKS[last.stage].role}` running"
            if last.stage == INTAKE.name:
                causes += ", and has no producer left a transaction open on an input topic"
            raise Unavailable(
                f"after {timeout_s:g} s the {last.stage} stage is still {last.lag} records "
                f"behind; {causes}?"
            ) from None

    async def listen(self, topics: Sequence[str], from_start: bool) -> StandaloneConsumer:
        consumer = StandaloneConsumer(await self.cluster(topics), topics)
        return await self._start(consumer, from_start, self._config.request_timeout)

    async def join(self, topics: Sequence[str], from_start: bool, group: str) -> GroupConsumer:
        consumer = GroupConsumer(await self.cluster(topics), topics, group)
        # A member that was killed keeps the others waiting until its session ends.
        timeout_s = self._config.request_timeout + self._config.session_timeout
        return await self._start(consumer, from_start, timeout_s)

    async def _start(self, consumer: C, from_start: bool, timeout_s: float) -> C:
        self._consumers = [*(other for other in self._consumers if not other.stopped), consumer]
        try:
            await asyncio.wait_for(consumer.start(from_start=from_start), timeout_s)
        except BaseException:
            await consumer.stop()
            raise
        return consumer

    async def close(self) -> None:
        if self._replies:
            await self._replies.stop()
        for consumer in self._consumers:
            await consumer.stop()
        if self._cluster:
            await self._cluster.stop()
        await self._redis.aclose()

    async def _with_timeout(self, work: Awaitable[T]) -> T:
        return await asyncio.wait_for(work, self._config.request_timeout)
