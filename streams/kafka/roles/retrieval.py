"""Retrieval on Kafka: it reads the log's topic and writes replies.

Its dead letters and erasures also go back to the log, outside the numbering of its items, which is
how they reach the warehouse and every rebuild of it.

Once it has erased anything, it sweeps now and then: it replaces every snapshot that may have the
text, and has Kafka and Redis close the files that do.

Replies go out before the commit, so a crash can repeat one but not lose it.
"""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from aiokafka import ConsumerRecord, TopicPartition
from msgspec import Struct
from msgspec.structs import replace
from redis.exceptions import ResponseError

from daimon.processors.mood.outputs import json_fields
from daimon.schemas.checkpoint import Checkpoint, StreamPosition
from daimon.schemas.errors import RecordFailed
from daimon.schemas.log import DeadLetter
from daimon.schemas.records import (
    Inheritance,
    KnowledgeDelivered,
    KnowledgeRetracted,
    MemoriesMoved,
    MemoryRetracted,
    MemoryToStore,
    PendingRequest,
    SettingsChanged,
    SideItem,
)
from daimon.schemas.texts import Erased
from daimon.schemas.times import MINUTE_MS
from daimon.schemas.upgrade import PreservedItem
from daimon.state import files
from daimon.state.redis.checkpoints import Committer
from daimon.streams.clock import now_ms
from daimon.streams.journal import wire
from daimon.streams.kafka.chunking import NO_HEADERS, Message
from daimon.streams.kafka.log import envelope_of
from daimon.streams.kafka.texts import TopicTexts, as_message, erasure_messages
from daimon.streams.kafka.topics import MEMORY_BASE, ErasureTiming, reply_key
from daimon.streams.kafka.worker import snapshots
from daimon.streams.kafka.worker.task import CheckpointedTask, PollingTask
from daimon.streams.kafka.worker.timing import IntervalTimer
from daimon.streams.stage_support import (
    NumberedItem,
    load_tables,
    new_retrieval_stage,
    run_retrieval,
)
from daimon.streams.topology import RETRIEVAL

#: Nobody waits longer for a reply, so a rebuild does not send older ones again.
_AWAITED_MS = 10 * MINUTE_MS
#: These can embed text or touch a whole store, so they are folded on a thread, where they hold up
#: no other role. The rest take less time than the thread would.
_SLOW_ITEMS = (
    MemoriesMoved,
    PendingRequest,
    Inheritance,
    SettingsChanged,
    PreservedItem,
    MemoryToStore,
    KnowledgeDelivered,
    MemoryRetracted,
    KnowledgeRetracted,
)
_COMMIT_EVERY_S = 0.5
#: Soon, or a worker that restarts often would never sweep.
_FIRST_PURGE_S = 600.0
_EVICT_EVERY_S = 300.0
_WARM_EVERY_S = 1.0


class _SkippedRow(Struct, array_like=True, tag="Row", gc=False):
    """Stands for a row, which is most of the log and nothing to retrieval."""


_reader = wire.BodyDecoder(list[_SkippedRow | SideItem | SettingsChanged])


class RetrievalTask(PollingTask, CheckpointedTask):
    kind = RETRIEVAL

    async def restore(self) -> None:
        services = self.services
        saved = await self.load(Committer(services.redis))
        skipped = await services.quarantines.of(self.kind.name, self.partition)
        if services.config.shared_folder:
            files.share(Path(services.config.data))
        self._texts = TopicTexts(self.cluster, self.partition, str(self))
        self._stage = await asyncio.to_thread(
            lambda: new_retrieval_stage(
                load_tables(saved), skipped, services.config.data, self._texts
            )
        )
        self.tables = self._stage.tables
        self._timing = ErasureTiming.within(services.config.erasure_days)
        self._purge_due_s = time.monotonic() + min(_FIRST_PURGE_S, self._timing.purge_ms / 1_000)
        self._read = self.position.read
        self._producer = self.cluster.producer(str(self))
        self._commit = IntervalTimer(_COMMIT_EVERY_S)
        self._evict = IntervalTimer(_EVICT_EVERY_S)
        self._warm = IntervalTimer(_WARM_EVERY_S)

    def snapshot_sources(self) -> list[TopicPartition]:
        return [*super().snapshot_sources(), self._base_snapshots]

    async def migrate(self, old: Checkpoint) -> Checkpoint:
        """The memory store is data. Later snapshots delete earlier ones, but never this."""
        checkpoint = await super().migrate(old)
        await snapshots.save_checkpoint(self.cluster, self._base_snapshots, checkpoint)
        return checkpoint

    @property
    def _base_snapshots(self) -> TopicPartition:
        return TopicPartition(self.cluster.topics.snapshots(MEMORY_BASE), self.partition)

    def poll_timeout_s(self) -> float:
        is_committed = self.next_offsets == self.committed
        return super().poll_timeout_s() if is_committed else _COMMIT_EVERY_S

    async def step(self, records: list[ConsumerRecord]) -> None:
        await self.check_fence()
        if records:
            try:
                await self._fold(await self.cluster.reassemble(records))
            except RecordFailed as failure:
                await self.store.record_failure(failure.stage, failure.origin)
                raise
            self.next_offsets[self.topic] = records[-1].offset + 1
        if self._stage.has_erased and time.monotonic() >= self._purge_due_s:
            await self._purge_erased()
        elif self.snapshot_timer.due():
            await self.checkpoint()
        elif self._commit.due():
            await self.commit()
        if self._evict.due():
            self._stage.evict_idle()
        if self._stage.unembedded and not records and self._warm.due():
            await asyncio.to_thread(self._stage.store.warm, self._stage.unembedded.pop())

    async def _purge_erased(self) -> None:
        self._purge_due_s = time.monotonic() + self._timing.purge_ms / 1_000
        again = await self._texts.repeat_erasures(
            self._timing.input_retention_ms + self._timing.purge_ms
        )
        await self.commit()
        chunks = await snapshots.encode(self.position, self.rows())
        await self.store.run()
        imports = self._texts.copy.of_imports()
        if (
            imports
            or (await self.cluster.end_offsets([self._base_snapshots]))[self._base_snapshots]
        ):
            await snapshots.save(self.cluster, self._base_snapshots, chunks)
        await snapshots.save(self.cluster, self._snapshots, chunks)
        # An import that is still being folded needs its texts.
        is_folded = all(key in self._stage.imported for key in imports)
        erasures = erasure_messages(imports if is_folded else ())
        await self._producer.send({self._texts.tp: [*again, *erasures]})
        with suppress(ResponseError):  # It is running already, or the service does not allow it.
            if (await self.services.redis.info("persistence")).get("aof_enabled"):
                await self.services.redis.bgrewriteaof()

    def current_position(self) -> StreamPosition:
        return replace(self.position, offsets=dict(self.next_offsets), read=self._read)

    async def _fold(self, records: list[ConsumerRecord]) -> None:
        batches = [(record.timestamp, self._side_items(record)) for record in records]
        self._texts.mark_stale()
        if any(isinstance(item, _SLOW_ITEMS) for _, items in batches for _, item in items):
            answered = await asyncio.to_thread(lambda: list(self._answer(batches)))
        else:
            answered = list(self._answer(batches))
        effects, self._texts.added = self._texts.added, []
        # The log hears of an erasure while a crash would still make retrieval find the same keys,
        # and the caller hears last.
        for topics in (("dead-letters", "log"), ("texts",)):
            await self._send(pair for pair in answered if pair[0] in topics)
        replies = [pair for pair in answered if pair[0] == "replies"]
        await self._send([*(("texts", as_message(effect)) for effect in effects), *replies])

    async def _send(self, messages: Iterable[tuple[str, Message]]) -> None:
        routed: dict[TopicPartition, list[Message]] = {}
        for topic, message in messages:
            number = self.partition if topic in ("log", "texts") else 0
            tp = TopicPartition(self.cluster.topics.name(topic), number)
            routed.setdefault(tp, []).append(message)
        if routed:
            await self._producer.send(routed)

    def _side_items(self, record: ConsumerRecord) -> list[NumberedItem]:
        """Those that are new, with their numbers."""
        envelope = envelope_of(record)
        if not (new := self.count_unseen(envelope, self._read, record)):
            return []
        numbered = enumerate(_reader.read(envelope)[-new:], self._read)
        self._read += new
        self.metrics.items.inc(new)
        return [(number, item) for number, item in numbered if not isinstance(item, _SkippedRow)]

    def _answer(
        self, batches: list[tuple[int, list[NumberedItem]]]
    ) -> Iterator[tuple[str, Message]]:
        for written_ms, items in batches:
            is_awaited = self._texts.is_awaited = now_ms() - written_ms < _AWAITED_MS
            for number, item in run_retrieval(self._stage, items):
                if isinstance(item, Erased):
                    self._texts.copy.erase(item.keys)
                    if item.keys or item.memories:
                        yield "log", (None, wire.serialize([item], first=number), NO_HEADERS)
                        yield from (("texts", message) for message in erasure_messages(item.keys))
                elif isinstance(item, DeadLetter):
                    value = msgspec.json.encode(json_fields(item))
                    yield "dead-letters", (item.id.encode(), value, NO_HEADERS)
                    yield "log", (None, wire.serialize([item], first=number), NO_HEADERS)
                elif is_awaited:
                    key = reply_key(item.golem, item.id)
                    yield "replies", (key, msgspec.json.encode(item), NO_HEADERS)
            self.metrics.record_progress()
