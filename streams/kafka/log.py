"""Reads the log topic, and finds how much of the journal the log covers."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial

from aiokafka import ConsumerRecord

from daimon.processors.appraisal.outputs import event_id_of
from daimon.schemas.errors import InvalidInput, StageFailed
from daimon.schemas.log import DeadLetter, Row
from daimon.schemas.parsing import Parser, parser_for
from daimon.schemas.records import JournalEntry, LogItem, PendingRequest, SettingsChanged
from daimon.schemas.upgrade import JournalPosition, is_event_row
from daimon.schemas.versions import FORMAT_VERSION
from daimon.streams.journal import wire
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.kafka.journal import read_journal
from daimon.streams.log_scanner import LogCoverage

#: A former owner may still append duplicates of earlier items, so the highest sequence number is
#: searched for in this many records at the end, not only in the last.
_RECORDS_SEARCHED = 8

LOG_ITEMS = wire.BodyDecoder(list[LogItem])


def envelope_of(record: ConsumerRecord) -> wire.Envelope:
    return wire.envelope(record.value, f"offset {record.offset} of {record.topic}")


def count_new_items(envelope: wire.Envelope, seen: int, record: ConsumerRecord) -> int:
    """Count a log record's items after the first `seen` of the log. A gap raises `StageFailed`."""
    if envelope.first > seen:
        raise StageFailed(
            f"{record.topic} lacks items {seen} to {envelope.first - 1} of partition "
            f"{record.partition}: records are missing, most likely through retention"
        )
    return max(0, envelope.end - seen)


class LogPartition:
    """One partition of the log, as far as it was written when `find_end` was called."""

    def __init__(
        self, cluster: Cluster, partition: int, on_progress: Callable[[], None] = lambda: None
    ) -> None:
        self._on_progress = on_progress
        self._cluster = cluster
        self.tp = cluster.tp("log", partition)
        self._end = 0
        #: The envelope with the highest sequence number, or None if the log is empty.
        self.last: wire.Envelope | None = None

    async def find_end(self) -> "LogPartition":
        records = await self._cluster.read_last(
            self.tp, _RECORDS_SEARCHED, lambda record: not envelope_of(record).is_from_retrieval
        )
        self._end = records[-1].offset + 1 if records else 0
        numbered = [
            envelope for envelope in map(envelope_of, records) if not envelope.is_from_retrieval
        ]
        self.last = max(reversed(numbered), key=lambda envelope: envelope.end, default=None)
        return self

    @property
    def next_number(self) -> int:
        return self.last.end if self.last else 0

    async def batches(self) -> AsyncGenerator[list[tuple[int, LogItem]], None]:
        """Yield each record's new items, retrieval's included, with their sequence numbers."""
        seen = dead_letters_end = 0
        async with aclosing(self._cluster.read(self.tp, 0, self._end)) as records:
            async for record in records:
                envelope = envelope_of(record)
                start = dead_letters_end if envelope.is_from_retrieval else seen
                seen += count_new_items(envelope, seen, record)
                numbered = enumerate(LOG_ITEMS.read(envelope), envelope.first)
                yield [(number, item) for number, item in numbered if number >= start]
                if envelope.is_from_retrieval:
                    dead_letters_end = max(dead_letters_end, envelope.first + 1)
                await self._yield_to_loop()

    async def _yield_to_loop(self) -> None:
        self._on_progress()
        await asyncio.sleep(0)  # Other partitions may be waiting on the same loop.

    async def first_format(self) -> int:
        async with aclosing(self._cluster.read(self.tp, 0, self._end)) as records:
            first = await anext(records, None)
        return envelope_of(first).format_version if first else FORMAT_VERSION

    async def coverage(self) -> LogCoverage:
        if self.last is None:
            return LogCoverage(JournalPosition(0), 0, has_events=True)
        if self.last.covered:
            offset, number = self.last.covered
            return LogCoverage(JournalPosition(offset), number, has_events=True)
        return await self._match_with_journal()

    async def _match_with_journal(self) -> LogCoverage:
        """Infer the coverage of a log from before format 3, whose records do not state it.

        If the log ends with a dead letter or a request, that names the last covered journal entry.
        A row names no entry, and one entry can produce many rows. So the cut is before the first
        entry that could have produced the last row, and the tail starts at that entry's first
        possible row.
        """
        last: tuple[int, Row | str] | None = None
        refused = set()
        async for batch in self.batches():
            for number, item in batch:
                if type(item) is Row and is_event_row(item):
                    last = (number, item)
                elif type(item) is PendingRequest:
                    last = (number, item.origin)
                elif type(item) is DeadLetter and item.payload:
                    last = (number, item.id)
                    refused.add(item.id)
        if last is None:
            return LogCoverage(JournalPosition(0), 0, has_events=False)
        number, target = last
        if isinstance(target, str):
            cut, _ = await self._find_entry(target, refused)
            after = JournalPosition(cut.offset, cut.index + 1)
            return LogCoverage(after, number + 1, has_events=False)
        while True:  # An earlier entry with the same time and id may have produced that row.
            cut, could_produce = await self._find_entry(target, refused)
            first, target = await self._first_row(could_produce)
            if first == number:
                return LogCoverage(cut, number, has_events=False)
            number = first

    async def _first_row(self, is_wanted: Callable[[Row], bool]) -> tuple[int, Row]:
        async with aclosing(self.batches()) as batches:
            async for batch in batches:
                for number, item in batch:
                    if type(item) is Row and is_wanted(item):
                        return number, item
        raise StageFailed(f"{self.tp.topic} changed while it was being read")

    async def _find_entry(
        self, wanted: Row | str, refused: set[str]
    ) -> tuple[JournalPosition, Callable[[Row], bool]]:
        """Find the first journal entry that has the origin, or could produce the row, `wanted`.

        Returns its position, and a test of whether that entry could produce another row.
        """
        parser = Parser()
        async with aclosing(read_journal(self._cluster, self.tp.partition)) as records:
            async for offset, items in records:
                for index, item in enumerate(items):
                    if type(item) is SettingsChanged:
                        parser = parser_for(item.settings)
                    elif type(item) is JournalEntry and (
                        item.origin == wanted
                        if isinstance(wanted, str)
                        else _could_produce(item, parser, refused, wanted)
                    ):
                        could_produce = partial(_could_produce, item, parser, refused)
                        return JournalPosition(offset, index), could_produce
                await self._yield_to_loop()
        raise StageFailed(
            f"partition {self.tp.partition} of {self.tp.topic} ends with an event that the "
            "journal does not have; import a backup under a new prefix"
        )


def _could_produce(entry: JournalEntry, parser: Parser, refused: set[str], row: Row) -> bool:
    if entry.at_ms != row.ts or entry.refused:
        return False
    try:
        event = parser.parse_journalled(entry.payload)
    except InvalidInput:
        return False
    return (
        (event.type, event_id_of(event, entry)) == (row.trigger, row.event_id)
        and event.golem in (None, row.golem)
        and (bool(event.golem) or getattr(event, "clade", None) in (None, row.clade))
        # A price at or below zero is a dead letter, and gives rows all the same.
        and (entry.origin not in refused or row.trigger == "market.price")
    )
