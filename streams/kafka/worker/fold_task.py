"""The task of a stage that folds its input.

The order: fold, produce, await the acks, and only then commit changed state and offsets in one
fenced script, which may cover several polls. Output items are numbered densely, so what is folded
again after a crash has the same numbers: it is not sent if the topic already has it, and is
dropped by the reader if it was.
"""

import asyncio
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar

from aiokafka import ConsumerRecord, TopicPartition
from msgspec.structs import replace

from daimon.processors.fold.stage import In, Out, Stage
from daimon.schemas.checkpoint import StreamPosition
from daimon.schemas.errors import RecordFailed
from daimon.schemas.log import DeadLetter
from daimon.schemas.records import Configure
from daimon.streams.journal import wire
from daimon.streams.kafka.worker.handover import Sealed, content_of
from daimon.streams.kafka.worker.task import CheckpointedTask, Fetched
from daimon.streams.topology import FoldRole

#: An owner that has lost its partition may still append repeats of earlier items. So the highest
#: item number is looked for in the last few records, and not only in the very last.
_RECORDS_SEARCHED = 8
#: How long it waits for the next stage in the same worker.
_PATIENCE_S = 5.0

T = TypeVar("T")


class FoldTask(CheckpointedTask, Generic[In, Out]):
    role: ClassVar[FoldRole[Any]]
    stage: Stage[In, Out]

    @abstractmethod
    def make_stage(self, quarantined: set[str]) -> Stage[In, Out]: ...

    @abstractmethod
    async def fold(self, records: list[ConsumerRecord]) -> None:
        """Run the stage, and send what follows."""

    async def restore(self) -> None:
        await self.load()
        quarantined = await self.services.quarantines.of(self.role.name, self.partition)
        self.stage = self.make_stage(quarantined)
        self.read = self.position.read
        self.written = self.position.written

    async def step(self, fetched: dict[str, Fetched]) -> None:
        fed = False
        for topic, (records, next_offset, _) in fetched.items():
            if fed := bool(records):
                await self.check_fence()
                try:
                    await self.fold(await self.whole_records(records))
                except RecordFailed as failure:
                    await self.store.note_failure(failure.origin)
                    raise
                self.next_offsets[topic] = next_offset
                await self.after_fold()
                await self.hand_on()
                self.meter.observe_delay(records[0].timestamp)
        await self.finish_step(fed=fed)

    async def whole_records(self, records: list[ConsumerRecord]) -> list[ConsumerRecord]:
        return await self.cluster.whole_records(records)

    async def after_fold(self) -> None:
        """Called once each poll's output has been acknowledged."""

    async def hand_on(self) -> None:
        """Let the next stage in this worker take up what has been written."""

    def read_numbered(self, record: ConsumerRecord, reader: wire.Reader[list[T]]) -> list[T]:
        """The items of `record` that have not been read before."""
        sealed = wire.envelope(record.value, f"offset {record.offset} of {record.topic}")
        new = self.unseen(sealed, self.read, record)
        self.read += new
        self.meter.items.inc(new)
        return content_of(record, sealed, reader)[-new:] if new else []

    def reached(self) -> StreamPosition:
        offsets = dict(self.next_offsets)
        return replace(self.position, offsets=offsets, read=self.read, written=self.written)


class RelayTask(FoldTask[In, Out]):
    """A fold whose output is numbered, and written to a topic for the next stage."""

    is_waited_for = True

    @abstractmethod
    def new_items(self, record: ConsumerRecord) -> Iterable[In | Configure]: ...

    async def restore(self) -> None:
        await super().restore()
        self.output = self.cluster.topics.name(self.role.writes[0])
        #: How many items the output topic has, and how many of them were ever checkpointed.
        self.published = 0
        self.settled = 0
        await self._find_published()

    async def _find_published(self) -> None:
        partition = TopicPartition(self.output, self.partition)

        def opened(record: ConsumerRecord) -> wire.Envelope:
            return wire.envelope(record.value, f"a record of {self.output}")

        # Retrieval's dead letters in the log, and appraisal's accepted events, are not numbered.
        last = await self.cluster.read_last(
            partition, _RECORDS_SEARCHED, lambda r: opened(r).count > 0
        )
        for sealed in map(opened, last):
            self.published = max(self.published, sealed.first + sealed.count)
            self.settled = max(self.settled, sealed.settled)

    @property
    def ready(self) -> bool:
        return self.written >= self.published

    async def step(self, fetched: dict[str, Fetched]) -> None:
        await super().step(fetched)
        self.meter.restoring.set(max(0, self.published - self.written))

    async def hand_on(self) -> None:
        await self.services.handover.wake(self.output, [self.partition], _PATIENCE_S)

    async def fold(self, records: list[ConsumerRecord]) -> None:
        items = (item for record in records for item in self.new_items(record))
        with self.services.warehouse_timing.pause.put_off():
            for number, outputs in enumerate(self.stage.run(items)):
                if number:
                    await self.hand_on()
                await self._emit(outputs)
                self.meter.progress()

    async def _emit(self, outputs: list[Out | DeadLetter | Configure]) -> None:
        first = max(self.written, self.published)
        unsent = outputs[first - self.written :]
        self.written += len(outputs)
        if unsent:
            # An owner that wakes from a long pause must stop here, and not only at its commit:
            # a whole poll of repeats would hide the true end of the topic from the next restore.
            await self.check_fence()
            with self.stage.naming_unencodable(wire.encode):
                await self.publish(unsent, first)
        else:
            await asyncio.sleep(0)  # Let other tasks run during a long rebuild.

    async def announce(self, items: list[Out | DeadLetter | Configure]) -> None:
        """Send what else follows from `items`. Whatever the output topic has was then announced,
        so a rebuild that skips those items announces nothing twice."""

    async def publish(self, items: list[Out | DeadLetter | Configure], first: int) -> None:
        # Encoded before anything is sent, so that nobody hears of a record that must be skipped.
        records = self.seal(items, first)
        await self.announce(items)
        await self.write(records)

    def seal(self, items: list[Out | DeadLetter | Configure], first: int) -> list[Sealed]:
        return [Sealed(*each) for each in wire.seal_numbered(items, first, self.position.written)]

    async def write(self, records: list[Sealed]) -> None:
        await self.services.handover.write(self.output, {self.partition: records})
