"""Retrieval on Kafka: it reads the log's topic and writes replies.

Its dead letters also go back to the log, outside the numbering of its items, which is how they
reach the warehouse and every rebuild of it.

Replies go out before the commit, so a crash can repeat one but not lose it.
"""

import asyncio
from collections.abc import Iterator
from typing import Any

import faust
import msgspec
from aiokafka import ConsumerRecord
from msgspec import Struct

from daimon.processors.mood.announce import as_event
from daimon.processors.retrieval.stage import RetrievalStage
from daimon.schemas.log import DeadLetter, Row
from daimon.schemas.records import Configure, Lesson, Logged, SideItem
from daimon.schemas.requests import Reply
from daimon.schemas.times import MINUTE_MS
from daimon.streams.clock import now_ms
from daimon.streams.folds import Numbered, answers, retrieval_for
from daimon.streams.journal import wire
from daimon.streams.kafka.internals import polls
from daimon.streams.kafka.pieces import NO_HEADERS, Message
from daimon.streams.kafka.topics import reply_key
from daimon.streams.kafka.worker.agent import stage_agent
from daimon.streams.kafka.worker.fold_task import FoldTask
from daimon.streams.kafka.worker.task import Fetched
from daimon.streams.kafka.worker.timing import Every
from daimon.streams.topology import RETRIEVAL

#: Nobody waits longer for a reply, so a rebuild does not send older ones again.
_AWAITED_MS = 10 * MINUTE_MS
_EVICT_EVERY_S = 300.0
_WARM_EVERY_S = 1.0


class _Skipped(Struct, array_like=True, tag="Row", gc=False):
    """Stands for a row, which is most of the log and nothing to retrieval."""


#: As they are fetched, and as they are handed on.
_ROWS = (_Skipped, Row)
_reader: wire.Reader[list[_Skipped | SideItem | Configure]] = wire.Reader(
    list[_Skipped | SideItem | Configure]
)


class RetrievalTask(FoldTask[Logged, Reply]):
    role = RETRIEVAL

    def make_stage(self, quarantined: set[str]) -> RetrievalStage:
        self._retrieval: RetrievalStage = retrieval_for(
            self.tables, quarantined, self.services.config.data
        )
        self._evict = Every(_EVICT_EVERY_S)
        self._warm = Every(_WARM_EVERY_S)
        return self._retrieval

    async def fold(self, records: list[ConsumerRecord]) -> None:
        batches = [(record.timestamp, self._side_items(record)) for record in records]
        if all(type(item) is Lesson for _, items in batches for _, item in items):
            routed = list(self._answer(batches))
        else:  # On a thread, since embedding is slow and other roles may share this loop.
            routed = await asyncio.to_thread(lambda: list(self._answer(batches)))
        for topic in dict.fromkeys(topic for topic, _ in routed):
            messages = (message for name, message in routed if name == topic)
            partition = self.partition if topic == "log" else 0
            await self.cluster.send(self.cluster.topics.name(topic), partition, messages)

    def _side_items(self, record: ConsumerRecord) -> list[Numbered]:
        new = self.read_numbered(record, _reader)
        numbered = enumerate(new, self.read - len(new))
        return [(number, item) for number, item in numbered if not isinstance(item, _ROWS)]

    def _answer(self, batches: list[tuple[int, list[Numbered]]]) -> Iterator[tuple[str, Message]]:
        for written_ms, items in batches:
            for number, item in answers(self._retrieval, items):
                if isinstance(item, DeadLetter):
                    value = msgspec.json.encode(as_event(item))
                    yield "dead-letters", (item.id.encode(), value, NO_HEADERS)
                    if self._retrieval.tables_letters:
                        yield "log", (None, wire.seal([item], first=number), NO_HEADERS)
                elif now_ms() - written_ms < _AWAITED_MS:
                    key = reply_key(item.golem, item.id)
                    yield "replies", (key, msgspec.json.encode(item), NO_HEADERS)
            self.meter.progress()

    async def step(self, fetched: dict[str, Fetched]) -> None:
        await super().step(fetched)
        library = self._retrieval.library
        unembedded = self._retrieval.unembedded
        if self._evict.due():
            self._retrieval.evict_idle()
        if unembedded and not any(found.records for found in fetched.values()) and self._warm.due():
            await asyncio.to_thread(library.warm, unembedded.pop())


@stage_agent(RetrievalTask)
async def retrieval(stream: faust.StreamT[Any]) -> None:
    """Keeps memories and associations, and replies to every request."""
    async for poll in polls(stream):
        await poll.process()
