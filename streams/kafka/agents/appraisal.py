"""Appraisal on Kafka.

Between its items it writes the events that it accepted, for the materializer. Such a record counts
no items, so contagion passes over it, and it goes out with them, so it costs no request of its own.
"""

from collections.abc import Iterator
from typing import Any

import faust
from aiokafka import ConsumerRecord

from daimon.processors.appraisal.stage import AppraisalStage
from daimon.processors.fold.repeats import HighWater
from daimon.schemas.errors import StageFailed
from daimon.schemas.records import AcceptedBatch, Configure, Felt, JournalItem, Journalled
from daimon.streams.folds import report_rules_version
from daimon.streams.journal import wire
from daimon.streams.kafka.internals import polls
from daimon.streams.kafka.topics import ACCEPTED_KEY
from daimon.streams.kafka.worker.agent import stage_agent
from daimon.streams.kafka.worker.handover import Sealed, content_of
from daimon.streams.kafka.worker.view_task import ViewTask
from daimon.streams.topology import APPRAISAL


class AppraisalTask(ViewTask[Journalled, Felt]):
    role = APPRAISAL

    def make_stage(self, quarantined: set[str]) -> AppraisalStage:
        self._high_water = HighWater(self.tables)
        stage = APPRAISAL.fold(self.tables, quarantined)
        self._calls = stage.calls
        self._accepted = stage.accepted
        self._accepted.collect()
        self._unsent = AcceptedBatch(self.position.read, self.position.read, [])
        return stage

    async def whole_records(self, records: list[ConsumerRecord]) -> list[ConsumerRecord]:
        # The journal's items are not numbered, so here `read` counts its records and pieces.
        for record in records:
            if record.offset != self.read:
                raise StageFailed(
                    f"{self} expected offset {self.read} of {record.topic} but found "
                    f"{record.offset}: part of the journal has been deleted"
                )
            self.read += 1
        return await super().whole_records(records)

    def new_items(self, record: ConsumerRecord) -> Iterator[JournalItem]:
        sealed = wire.envelope(record.value, f"offset {record.offset} of {record.topic}")
        items = self._high_water.fresh(content_of(record, sealed, wire.JOURNAL))
        self.meter.items.inc(len(items))
        if items and type(items[0]) is Configure:
            report_rules_version(items[0], self.stage.journalled_settings)
        yield from items
        # The stage asks for an item only when it has folded the one before.
        self._unsent.end = record.offset + 1
        if events := self._accepted.take():
            self._unsent.events.append((record.offset, events))

    async def fold(self, records: list[ConsumerRecord]) -> None:
        await super().fold(records)
        self._unsent.end = self.read  # Past any pieces of a record that is not whole yet.
        if unsent := self._take_unsent():
            await self.check_fence()
            await self.write(unsent)

    async def after_fold(self) -> None:
        await super().after_fold()
        if self._calls.have_changed:
            await self.commit()  # An agent's next `vet` waits on this one.

    def seal(self, items: list[Felt | Configure], first: int) -> list[Sealed]:
        return super().seal(items, first) + self._take_unsent()

    def _take_unsent(self) -> list[Sealed]:
        batch = self._unsent
        if batch.start == batch.end:
            return []
        self._unsent = AcceptedBatch(batch.end, batch.end, [])
        return [Sealed(wire.seal(batch), batch, ACCEPTED_KEY)]


@stage_agent(AppraisalTask)
async def appraisal(stream: faust.StreamT[Any]) -> None:
    """Turns the journal's entries into emotions, dropping any that intake wrote twice."""
    async for poll in polls(stream):
        await poll.process()
