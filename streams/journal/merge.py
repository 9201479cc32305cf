"""Merges a partitioned journal into one sequence, which any number of partitions can import.

Fleet-wide items (prices, settings, heartbeats) are in every partition, so the partitions can be
aligned on them. An intake that crashes in mid-write can leave settings or a heartbeat in only some
partitions. An entry is retried until all of them have it.
"""

import logging
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress

from msgspec import msgpack

from daimon.processors.fold.dedup import HighWaterMarks
from daimon.processors.fold.tables import Tables
from daimon.processors.intake.admit import partition_key_of, partition_key_of_refused
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import partition_of
from daimon.schemas.parsing import Parser, parser_for
from daimon.schemas.records import Heartbeat, JournalEntry, SettingsChanged
from daimon.schemas.texts import Texts
from daimon.schemas.upgrade import UpgradeCutover
from daimon.streams.journal.store import JournalRecord

log = logging.getLogger(__name__)


#: The cutovers that an export inserts carry this in place of an upgrade's name.
EXPORT_CUTOVER_NAME = ""

_FleetWide = JournalEntry | SettingsChanged | Heartbeat
_Merged = _FleetWide | UpgradeCutover


def partition_key_of_entry(entry: JournalEntry, parser: Parser) -> str | None:
    """Return the key that intake chose. `parser` must have the settings that were then in force."""
    if not entry.refused:
        with suppress(InvalidInput):
            return partition_key_of(parser.parse_journalled(entry.payload))
    return partition_key_of_refused(entry.payload)


def partition_of_entry(entry: JournalEntry, parser: Parser, partitions: int) -> int:
    """A fleet-wide entry is assigned to the partition of the empty key."""
    if partitions <= 1:
        return 0
    return partition_of(partition_key_of_entry(entry, parser) or "", partitions)


def text_of(entry: JournalEntry, parser: Parser, texts: Sequence[Texts]) -> bytes | None:
    """Look up the entry's erasable text, given the texts of every partition."""
    key = entry.text_key
    return texts[partition_of_entry(entry, parser, len(texts))].get(key) if key else None


def _deduplicated(records: Iterable[JournalRecord]) -> Iterator[_Merged]:
    """Drop duplicate entries, settings that change nothing, and the records of earlier upgrades."""
    high_water = HighWaterMarks(Tables())
    settings = None
    for _, record in records:
        for item in high_water.drop_duplicates(record):
            if isinstance(item, JournalEntry | Heartbeat) or (
                type(item) is UpgradeCutover and item.upgrade == EXPORT_CUTOVER_NAME
            ):
                yield item
            elif type(item) is SettingsChanged and item.settings != settings:
                settings = item.settings
                yield SettingsChanged(settings)


def _identity(item: _FleetWide) -> Hashable:
    if isinstance(item, SettingsChanged):
        return msgpack.encode(item.settings)
    return item.origin if isinstance(item, JournalEntry) else item.wall_ms


def _is_still_to_come(item: _FleetWide, shared: _FleetWide) -> bool:
    """Whether the first partition, now at `shared`, can be counted on to reach `item` later."""
    if isinstance(item, Heartbeat):
        return isinstance(shared, Heartbeat) and item.wall_ms > shared.wall_ms
    return isinstance(item, JournalEntry) or isinstance(shared, Heartbeat)


class _LaterPartition:
    """A partition after the first. It is read up to each fleet-wide item of the first in turn."""

    def __init__(self, records: Iterable[JournalRecord]) -> None:
        self._items = _deduplicated(records)
        self._peeked: _Merged | None = None
        #: These count the fleet-wide items seen so far only in the first partition, or only here.
        self._only_in_first = Counter[Hashable]()
        self._only_here = Counter[Hashable]()
        self.disagreements = 0

    def until(self, shared: _FleetWide) -> Iterator[JournalEntry | UpgradeCutover]:
        wanted = _identity(shared)
        if _decrement(self._only_here, wanted):
            return
        while item := self._next():
            if isinstance(item, UpgradeCutover) or (
                isinstance(item, JournalEntry) and not item.copy
            ):
                yield item
            elif (found := _identity(item)) == wanted:
                return
            elif _decrement(self._only_in_first, found):
                continue
            elif _is_still_to_come(item, shared):
                self._peeked = item
                self._only_in_first[wanted] += 1
                self.disagreements += not isinstance(shared, Heartbeat)
                return
            else:
                self._only_here[found] += 1
                self.disagreements += not isinstance(item, Heartbeat)

    def rest(self) -> Iterator[JournalEntry | UpgradeCutover]:
        """Yield what remains, up to a fleet-wide event that the first partition did not have yet.

        An export of a running fleet thus never has an event without those that preceded it.
        """
        while item := self._next():
            if isinstance(item, UpgradeCutover):
                yield item
            elif isinstance(item, JournalEntry):
                if not item.copy:
                    yield item
                elif not _decrement(self._only_in_first, item.origin):
                    return

    def _next(self) -> _Merged | None:
        peeked = self._peeked
        self._peeked = None
        return peeked or next(self._items, None)


def _decrement(counts: Counter[Hashable], key: Hashable) -> bool:
    count = counts.pop(key, 0)
    if count > 1:
        counts[key] = count - 1
    return count > 0


def merge_partitions(partitions: Sequence[Iterable[JournalRecord]]) -> Iterator[_Merged]:
    """Every partition keeps its order. Where they differ on a fleet-wide item, the first wins."""
    later = [_LaterPartition(records) for records in partitions[1:]]
    parser = Parser()
    for item in _deduplicated(partitions[0]):
        if isinstance(item, SettingsChanged):
            parser = parser_for(item.settings)
        is_own = isinstance(item, JournalEntry) and partition_key_of_entry(item, parser) is not None
        if not (is_own or isinstance(item, UpgradeCutover)):
            for partition in later:
                yield from partition.until(item)
        yield item
    for partition in later:
        yield from partition.rest()
    if disagreements := sum(partition.disagreements for partition in later):
        log.warning(
            "partitions differ in %d places on the order of fleet-wide events or settings, as "
            "they can when several intakes write them; the first partition's order is used",
            disagreements,
        )
