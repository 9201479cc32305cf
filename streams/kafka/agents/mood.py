"""Mood on Kafka: it writes the log, tells subscribers, and keeps cortical state in Redis."""

from collections.abc import Iterator
from typing import Any

import faust
import msgspec
from aiokafka import ConsumerRecord

from daimon.processors.mood.announce import announce, as_event
from daimon.processors.mood.stage import MoodStage
from daimon.schemas.log import Alert, DeadLetter, Row
from daimon.schemas.records import AffectItem, Felt, Logged, LogItem
from daimon.streams.journal import wire
from daimon.streams.kafka.cluster import key_hash
from daimon.streams.kafka.internals import polls
from daimon.streams.kafka.pieces import NO_HEADERS, Message
from daimon.streams.kafka.worker.agent import stage_agent
from daimon.streams.kafka.worker.view_task import ViewTask
from daimon.streams.topology import MOOD, PUBLIC

_reader = wire.Reader(list[AffectItem])
_encode = msgspec.json.Encoder().encode


class MoodTask(ViewTask[Felt, Logged]):
    role = MOOD

    def make_stage(self, quarantined: set[str]) -> MoodStage:
        return MOOD.fold(self.tables, quarantined)

    def new_items(self, record: ConsumerRecord) -> list[AffectItem]:
        return self.read_numbered(record, _reader)

    async def announce(self, items: list[LogItem]) -> None:
        routed: dict[tuple[str, int], list[Message]] = {}
        for topic, key, value in self._public(items):
            partition = key_hash(key) % self.cluster.counts[topic]
            routed.setdefault((topic, partition), []).append((key, value, NO_HEADERS))
        await self.cluster.send_all(routed)

    def _public(self, items: list[LogItem]) -> Iterator[tuple[str, bytes, bytes]]:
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

    async def after_fold(self) -> None:
        await super().after_fold()
        await self.commit()  # Readers wait on this one, so it is never put off.


@stage_agent(MoodTask)
async def mood(stream: faust.StreamT[Any]) -> None:
    """Folds own and caught feelings into moods and advice."""
    async for poll in polls(stream):
        await poll.process()
