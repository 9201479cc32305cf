"""Contagion on Kafka."""

from typing import Any

import faust
from aiokafka import ConsumerRecord

from daimon.processors.contagion.stage import ContagionStage
from daimon.schemas.records import AffectItem, Felt
from daimon.streams.journal import wire
from daimon.streams.kafka.internals import polls
from daimon.streams.kafka.worker.agent import stage_agent
from daimon.streams.kafka.worker.fold_task import RelayTask
from daimon.streams.topology import CONTAGION

_reader = wire.Reader(list[AffectItem])


class ContagionTask(RelayTask[Felt, Felt]):
    role = CONTAGION

    def make_stage(self, quarantined: set[str]) -> ContagionStage:
        return CONTAGION.fold(self.tables, quarantined)

    def new_items(self, record: ConsumerRecord) -> list[AffectItem]:
        return self.read_numbered(record, _reader)


@stage_agent(ContagionTask)
async def contagion(stream: faust.StreamT[Any]) -> None:
    """Passes every appraisal on, and adds what siblings catch from it."""
    async for poll in polls(stream):
        await poll.process()
