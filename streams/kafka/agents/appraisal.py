"""Appraisal on Kafka."""

from typing import Any

import faust
from aiokafka import ConsumerRecord

from daimon.processors.appraisal.stage import AppraisalStage
from daimon.processors.fold.repeats import HighWater
from daimon.schemas.errors import StageFailed
from daimon.schemas.records import Configure, Felt, JournalItem, Journalled
from daimon.streams.folds import report_rules_version
from daimon.streams.journal import wire
from daimon.streams.kafka.internals import polls
from daimon.streams.kafka.worker.agent import stage_agent
from daimon.streams.kafka.worker.view_task import ViewTask
from daimon.streams.topology import APPRAISAL


class AppraisalTask(ViewTask[Journalled, Felt]):
    role = APPRAISAL

    def make_stage(self, quarantined: set[str]) -> AppraisalStage:
        self._high_water = HighWater(self.tables)
        return APPRAISAL.fold(self.tables, quarantined)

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

    def new_items(self, record: ConsumerRecord) -> list[JournalItem]:
        where = f"offset {record.offset} of {record.topic}"
        items = self._high_water.fresh(wire.journal_items(record.value, where))
        self.meter.items.inc(len(items))
        if items and type(items[0]) is Configure:
            report_rules_version(items[0], self.stage.journalled_settings)
        return items


@stage_agent(AppraisalTask)
async def appraisal(stream: faust.StreamT[Any]) -> None:
    """Turns the journal's entries into emotions, dropping any that intake wrote twice."""
    async for poll in polls(stream):
        await poll.process()
