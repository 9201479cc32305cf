"""A task is one stage's work on one partition, from its claim until it is given up.

After any error a task is thrown away, and a new one starts from what was committed.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from aiokafka import ConsumerRecord, TopicPartition
from msgspec.structs import replace
from redis.asyncio import Redis

from daimon.processors.fold.tables import Tables
from daimon.schemas.checkpoint import Checkpoint, StreamPosition
from daimon.schemas.config import Config
from daimon.schemas.errors import InvalidSettings, StageFailed
from daimon.schemas.settings import Settings
from daimon.state.redis.checkpoints import VERIFY_EVERY_S, CheckpointStore, Committer
from daimon.state.redis.keys import Keys
from daimon.streams.folds import tables_from
from daimon.streams.journal.wire import Envelope
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.kafka.worker import snapshots
from daimon.streams.kafka.worker.handover import Handover, Inbox
from daimon.streams.kafka.worker.metrics import Metrics
from daimon.streams.kafka.worker.quarantines import Quarantines
from daimon.streams.kafka.worker.timing import PAUSE_S, Every, Pause, WarehouseTiming
from daimon.streams.topology import Role

#: While records keep coming. A commit only bounds what is done again after a crash, and output is
#: sent without waiting for it.
_COMMIT_EVERY_S = 0.5


class WorkerServices(NamedTuple):
    config: Config
    settings: Settings
    cluster: Cluster
    redis: Redis
    metrics: Metrics
    quarantines: Quarantines
    handover: Handover
    committer: Committer
    warehouse_timing: WarehouseTiming


class Fetched(NamedTuple):
    """What one poll brought from one topic."""

    records: list[ConsumerRecord]
    #: Where the next fetch starts, which can be past the last record, and the topic's end.
    next_offset: int
    end_offset: int


class Task(ABC):
    role: ClassVar[Role]
    #: For the consumer that fetches its records.
    fetch_options: ClassVar[dict[str, int]] = {"fetch_max_wait_ms": 500}
    #: Whether a writer in the same worker waits for it to take up what it is handed.
    is_waited_for: ClassVar[bool] = False

    def __init__(self, services: WorkerServices, partition: int, topics: list[str]) -> None:
        role = self.role.name
        self.services = services
        self.partition = partition
        self.cluster = services.cluster
        self.meter = services.metrics.meter(role, partition)
        self.inputs = [TopicPartition(topic, partition) for topic in topics]
        #: By topic: the offset to fetch next, and the one that a restart would fetch.
        self.next_offsets: dict[str, int] = {}
        self.committed: dict[str, int] = {}
        #: By topic: its end, as of the last fetch.
        self.ends = dict.fromkeys(topics, 0)
        self.inboxes = {topic: Inbox() for topic in topics}
        #: For structured logs.
        self.fields = {"fields": {"role": role, "partition": partition}}
        self._verify = Every(VERIFY_EVERY_S)

    def __str__(self) -> str:
        return f"{self.role.name} partition {self.partition}"

    @abstractmethod
    async def restore(self) -> None:
        """Claim the partition, load its state and set `next_offsets`."""

    @abstractmethod
    async def step(self, fetched: dict[str, Fetched]) -> None:
        """Process one poll, which may be empty."""

    async def checkpoint(self) -> None:  # noqa: B027
        """Store all that it has done, as at shutdown. It can go on afterwards."""

    def stop(self) -> None:  # noqa: B027
        """End any work that goes on between its steps. Only for a task that has been served."""

    def wants_records(self, topic: str) -> bool:
        return True

    def wanted_offsets(self) -> dict[str, int]:
        return {t: offset for t, offset in self.next_offsets.items() if self.wants_records(t)}

    def to_fetch(self) -> dict[TopicPartition, int]:
        """What it wants and will not be handed."""
        return {
            TopicPartition(topic, self.partition): offset
            for topic, offset in self.wanted_offsets().items()
            if not self.inboxes[topic].spares_fetch(offset)
        }

    @property
    def is_chained(self) -> bool:
        """Whether all of its work is handed to it, so that it needs no polls."""
        offsets = self.next_offsets.items()
        return not self.busy and all(self.inboxes[t].spares_fetch(at) for t, at in offsets)

    @property
    def was_handed_records(self) -> bool:
        return any(self.inboxes[t].has(offset) for t, offset in self.wanted_offsets().items())

    def take_handed(self) -> dict[str, Fetched]:
        handed = {}
        for topic, offset in self.wanted_offsets().items():
            inbox = self.inboxes[topic]
            if records := inbox.take(offset):
                handed[topic] = Fetched(records, inbox.end, inbox.end)
        return handed

    @property
    def busy(self) -> bool:
        """Whether it has work in hand that needs no new records."""
        return False

    @property
    def ready(self) -> bool:
        """Whether it has caught up with what an earlier owner had already written."""
        return True

    async def resume_at(self, offsets: dict[str, int]) -> None:
        ends = await self.cluster.ends(self.inputs)
        for partition in self.inputs:
            offset = self.next_offsets[partition.topic] = offsets.get(partition.topic, 0)
            if offset > ends[partition]:
                raise InvalidSettings(
                    f"{self} has read {partition.topic} up to offset {offset}, but the topic ends "
                    f"at {ends[partition]}: it was recreated, or Kafka lost acknowledged records"
                )
        self.committed = dict(self.next_offsets)

    def unseen(self, sealed: Envelope, read: int, record: ConsumerRecord) -> int:
        """How many of a record's numbered items are new, given that `read` have been seen."""
        if sealed.first > read:
            raise StageFailed(
                f"{self} expected item {read} but found {sealed.first} at offset {record.offset} "
                f"of {record.topic}: records are missing, most likely through retention"
            )
        return max(0, sealed.first + sealed.count - read)


class CheckpointedTask(Task):
    """Keeps its state in Redis, with a snapshot in Kafka now and then."""

    pause_s: ClassVar[float] = PAUSE_S
    tables: Tables
    position: StreamPosition

    def __init__(self, services: WorkerServices, partition: int, topics: list[str]) -> None:
        super().__init__(services, partition, topics)
        role = self.role.name
        self.store = CheckpointStore(
            services.committer, Keys(services.config.prefix), role, partition
        )
        self._snapshots = TopicPartition(self.cluster.topics.snapshots(role), partition)
        self._snapshot = Every(services.config.snapshot_interval)
        self._snapshotted: StreamPosition | None = None
        self._commit = Every(_COMMIT_EVERY_S)
        self._pause = Pause(self.pause_s)

    async def load(self) -> None:
        checkpoint = await self.store.claim()
        if checkpoint:
            checkpoint.position.check(self.cluster.history, f"the checkpoint of {self} in Redis")
        if checkpoint is None or await self._has_expired(checkpoint.position):
            saved = await snapshots.load(self.cluster, self._snapshots)
            found = [
                c
                for c in (checkpoint, saved, Checkpoint(StreamPosition(self.cluster.history)))
                if c
            ]
            checkpoint = max(found, key=lambda c: sum(c.position.offsets.values()))
            await self.store.replace(checkpoint)
        if checkpoint.position != checkpoint.position.upgraded():
            # Before anything else is written, so that an earlier release refuses this partition
            # from now on, even if Redis is emptied.
            checkpoint = Checkpoint(checkpoint.position.upgraded(), checkpoint.tables)
            await snapshots.save(
                self.cluster, self._snapshots, checkpoint.position, checkpoint.tables.items()
            )
            await self.store.commit(checkpoint.position, {})
        self.tables = tables_from(checkpoint.tables)
        await self.resume_at(checkpoint.position.offsets)
        self.position = replace(checkpoint.position, offsets=self.committed)

    @abstractmethod
    def reached(self) -> StreamPosition:
        """How far the tables are, with all output up to there acknowledged."""

    def changed_views(self) -> dict[str, bytes | None]:
        """To be stored with the next commit."""
        return {}

    async def commit(self) -> None:
        if (position := self.reached()) != self.position:
            views = self.changed_views()
            with self.meter.commit_seconds.time():
                await self.store.commit(position, self.tables.take_changes(), views)
            self.position = position
            self.committed = position.offsets

    async def finish_step(self, *, fed: bool) -> None:
        """Commit, check the fence and take a snapshot, each if it is due. `fed`: records came."""
        has_paused = self._pause.has_come(fed=fed)
        if self._commit.due() or has_paused:
            await self.commit()
        # An idle task would otherwise never notice that Redis was emptied.
        await self.check_fence()
        if self._snapshot.due():
            await self.checkpoint()

    async def check_fence(self) -> None:
        if self._verify.due():
            await self.store.verify()

    async def checkpoint(self) -> None:
        await self.commit()
        if self.position != self._snapshotted:
            await self.store.verify()
            await snapshots.save(self.cluster, self._snapshots, self.position, self.tables.rows())
            self._snapshotted = self.position

    async def _has_expired(self, position: StreamPosition) -> bool:
        starts = await self.cluster.starts(self.inputs)
        return any(position.offsets.get(tp.topic, 0) < start for tp, start in starts.items())
