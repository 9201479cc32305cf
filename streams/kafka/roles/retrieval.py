"""Retrieval on Kafka: it reads the log's topic and writes replies.

Its dead letters also go back to the log, outside the numbering of its items, which is how they
reach the warehouse and every rebuild of it.

Replies go out before the commit, so a crash can repeat one but not lose it.
"""

import asyncio
from collections.abc import Iterator

import msgspec
from aiokafka import ConsumerRecord, TopicPartition
from msgspec import Struct
from msgspec.structs import replace

from daimon.processors.mood.announce import as_event
from daimon.schemas.checkpoint import Checkpoint, StreamPosition
from daimon.schemas.errors import RecordFailed
from daimon.schemas.log import DeadLetter
from daimon.schemas.records import Asked, Bequest, Configure, Memorable, SideItem, Told
from daimon.schemas.times import MINUTE_MS
from daimon.schemas.upgrade import Kept
from daimon.state.redis.checkpoints import Committer
from daimon.streams.clock import now_ms
from daimon.streams.folds import Numbered, answers, retrieval_for, tables_from
from daimon.streams.journal import wire
from daimon.streams.kafka.log import envelope_of
from daimon.streams.kafka.pieces import NO_HEADERS, Message
from daimon.streams.kafka.topics import MEMORY_BASE, reply_key
from daimon.streams.kafka.worker import snapshots
from daimon.streams.kafka.worker.task import CheckpointedTask, PollingTask
from daimon.streams.kafka.worker.timing import Every
from daimon.streams.topology import RETRIEVAL

#: Nobody waits longer for a reply, so a rebuild does not send older ones again.
_AWAITED_MS = 10 * MINUTE_MS
#: These can embed text or touch a whole store, so they are folded on a thread, where they hold up
#: no other role. The rest take less time than the thread would.
_SLOW = (Asked, Bequest, Configure, Kept, Memorable, Told)
_COMMIT_EVERY_S = 0.5
_EVICT_EVERY_S = 300.0
_WARM_EVERY_S = 1.0


class _Skipped(Struct, array_like=True, tag="Row", gc=False):
    """Stands for a row, which is most of the log and nothing to retrieval."""


_reader = wire.Reader(list[_Skipped | SideItem | Configure])


class RetrievalTask(PollingTask, CheckpointedTask):
    kind = RETRIEVAL

    async def restore(self) -> None:
        services = self.services
        saved = await self.load(Committer(services.redis))
        skipped = await services.quarantines.of(self.kind.name, self.partition)
        self._stage = await asyncio.to_thread(
            lambda: retrieval_for(tables_from(saved), skipped, services.config.data)
        )
        self.tables = self._stage.tables
        self._read = self.position.read
        self._producer = self.cluster.producer(str(self))
        self._commit = Every(_COMMIT_EVERY_S)
        self._evict = Every(_EVICT_EVERY_S)
        self._warm = Every(_WARM_EVERY_S)

    def snapshot_sources(self) -> list[TopicPartition]:
        return [*super().snapshot_sources(), self._base]

    async def carry_over(self, old: Checkpoint) -> Checkpoint:
        """The memory store is data. Later snapshots delete earlier ones, but never this."""
        checkpoint = await super().carry_over(old)
        await snapshots.save_checkpoint(self.cluster, self._base, checkpoint)
        return checkpoint

    @property
    def _base(self) -> TopicPartition:
        return TopicPartition(self.cluster.topics.snapshots(MEMORY_BASE), self.partition)

    def longest_wait_s(self) -> float:
        is_committed = self.next_offsets == self.committed
        return super().longest_wait_s() if is_committed else _COMMIT_EVERY_S

    async def step(self, records: list[ConsumerRecord]) -> None:
        await self.check_fence()
        if records:
            try:
                await self._fold(await self.cluster.whole_records(records))
            except RecordFailed as failure:
                await self.store.note_failure(failure.stage, failure.origin)
                raise
            self.next_offsets[self.topic] = records[-1].offset + 1
        if self.snapshot_timer.due():
            await self.checkpoint()
        elif self._commit.due():
            await self.commit()
        if self._evict.due():
            self._stage.evict_idle()
        if self._stage.unembedded and not records and self._warm.due():
            await asyncio.to_thread(self._stage.library.warm, self._stage.unembedded.pop())

    def reached(self) -> StreamPosition:
        return replace(self.position, offsets=dict(self.next_offsets), read=self._read)

    async def _fold(self, records: list[ConsumerRecord]) -> None:
        batches = [(record.timestamp, self._side_items(record)) for record in records]
        if any(isinstance(item, _SLOW) for _, items in batches for _, item in items):
            answered = await asyncio.to_thread(lambda: list(self._answer(batches)))
        else:
            answered = list(self._answer(batches))
        routed: dict[TopicPartition, list[Message]] = {}
        for topic, message in answered:
            number = self.partition if topic == "log" else 0
            where = TopicPartition(self.cluster.topics.name(topic), number)
            routed.setdefault(where, []).append(message)
        await self._producer.send(routed)

    def _side_items(self, record: ConsumerRecord) -> list[Numbered]:
        """Those that are new, with their numbers."""
        sealed = envelope_of(record)
        if not (new := self.count_unseen(sealed, self._read, record)):
            return []
        numbered = enumerate(_reader.read(sealed)[-new:], self._read)
        self._read += new
        self.meter.items.inc(new)
        return [(number, item) for number, item in numbered if not isinstance(item, _Skipped)]

    def _answer(self, batches: list[tuple[int, list[Numbered]]]) -> Iterator[tuple[str, Message]]:
        for written_ms, items in batches:
            for number, item in answers(self._stage, items):
                if isinstance(item, DeadLetter):
                    value = msgspec.json.encode(as_event(item))
                    yield "dead-letters", (item.id.encode(), value, NO_HEADERS)
                    yield "log", (None, wire.seal([item], first=number), NO_HEADERS)
                elif now_ms() - written_ms < _AWAITED_MS:
                    key = reply_key(item.golem, item.id)
                    yield "replies", (key, msgspec.json.encode(item), NO_HEADERS)
            self.meter.progress()
