"""Intake on Kafka: from one partition of the input topics to every partition of the journal.

Fetched records are validated and queued by topic. `Merger` takes batches from the queues in each
client's order. The checkpoint holds each topic's first offset that is not journalled yet, so a
crash can journal an entry twice, and `AffectTask` then drops the duplicate.
"""

import time
from collections.abc import Mapping

from aiokafka import ConsumerRecord
from msgspec import json
from msgspec.structs import replace

from daimon.processors.intake.admit import Admitted, KeyedItem, admit
from daimon.processors.intake.merge import Merger
from daimon.processors.intake.text_extraction import TextExtractor
from daimon.schemas.checkpoint import StreamPosition
from daimon.schemas.parsing import parser_for
from daimon.schemas.records import Heartbeat, InputRecord, JournalEntry, SettingsChanged
from daimon.schemas.settings import Settings, UnstatedSettings, in_force, stored_settings
from daimon.schemas.views import SETTINGS
from daimon.streams.clock import now_ms
from daimon.streams.kafka.fetcher import FetchResult
from daimon.streams.kafka.journal import read_journal, write_journal
from daimon.streams.kafka.roles.affect.task import PipelineTask
from daimon.streams.kafka.topics import ORDER_HEADER, SOURCE_HEADER
from daimon.streams.kafka.worker.timing import IntervalTimer
from daimon.streams.stage_support import load_tables
from daimon.streams.topology import INTAKE

_BATCH_BYTES = 1_500_000
#: How long to wait for a client's missing sequence number, once every topic is read to its end.
_GAP_TIMEOUT_S = 10.0


class IntakeTask(PipelineTask):
    kind = INTAKE

    async def restore(self) -> None:
        if self.partition:
            await self.cluster.ensure_topics()  # An operator may have added this partition.
        self._expired_entries: list[KeyedItem] = []
        self.tables = load_tables(await self.load(self.context.committer))
        settings, changes = await self._settings()
        self._parser = parser_for(settings)
        self._text_extractor = TextExtractor()
        self._merger = Merger([topic for topic, _ in self.inputs], self.tables)
        self._producer = self.cluster.producer(str(self))
        self._queued_bytes = dict.fromkeys(self.next_offsets, 0)
        self._stuck_since_s: float | None = None
        self._made_progress = False
        self._heartbeat = IntervalTimer(self.services.config.heartbeat_interval)
        if first := [*changes, *self._expired_entries]:
            await write_journal(self.cluster, self._producer, first)
        self._journalled = self._next_to_journal()
        self.is_dirty = bool(self._expired_entries)

    async def _settings(self) -> tuple[Settings, list[KeyedItem]]:
        """Return the settings to parse with, and any journal item needed to put them in force."""
        configured = self.services.settings
        is_unstated = isinstance(configured, UnstatedSettings)
        journalled = await self._journalled_settings() if is_unstated else None
        settings = in_force(configured, journalled)
        return settings, [] if settings == journalled else [(SettingsChanged(settings), None)]

    async def _journalled_settings(self) -> Settings | None:
        if view := await self.services.redis.get(self.keys.view(SETTINGS)):
            return stored_settings(json.decode(view))
        latest = None  # The fleet is new, or Redis has been emptied.
        async for _, items in read_journal(self.cluster, 0):
            for item in items:
                if type(item) is SettingsChanged:
                    latest = item.settings
            self.metrics.record_progress()
        return latest

    def on_expired(self, topic: str, offsets: range) -> None:
        reason = f"offsets {offsets.start} to {offsets[-1]} expired before intake could read them"
        source = f"{topic}/{self.partition}"
        entry = JournalEntry(source, offsets[-1], now_ms(), b"", refused=reason)
        self._expired_entries.append((entry, ""))

    def has_room(self, topic: str) -> bool:
        return self._queued_bytes[topic] < _BATCH_BYTES

    @property
    def has_work(self) -> bool:
        return self._made_progress and not self.is_paused and any(self._merger.queues.values())

    @property
    def visible_offsets(self) -> Mapping[str, int]:
        return self._journalled

    async def add_fetched(self, topic: str, fetched: FetchResult) -> None:
        source = f"{topic}/{self.partition}"
        keep_content = self.services.config.keep_call_content
        inputs = (_input_record(source, record) for record in fetched.records)
        admitted = [admit(arrival, self._parser, keep_content=keep_content) for arrival in inputs]
        self._merger.add(topic, admitted)
        self._queued_bytes[topic] += _size(admitted)
        self.is_dirty = True
        if admitted:
            self.metrics.observe_delay(fetched.records[0].timestamp)

    async def journal(self) -> dict[int, tuple[list[int], bytes]]:
        """Append the next batch or a due heartbeat. Return each partition's offsets and record."""
        if self.is_paused:
            return {}
        backlogged = [topic for topic, end in self.ends.items() if self.next_offsets[topic] < end]
        items: list[KeyedItem] = [
            (item, record.partition_key)
            for record in self._take_batch(backlogged)
            for item in self._text_extractor.items_of(record)
        ]
        if items:
            self.is_dirty = True
            self.metrics.items.inc(sum(type(item) is JournalEntry for item, _ in items))
        elif not backlogged and self.partition == 0 and self._heartbeat.due():
            items = [(Heartbeat(now_ms()), None)]
        written = await write_journal(self.cluster, self._producer, items) if items else {}
        self._journalled = self._next_to_journal()
        return written

    def current_position(self) -> StreamPosition:
        return replace(self.position, offsets=self._next_to_journal())

    def _next_to_journal(self) -> dict[str, int]:
        return {
            topic: queue[0].entry.offset if queue else self.next_offsets[topic]
            for topic, queue in self._merger.queues.items()
        }

    def _take_batch(self, backlogged: list[str]) -> list[Admitted]:
        now_s = time.monotonic()
        give_up = self._stuck_since_s is not None and now_s - self._stuck_since_s > _GAP_TIMEOUT_S
        batch = self._merger.take(
            backlogged, max_bytes=_BATCH_BYTES, give_up=give_up, now_ms=now_ms()
        )
        self._made_progress = bool(batch)
        if batch or backlogged or not any(self._merger.queues.values()):
            self._stuck_since_s = None
        elif self._stuck_since_s is None:
            self._stuck_since_s = now_s
        if batch:
            self._queued_bytes = {t: _size(queue) for t, queue in self._merger.queues.items()}
        return batch


def _input_record(source: str, record: ConsumerRecord) -> InputRecord:
    arrival = InputRecord(source, record.offset, record.timestamp, record.value or b"")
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
