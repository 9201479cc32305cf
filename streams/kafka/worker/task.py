"""A task is one kind of work on one partition, from its claim until the partition is revoked.

`RoleRunner` calls `restore` once and then `serve`. After any error the task is discarded, and a new
task starts from the last commit, so no method has to undo half-done work.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any, ClassVar, NamedTuple

from aiokafka import ConsumerRecord, TopicPartition
from msgspec.structs import replace
from redis.asyncio import Redis

from daimon.processors.fold.tables import Tables
from daimon.schemas.checkpoint import Checkpoint, StreamPosition
from daimon.schemas.config import Config
from daimon.schemas.errors import InvalidSettings, StageFailed
from daimon.schemas.settings import Settings
from daimon.state.redis.checkpoints import CheckpointStore, Committer
from daimon.state.redis.keys import Keys
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.kafka.fetcher import Fetcher, FetchResult
from daimon.streams.kafka.worker import snapshots
from daimon.streams.kafka.worker.health import Health
from daimon.streams.kafka.worker.metrics import TaskMetrics
from daimon.streams.kafka.worker.quarantines import Quarantines
from daimon.streams.kafka.worker.timing import IntervalTimer, WarehouseScheduler
from daimon.streams.topology import TaskKind

#: How often a task with nothing to read calls `step`, which checks its fence.
IDLE_S = 1.0


class WorkerServices(NamedTuple):
    config: Config
    settings: Settings
    cluster: Cluster
    redis: Redis
    health: Health
    quarantines: Quarantines
    warehouse_scheduler: WarehouseScheduler


class Task(ABC):
    kind: ClassVar[TaskKind]

    def __init__(
        self, services: WorkerServices, inputs: list[TopicPartition], metrics: TaskMetrics
    ):
        self.services = services
        self.cluster = services.cluster
        self.keys = Keys(services.config.prefix)
        self.inputs = inputs
        self.partition = inputs[0].partition
        self.metrics = metrics
        #: By topic: the next offset to fetch, and the offset from which a restart would fetch.
        self.next_offsets: dict[str, int] = {}
        self.committed: dict[str, int] = {}
        #: By topic: the last stable offset, as last seen.
        self.ends: dict[str, int] = {}
        #: By topic: the offsets that a client's `flush` is waiting for.
        self._flush_offsets: Mapping[str, int] = {}
        self.is_stopping = False
        self._is_draining = False

    def __str__(self) -> str:
        return f"{self.kind.name} partition {self.partition}"

    @abstractmethod
    async def restore(self) -> None:
        """Claim the partition, load its state and call `seek`."""

    @abstractmethod
    async def serve(self) -> None:
        """Process records until `stop` is called. Any exception discards the task."""

    @abstractmethod
    async def checkpoint(self) -> None:
        """Store all that the task has done, as at shutdown. The task can go on afterwards."""

    @abstractmethod
    def wake(self) -> None:
        """Interrupt any wait, so that the task notices `stop` or `request_flush`."""

    def stop(self, *, drain: bool = False) -> None:
        """Make `serve` return after its current work. With `drain`, it calls `checkpoint` first."""
        self._is_draining = drain
        self.is_stopping = True
        self.wake()

    def request_flush(self, offsets: Mapping[str, int]) -> None:
        self._flush_offsets = offsets
        self.wake()

    @property
    def is_flush_pending(self) -> bool:
        return not _has_passed(self.committed, self._flush_offsets)

    def completes_flush(self, offsets: Mapping[str, int]) -> bool:
        """Whether a commit at `offsets` would end the wait of a client's `flush`."""
        return self.is_flush_pending and _has_passed(offsets, self._flush_offsets)

    @property
    def is_ready(self) -> bool:
        """Whether the task has caught up with what an earlier owner had already published."""
        return True

    @property
    def lag(self) -> int:
        return sum(max(0, end - self.committed[topic]) for topic, end in self.ends.items())

    def fetch_offsets(self) -> dict[TopicPartition, int]:
        """Return the offsets to fetch next. Subclasses omit a topic to apply backpressure."""
        return {partition: self.next_offsets[partition.topic] for partition in self.inputs}

    async def seek(self, offsets: Mapping[str, int]) -> None:
        """Start from committed `offsets`. Raises if a topic now ends before its offset."""
        starts = await self.cluster.start_offsets(self.inputs)
        for partition, end in (await self.cluster.end_offsets(self.inputs)).items():
            topic = partition.topic
            offset = self.committed[topic] = offsets.get(topic, 0)
            if offset > end:
                raise InvalidSettings(
                    f"{self} has read {topic} up to offset {offset}, but the topic ends at {end}: "
                    "it was recreated, or Kafka lost acknowledged records"
                )
            if offset < starts[partition]:
                self.on_expired(topic, range(offset, starts[partition]))
            self.next_offsets[topic] = max(offset, starts[partition])
            self.ends[topic] = end

    def on_expired(self, topic: str, offsets: range) -> None:
        """Handle records that retention deleted before the task read them. The default is fatal."""
        raise StageFailed(
            f"{self} expected offset {offsets.start} of {topic}, which now starts at "
            f"{offsets.stop}: part of the {topic.rpartition('.')[2]} has been deleted"
        )


def _has_passed(offsets: Mapping[str, int], targets: Mapping[str, int]) -> bool:
    return all(offsets.get(topic, 0) >= target for topic, target in targets.items())


class PollingTask(Task):
    """Reads one topic in its own loop, so that a slow partition delays no other partition."""

    def __init__(self, *task_arguments: Any) -> None:
        super().__init__(*task_arguments)
        self.topic = self.inputs[0].topic
        self._fetcher = Fetcher(self.cluster.brokers, str(self), IDLE_S)

    @abstractmethod
    async def step(self, records: list[ConsumerRecord]) -> None:
        """Process the records of one poll, which may be none, and advance `next_offsets`.

        It is called about every `IDLE_S` or sooner. No poll runs until it returns.
        """

    def poll_timeout_s(self) -> float:
        """How long the next poll may take. A broker that is up answers within `IDLE_S`."""
        return 2 * IDLE_S

    def wake(self) -> None:
        self._fetcher.wake()

    async def serve(self) -> None:
        with closing(self._fetcher):
            while not self.is_stopping:
                wanted = self.fetch_offsets()
                polled = await self._fetcher.poll(wanted, self.poll_timeout_s())
                records = []
                for fetched in polled.values():
                    if not isinstance(fetched, FetchResult):
                        raise fetched
                    records, self.ends[self.topic] = fetched.records, fetched.stable_end
                await self.step(records)
                if records:
                    self.metrics.observe_delay(records[0].timestamp)
                if polled or not wanted:
                    self.metrics.record_progress()
        if self._is_draining:
            await self.checkpoint()


class CheckpointedTask(Task):
    """Commits changed rows to Redis, and now and then writes a whole snapshot to Kafka."""

    tables: Tables
    store: CheckpointStore
    #: The position of the last commit.
    position: StreamPosition

    async def load(self, committer: Committer, *flags: str) -> dict[str, bytes]:
        """Claim the partition, and return the saved rows from Redis or else from a snapshot."""
        name = self.kind.name
        self.store = CheckpointStore(committer, self.keys, name, self.partition)
        self._snapshots = TopicPartition(self.cluster.topics.snapshots(name), self.partition)
        self.snapshot_timer = IntervalTimer(self.services.config.snapshot_interval)
        self._snapshotted: StreamPosition | None = None
        checkpoint = await self.store.claim(*flags)
        if checkpoint:
            checkpoint.position.check(self.cluster.history, f"the checkpoint of {self} in Redis")
        if checkpoint is None or await self._has_expired(checkpoint.position):
            saved = [await snapshots.load(self.cluster, tp) for tp in self.snapshot_sources()]
            empty = Checkpoint(StreamPosition(self.cluster.history))
            checkpoint = max(filter(None, (checkpoint, *saved, empty)), key=snapshots.total_offset)
            await self.store.replace(checkpoint)
        if checkpoint.position != checkpoint.position.upgraded():
            # Store the new versions before any other write, so that an earlier release refuses this
            # partition from now on, even if Redis is emptied.
            checkpoint = await self.migrate(checkpoint)
            await snapshots.save_checkpoint(self.cluster, self._snapshots, checkpoint)
            await self.store.replace(checkpoint)
        await self.seek(checkpoint.position.offsets)
        self.position = replace(checkpoint.position, offsets=self.committed)
        return checkpoint.tables

    def snapshot_sources(self) -> list[TopicPartition]:
        """Return the partitions to search for a snapshot when Redis has no usable checkpoint."""
        return [self._snapshots]

    async def migrate(self, old: Checkpoint) -> Checkpoint:
        """Convert an earlier release's checkpoint to the one that this release starts from."""
        return Checkpoint(old.position.upgraded(), old.tables)

    @abstractmethod
    def current_position(self) -> StreamPosition:
        """Return the position of the state in memory, which may be ahead of the last commit."""

    def take_changes(self) -> dict[str, bytes | None]:
        return self.tables.take_changes()

    def rows(self) -> Iterable[tuple[str, bytes]]:
        return self.tables.rows()

    def mark_committed(self, position: StreamPosition) -> None:
        self.position = position
        self.committed = position.offsets

    async def commit(self) -> None:
        """Store the changed rows. Kafka must already have acknowledged all output so far."""
        if (position := self.current_position()) != self.position:
            with self.metrics.commit_seconds.time():
                await self.store.run(*self.store.checkpoint_commands(position, self.take_changes()))
            self.mark_committed(position)

    async def check_fence(self) -> None:
        """Check the claim, at most once a second. Call this before sending, and when idle."""
        if self.store.needs_verifying:
            await self.store.run()

    async def checkpoint(self) -> None:
        await self.commit()
        if self.position != self._snapshotted:
            self._snapshotted = self.position
            chunks = await snapshots.encode(self.position, self.rows())
            self.resume()
            await self.store.run()
            await snapshots.save(self.cluster, self._snapshots, chunks)

    def resume(self) -> None:
        """Called once a snapshot has read the state, so that the state may change again."""

    async def _has_expired(self, position: StreamPosition) -> bool:
        starts = await self.cluster.start_offsets(self.inputs)
        return any(position.offsets.get(tp.topic, 0) < start for tp, start in starts.items())
