"""The materializer: the log's topic into the warehouse, whose manifest holds its position.

The rows of `events` come from appraisal, in `appraised`. Where that topic lacks some, because they
have expired or an earlier release wrote it, they are made again from the journal.
"""

import asyncio
import logging
import socket
import time
from contextlib import suppress
from typing import Any, ClassVar

import faust
import msgspec
from aiokafka import ConsumerRecord

from daimon.schemas.errors import StageFailed
from daimon.schemas.log import DeadLetter
from daimon.schemas.records import AcceptedBatch, LogItem
from daimon.state.redis.keys import Keys
from daimon.state.warehouse.writer import Warehouse, warehouse_of
from daimon.streams.journal import wire
from daimon.streams.kafka.internals import polls
from daimon.streams.kafka.topics import ACCEPTED_KEY
from daimon.streams.kafka.worker.agent import stage_agent
from daimon.streams.kafka.worker.copier import Copier
from daimon.streams.kafka.worker.handover import content_of
from daimon.streams.kafka.worker.refold import Refold
from daimon.streams.kafka.worker.task import Fetched, Task
from daimon.streams.topology import APPRAISAL, MATERIALIZER

log = logging.getLogger(__name__)

#: Each commit makes files, so rows gather until there are this many, until none has come to any
#: of the worker's partitions for a moment, or until the task's turn.
_COMMIT_ROWS = 20_000
#: Turns are spaced so that commits take this share of a worker's time, within these bounds.
_COMMIT_SHARE = 0.1
_SOONEST_COMMIT_S = 2.0
#: `flush` may wait this long under a steady load.
_LATEST_COMMIT_S = 5.0
_reader = wire.Reader(list[LogItem])
_letters = wire.Reader(tuple[DeadLetter])
_batches = wire.Reader(AcceptedBatch)


class MaterializerTask(Task):
    role = MATERIALIZER
    # Nobody waits on it by the millisecond, so let records gather.
    fetch_options: ClassVar = {"fetch_max_wait_ms": 100, "fetch_min_bytes": 1024 * 1024}

    async def restore(self) -> None:
        config = self.services.config
        root = warehouse_of(config.data)
        self._warehouse = await asyncio.to_thread(
            Warehouse, root, self.partition, self.cluster.history, keep_days=config.keep_rows_days
        )
        self._appraised = self.cluster.topics.name(APPRAISAL.writes[0])
        self._refold: Refold | None = None
        self._copier = Copier(self.services, self.partition, self._warehouse)
        self._timing = self.services.warehouse_timing
        #: When its next commit is due, if it has anything to commit; and how long the last took.
        self._turn_s: float | None = None
        self._commit_s = 0.0
        await self.resume_at(self._warehouse.manifest.position.offsets)
        await self._copy_position_to_redis()

    def stop(self) -> None:
        self._copier.stop()

    def wants_records(self, topic: str) -> bool:
        return topic != self._appraised or not self._refold

    @property
    def busy(self) -> bool:
        return self._refold is not None

    async def step(self, fetched: dict[str, Fetched]) -> None:
        for topic, found in fetched.items():
            await (self._add_events if topic == self._appraised else self._add_log)(topic, found)
        if self._refold and await self._refold.advance(self._warehouse):
            self._refold = None
        self._copier.advance()
        fed = self.busy or any(found.records for found in fetched.values())
        is_due = self._timing.pause.has_come(fed=fed) or self._has_turn_come()
        if is_due or self._warehouse.pending >= _COMMIT_ROWS:
            await self.checkpoint()
        if self._verify.due():
            self._warehouse.verify()
            await self._copy_position_to_redis()

    async def _add_log(self, topic: str, found: Fetched) -> None:
        warehouse = self._warehouse
        for record in await self.cluster.whole_records(found.records):
            sealed = wire.envelope(record.value, f"offset {record.offset} of {topic}")
            if new := self.unseen(sealed, warehouse.read, record):
                warehouse.add(sealed.first, content_of(record, sealed, _reader))
                self.meter.items.inc(new)
            elif not sealed.count:
                warehouse.add_letter(sealed.first, *_letters.read(sealed))
            await self._passed(record)
        if found.records:
            self.next_offsets[topic] = found.records[-1].offset + 1  # It may be a piece.
            self.meter.observe_delay(found.records[0].timestamp)

    async def _add_events(self, topic: str, found: Fetched) -> None:
        warehouse = self._warehouse
        records = []
        # If a record's first pieces have expired, that is a gap like any other.
        with suppress(StageFailed):
            ours = (record for record in found.records if record.key == ACCEPTED_KEY)
            records = await self.cluster.whole_records(ours)
        for record in records:
            sealed = wire.envelope(record.value, f"offset {record.offset} of {topic}")
            batch = content_of(record, sealed, _batches)
            if batch.start > warehouse.journalled:
                log.info("%s fills `events` from the journal", self, extra=self.fields)
                skipped = await self.services.quarantines.of(APPRAISAL.name, self.partition)
                self._refold = Refold(self.cluster, self.partition, skipped, batch.start)
                self.next_offsets[topic] = record.offset
                return
            for offset, events in (*batch.events, (batch.end - 1, [])):
                warehouse.add_events(offset, events)
            await self._passed(record)
        self.next_offsets[topic] = found.next_offset

    async def _passed(self, record: ConsumerRecord) -> None:
        self.next_offsets[record.topic] = record.offset + 1
        if self._warehouse.pending >= _COMMIT_ROWS:
            await self.checkpoint()

    @property
    def _has_news(self) -> bool:
        return self.next_offsets != self.committed or bool(self._warehouse.pending)

    def _has_turn_come(self) -> bool:
        if self._turn_s is None and self._has_news:
            self._turn_s = self._timing.commits.book(
                self._commit_s / _COMMIT_SHARE,
                soonest_s=_SOONEST_COMMIT_S,
                latest_s=_LATEST_COMMIT_S,
            )
        return self._turn_s is not None and time.monotonic() >= self._turn_s

    async def checkpoint(self) -> None:
        if self._has_news:
            started_s = time.monotonic()
            await asyncio.to_thread(self._warehouse.commit, dict(self.next_offsets))
            self._commit_s = time.monotonic() - started_s
            self.meter.commit_seconds.observe(self._commit_s)
            self._turn_s = None
            self.committed = dict(self.next_offsets)
            await self._copy_position_to_redis()

    async def _copy_position_to_redis(self) -> None:
        """For `status`, which may run where the warehouse is not."""
        await self.services.redis.hset(
            Keys(self.services.config.prefix).task(self.role.name, self.partition),
            mapping={
                "position": msgspec.json.encode(self._warehouse.manifest.position),
                "host": socket.gethostname(),
                "folder": str(self._warehouse.folder.resolve()),
            },
        )


@stage_agent(MaterializerTask)
async def materializer(stream: faust.StreamT[Any]) -> None:
    """Writes the log as Parquet parts, for DuckDB."""
    async for poll in polls(stream):
        await poll.process()
