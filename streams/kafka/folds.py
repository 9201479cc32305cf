"""Appraisal, contagion and mood on Kafka.

The order: fold, produce, await the acks, and only then commit changed state and offsets in one
fenced script, which may cover several polls. Output items are numbered densely, so what is folded
again after a crash has the same numbers: it is not sent if the topic already has it, and is
dropped by the reader if it was.
"""

import asyncio
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import msgspec
from aiokafka import ConsumerRecord, TopicPartition
from msgspec.structs import replace

from daimon.processors.appraisal.stage import Appraisal
from daimon.processors.contagion.stage import Contagion
from daimon.processors.mood.announce import announce, as_event
from daimon.processors.mood.stage import Mood
from daimon.processors.repeats import HighWater
from daimon.processors.stage import Stage
from daimon.schemas.checkpoint import Position
from daimon.schemas.errors import StageFailed
from daimon.schemas.log import Alert, DeadLetter, Row
from daimon.schemas.records import AffectItem, Configure
from daimon.streams import wire
from daimon.streams.chain import QUARANTINE, corticals, warn_of_late_pin
from daimon.streams.kafka.cluster import Message, key_hash
from daimon.streams.kafka.lane import CheckpointedLane, Fetched
from daimon.streams.kafka.topics import OUTPUTS, PUBLIC

#: A stale owner's last words can come after the true end of a topic, so look a little way back.
_RECORDS_SEARCHED = 8
_encode = msgspec.json.Encoder().encode


class FoldLane(CheckpointedLane):
    stage: Stage
    reader: wire.Reader[list[Any]] = wire.Reader(list[AffectItem])

    @abstractmethod
    def make_stage(self, quarantined: set[str]) -> Stage: ...

    async def restore(self) -> None:
        await self.load()
        key = QUARANTINE.format(self.role)
        self.stage = self.make_stage({o.decode() for o in (await self.cluster.notes(key))[key]})
        self.read, self.written = self.position.read, self.position.written
        #: How many items the output topic has, and how many of them were ever checkpointed.
        self.published = self.settled = 0
        if self.role in OUTPUTS:
            self.output = self.cluster.topics.name(OUTPUTS[self.role])
            await self._find_published()

    async def _find_published(self) -> None:
        partition = TopicPartition(self.output, self.partition)
        async for record in self.cluster.read(partition, last=_RECORDS_SEARCHED):
            sealed = wire.envelope(record.value, f"a record of {self.output}")
            self.published = max(self.published, sealed.first + sealed.count)
            self.settled = max(self.settled, sealed.settled)

    @property
    def ready(self) -> bool:
        return self.written >= self.published

    async def step(self, fetched: dict[str, Fetched]) -> None:
        fed = False
        for topic, (records, next_offset, _) in fetched.items():
            if fed := bool(records):
                await self.fold(records)
                self.wanted[topic] = next_offset
                await self.settle()
                self.meter.observe_delay(records[0].timestamp)
        self.meter.restoring.set(max(0, self.published - self.written))
        await self.upkeep(fed=fed)

    async def fold(self, records: list[ConsumerRecord]) -> None:
        for out in self.stage.run(item for record in records for item in self.fresh(record)):
            await self._emit(out)
            self.meter.progress()

    def fresh(self, record: ConsumerRecord) -> list[Any]:
        sealed = wire.envelope(record.value, f"offset {record.offset} of {record.topic}")
        new = self.unseen(sealed, self.read, record)
        self.read += new
        self.meter.items.inc(new)
        return self.reader.read(sealed)[-new:] if new else []

    async def _emit(self, out: list[Any]) -> None:
        first = max(self.written, self.published)
        unsent = out[first - self.written :]
        self.written += len(out)
        if unsent:
            # An owner that wakes from a long pause must stop here, and not only at its commit:
            # a whole poll of repeats would hide the true end of the topic from the next restore.
            if self._verify.due():
                await self.store.verify()
            await self.publish(unsent, first)
        else:
            await asyncio.sleep(0)  # Let other lanes run during a long rebuild.

    async def publish(self, items: list[Any], first: int) -> None:
        records = wire.seal_numbered(items, first, self.position.written)
        await self.cluster.send(self.output, self.partition, ((None, r, []) for r in records))

    async def settle(self) -> None:
        """Called after each poll's output has been acknowledged."""

    def reached(self) -> Position:
        offsets = dict(self.wanted)
        return replace(self.position, offsets=offsets, read=self.read, written=self.written)


class AppraisalLane(FoldLane):
    def make_stage(self, quarantined: set[str]) -> Stage:
        self._high_water = HighWater(self.tables)
        return Appraisal(self.tables, quarantined)

    def fresh(self, record: ConsumerRecord) -> list[Any]:
        # Here `read` counts the journal's records, which no one but intake writes.
        if record.offset != self.read:
            raise StageFailed(
                f"{self} expected offset {self.read} of {record.topic} but found "
                f"{record.offset}: part of the journal has been deleted"
            )
        self.read += 1
        where = f"offset {record.offset} of {record.topic}"
        items = self._high_water.fresh(wire.journal_items(record.value, where))
        self.meter.items.inc(len(items))
        if items and type(items[0]) is Configure:
            warn_of_late_pin(items[0], self.stage.settings)
        return items


class ContagionLane(FoldLane):
    def make_stage(self, quarantined: set[str]) -> Stage:
        return Contagion(self.tables, quarantined)


class MoodLane(FoldLane):
    """The only writer of cortical state, which it holds back while it is behind its own log."""

    def make_stage(self, quarantined: set[str]) -> Stage:
        self._mood = Mood(self.tables, quarantined)
        return self._mood

    async def restore(self) -> None:
        await super().restore()
        self._offered = False
        if self.settled > self.written:
            await self.store.withdraw(list(self._mood.minds))
        await self._offer()

    async def publish(self, items: list[Any], first: int) -> None:
        # Subscribers first: then whatever is in the log has been announced, and a rebuild that
        # skips what the log has announces nothing twice.
        routed: dict[tuple[str, int], list[Message]] = {}
        for topic, key, value in self._public(items):
            partition = key_hash(key) % self.cluster.counts[topic]
            routed.setdefault((topic, partition), []).append((key, value, []))
        await self.cluster.send_all(routed)
        await super().publish(items, first)

    def _public(self, items: list[Any]) -> Iterator[tuple[str, bytes, bytes]]:
        name = self.cluster.topics.name
        topics = {kind: name(short) for kind, short in PUBLIC.items()}
        for item in items:
            if type(item) is Row:
                for output in announce(item):
                    yield topics[type(output)], item.golem.encode(), _encode(output)
            elif type(item) is DeadLetter:
                self.meter.dead_letters.inc()
                yield name("dead-letters"), item.id.encode(), _encode(as_event(item))
            elif type(item) is Alert:
                yield name("alerts"), item.id.encode(), _encode(as_event(item))

    async def settle(self) -> None:
        # Readers wait on this commit, so it is never put off.
        if self._offered:
            await self.commit(corticals(self._mood, self._mood.minds.changed))
        else:
            await self._offer()
            await self.commit()

    async def _offer(self) -> None:
        if self.ready:
            everyone = corticals(self._mood, self._mood.minds)
            await self.store.offer(everyone, self.cluster.partitions)
            self._offered = True
