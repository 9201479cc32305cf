"""Retrieval on Kafka: it reads the log's topic and writes replies.

Replies go out before the commit, so a crash can repeat one but not lose it.
"""

import asyncio
from collections.abc import Iterator
from typing import Any

import msgspec
from aiokafka import ConsumerRecord
from msgspec import Struct

from daimon.processors.mood.announce import as_event
from daimon.processors.retrieval import Retrieval
from daimon.processors.stage import Stage
from daimon.schemas.log import DeadLetter
from daimon.schemas.records import Lesson, SideItem
from daimon.schemas.requests import Reply
from daimon.schemas.times import MINUTE_MS
from daimon.streams import wire
from daimon.streams.chain import retrieval_for
from daimon.streams.clock import now_ms
from daimon.streams.kafka.cluster import NO_HEADERS, Message
from daimon.streams.kafka.folds import FoldLane
from daimon.streams.kafka.lane import Every, Fetched
from daimon.streams.kafka.topics import reply_key

#: Nobody waits longer for a reply, so a rebuild does not send older ones again.
_AWAITED_MS = 10 * MINUTE_MS
_EVICT_EVERY_S = 300.0
_WARM_EVERY_S = 1.0


class _Skipped(Struct, array_like=True, tag="Row", gc=False):
    """Stands for a row, which is most of the log and nothing to retrieval."""


class RetrievalLane(FoldLane):
    reader = wire.Reader(list[_Skipped | SideItem])

    def make_stage(self, quarantined: set[str]) -> Stage:
        self._retrieval: Retrieval = retrieval_for(
            self.tables, quarantined, self.services.config.data
        )
        self._evict, self._warm = Every(_EVICT_EVERY_S), Every(_WARM_EVERY_S)
        return self._retrieval

    async def fold(self, records: list[ConsumerRecord]) -> None:
        batches = [
            (record.timestamp, [item for item in self.fresh(record) if type(item) is not _Skipped])
            for record in records
        ]
        if all(type(item) is Lesson for _, items in batches for item in items):
            routed = list(self._answer(batches))
        else:  # On a thread, since embedding is slow and other roles may share this loop.
            routed = await asyncio.to_thread(lambda: list(self._answer(batches)))
        for topic in dict.fromkeys(topic for topic, _ in routed):
            messages = (message for name, message in routed if name == topic)
            await self.cluster.send(self.cluster.topics.name(topic), 0, messages)

    def _answer(self, batches: list[tuple[int, list[Any]]]) -> Iterator[tuple[str, Message]]:
        for written_ms, items in batches:
            out = [item for some in self.stage.run(items) for item in some]
            self.meter.progress()
            awaited = now_ms() - written_ms < _AWAITED_MS
            for item in out:
                if type(item) is Reply and awaited:
                    key = reply_key(item.golem, item.id)
                    yield "replies", (key, msgspec.json.encode(item), NO_HEADERS)
                elif type(item) is DeadLetter:
                    value = msgspec.json.encode(as_event(item))
                    yield "dead-letters", (item.id.encode(), value, NO_HEADERS)

    async def step(self, fetched: dict[str, Fetched]) -> None:
        await super().step(fetched)
        library, cold = self._retrieval.library, self._retrieval.cold
        if self._evict.due():
            library.evict_idle()
        if cold and not any(found.records for found in fetched.values()) and self._warm.due():
            await asyncio.to_thread(library.warm, cold.pop())
