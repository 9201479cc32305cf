"""Intake on Kafka: from the input topics to the journal.

The commit order: write the journal, await the acks, then commit the offsets. A crash between
the two writes some entries again, and appraisal drops them by their source and offset.
"""

import asyncio
import time
from collections.abc import Iterable
from typing import Any, ClassVar

import faust
from aiokafka import ConsumerRecord
from msgspec.structs import replace

from daimon.processors.intake.admit import Admitted, Homed, admit
from daimon.processors.intake.merge import Merger
from daimon.schemas.checkpoint import StreamPosition
from daimon.schemas.parsing import parser_for
from daimon.schemas.records import Arrival, Configure, Entry, Heartbeat
from daimon.streams.clock import now_ms
from daimon.streams.kafka.internals import polls
from daimon.streams.kafka.journal import journal_records, write_journal
from daimon.streams.kafka.topics import ORDER_HEADER, SOURCE_HEADER
from daimon.streams.kafka.worker.agent import stage_agent
from daimon.streams.kafka.worker.handover import Sealed
from daimon.streams.kafka.worker.task import CheckpointedTask, Fetched
from daimon.streams.kafka.worker.timing import Every
from daimon.streams.topology import INTAKE

_BATCH_BYTES = 1_500_000
#: How long a client's missing number is waited for, once every topic has been read to its end.
_PATIENCE_S = 10.0
#: How long it waits for the stages in the same worker. One slow partition must not stop the rest.
_CHAIN_WAIT_S = 0.25
#: After a small batch, so that the next is larger. Each costs several requests, however small.
_LINGER_S = 0.005
_SMALL_BATCH = 10


class IntakeTask(CheckpointedTask):
    role = INTAKE
    # aiokafka has one fetch in flight for each broker. Intake alone often asks for only some of
    # its topics, and a long wait on those would hold up the others.
    fetch_options: ClassVar = {"fetch_max_wait_ms": 100}

    async def restore(self) -> None:
        if self.partition:
            await self.cluster.ensure_topics()  # The partition may be a new one.
        await self.load()
        self._parser = parser_for(self.services.settings)
        self._merger = Merger(list(self.next_offsets), self.tables)
        self._ends = {tp.topic: end for tp, end in (await self.cluster.ends(self.inputs)).items()}
        self._queued_bytes = dict.fromkeys(self.next_offsets, 0)
        self._stuck_since_s: float | None = None
        self._took = False
        self._heartbeat = Every(self.services.config.heartbeat_interval)
        await self._write([(Configure(self.services.settings), None)])
        await self._report_expired()

    def wants_records(self, topic: str) -> bool:
        return self._queued_bytes[topic] < _BATCH_BYTES

    @property
    def busy(self) -> bool:
        return self._took and any(self._merger.queues.values())

    async def step(self, fetched: dict[str, Fetched]) -> None:
        for topic, (records, next_offset, end_offset) in fetched.items():
            source = f"{topic}/{self.partition}"
            admitted = [admit(_arrival(source, record), self._parser) for record in records]
            self._merger.add(topic, admitted)
            self._queued_bytes[topic] += _size(admitted)
            self.next_offsets[topic] = next_offset
            self._ends[topic] = max(self._ends[topic], end_offset)
        backlogged = [topic for topic, end in self._ends.items() if self.next_offsets[topic] < end]
        batch = self._take(backlogged)
        if batch:
            await self._write((record.entry, record.home) for record in batch)
            self.meter.items.inc(len(batch))
        elif not backlogged and not self.partition and self._heartbeat.due():
            await self._write([(Heartbeat(now_ms()), None)])
        for records, _, _ in fetched.values():
            if records:
                self.meter.observe_delay(records[0].timestamp)
        await self.finish_step(fed=bool(batch))
        if 0 < len(batch) < _SMALL_BATCH and not backlogged:
            await asyncio.sleep(_LINGER_S)

    def reached(self) -> StreamPosition:
        offsets = {
            topic: queue[0].entry.offset if queue else self.next_offsets[topic]
            for topic, queue in self._merger.queues.items()
        }
        return replace(self.position, offsets=offsets)

    async def _write(self, items: Iterable[Homed]) -> None:
        cluster = self.cluster
        if any(cluster.counts[topic] > 1 for topic in self.next_offsets):
            # Other intakes write the same partitions, so appraisal has to fetch in any case.
            await write_journal(cluster, items)
            return
        topic = cluster.topics.name(self.role.writes[0])
        records = journal_records(cluster, items)
        handover = self.services.handover
        await handover.write(topic, {p: [Sealed(*record)] for p, record in records.items()})
        await handover.wake(topic, records, _CHAIN_WAIT_S)

    def _take(self, backlogged: list[str]) -> list[Admitted]:
        now_s = time.monotonic()
        give_up = self._stuck_since_s is not None and now_s - self._stuck_since_s > _PATIENCE_S
        batch = self._merger.take(
            backlogged, max_bytes=_BATCH_BYTES, give_up=give_up, now_ms=now_ms()
        )
        self._took = bool(batch)
        if batch or backlogged or not any(self._merger.queues.values()):
            self._stuck_since_s = None
        elif self._stuck_since_s is None:
            self._stuck_since_s = now_s
        if batch:
            self._queued_bytes = {t: _size(queue) for t, queue in self._merger.queues.items()}
        return batch

    async def _report_expired(self) -> None:
        for partition, start in (await self.cluster.starts(self.inputs)).items():
            if (missing_from := self.next_offsets[partition.topic]) < start:
                reason = (
                    f"offsets {missing_from} to {start - 1} expired before intake could read them"
                )
                source = f"{partition.topic}/{self.partition}"
                gap = Entry(source, start - 1, now_ms(), b"", refused=reason)
                await self._write([(gap, "")])
                self.next_offsets[partition.topic] = start


def _arrival(source: str, record: ConsumerRecord) -> Arrival:
    arrival = Arrival(source, record.offset, record.timestamp, record.value or b"")
    for name, value in record.headers:
        if name == ORDER_HEADER and value:
            client, _, number = value[:100].decode(errors="replace").rpartition(":")
            if number.isascii() and number.isdigit() and len(number) < 19:
                arrival.client = client
                arrival.number = int(number)
        elif name == SOURCE_HEADER and value:
            arrival.label = value[:1_000].decode(errors="replace")
    return arrival


def _size(records: list[Admitted]) -> int:
    return sum(record.size for record in records)


@stage_agent(IntakeTask)
async def intake(stream: faust.StreamT[Any]) -> None:
    """Checks and stamps what users publish, and journals it in one order."""
    async for poll in polls(stream):
        await poll.process()
