"""Reading the log's topic, and finding how far it covers the journal."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial

from aiokafka import ConsumerRecord, TopicPartition

from daimon.processors.appraisal.accepted import event_id_of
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

#: An owner that has lost its partition may still append repeats of earlier items. So the highest
#: item number is looked for in the last few records, and not only in the very last.
_RECORDS_SEARCHED = 8

LOG_ITEMS = wire.BodyDecoder(list[LogItem])


def envelope_of(record: ConsumerRecord) -> wire.Envelope:
    return wire.envelope(record.value, f"offset {record.offset} of {record.topic}")


class LogPartition:
    """One partition of the log, as far as it was written when `find_end` was called."""

    def __init__(
        self, cluster: Cluster, partition: int, on_progress: Callable[[], None] = lambda: None
    ) -> None:
        self._on_progress = on_progress
        self._cluster = cluster
        self.tp = TopicPartition(cluster.topics.name("log"), partition)
        self._end = 0
        #: The envelope of the record that reaches furthest. None if the log is empty.
        self.last: wire.Envelope | None = None

    async def find_end(self) -> "LogPartition":
        records = await self._cluster.read_last(
            self.tp, _RECORDS_SEARCHED, lambda record: not envelope_of(record).is_dead_letter
        )
        self._end = records[-1].offset + 1 if records else 0
        numbered = [each for each in map(envelope_of, records) if not each.is_dead_letter]
        self.last = max(reversed(numbered), key=lambda each: each.end, default=None)
        return self

    @property
    def next_number(self) -> int:
        return self.last.end if self.last else 0

    async def batches(self) -> AsyncGenerator[list[tuple[int, LogItem]], None]:
        """Every item once, with its number, a record at a time. Retrieval's letters too."""
        read = side_records_end = 0
        async with aclosing(self._cluster.read(self.tp, 0, self._end)) as records:
            async for record in records:
                envelope = envelope_of(record)
                if envelope.first > read:
                    raise StageFailed(
                        f"{record.topic} lacks items {read} to {envelope.first - 1} of partition "
                        f"{record.partition}: records are missing, most likely through retention"
                    )
                start = side_records_end if envelope.is_dead_letter else read
                numbered = enumerate(LOG_ITEMS.read(envelope), envelope.first)
                yield [(number, item) for number, item in numbered if number >= start]
                if envelope.is_dead_letter:
                    side_records_end = max(side_records_end, envelope.first + 1)
                else:
                    read = max(read, envelope.end)
                await self._yield_to_loop()

    async def _yield_to_loop(self) -> None:
        self._on_progress()
        await asyncio.sleep(0)  # Other partitions may be waiting on the same loop.

    async def first_format(self) -> int:
        """The format of its first record."""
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
        """For a log that does not say what it covers, as none did before format 3.

        Its last dead letter or request names an entry, which is then covered. Its last row does
        not, and may be one of many for an event. So the cut is before the first entry that can
        have given that row, and the tail starts at the first row which that entry can have given.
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
        number, marker = last
        if isinstance(marker, str):
            cut, _ = await self._find_entry(marker, refused)
            return LogCoverage(
                JournalPosition(cut.offset, cut.index + 1), number + 1, has_events=False
            )
        while True:  # An earlier entry with the same time and id can have given that first row.
            cut, could_produce = await self._find_entry(marker, refused)
            first, marker = await self._first_row(could_produce)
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
        """The place of the first entry with that origin, or that can have given that row.

        It comes with a test of whether the entry can have given another row.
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
                        return JournalPosition(offset, index), partial(
                            _could_produce, item, parser, refused
                        )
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
