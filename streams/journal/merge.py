"""A partitioned journal as one sequence, which any number of partitions can take up again.

What is for the whole fleet (prices, settings, heartbeats) stands in every partition, so the
partitions can be lined up on those items. An intake that dies in mid-write can leave settings or a
heartbeat in some partitions only. An entry is written again until all of them have it.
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


#: In place of an upgrade's name, in the handovers that an export adds.
OF_THE_EXPORT = ""

_Shared = JournalEntry | SettingsChanged | Heartbeat
_Merged = _Shared | UpgradeCutover


def partition_key_of_entry(entry: JournalEntry, parser: Parser) -> str | None:
    """As intake chose it, if `parser` has the settings that were then in force."""
    if not entry.refused:
        with suppress(InvalidInput):
            return partition_key_of(parser.parse_journalled(entry.payload))
    return partition_key_of_refused(entry.payload)


def partition_of_entry(entry: JournalEntry, parser: Parser, partitions: int) -> int:
    """The first, for a fleet-wide one."""
    return (
        partition_of(partition_key_of_entry(entry, parser) or "", partitions)
        if partitions > 1
        else 0
    )


def text_of(entry: JournalEntry, parser: Parser, texts: Sequence[Texts]) -> bytes | None:
    """What is stored under the entry's key, given the texts of every partition."""
    key = entry.text_key
    return texts[partition_of_entry(entry, parser, len(texts))].get(key) if key else None


def _effective(records: Iterable[JournalRecord]) -> Iterator[_Merged]:
    """No repeated entry, no settings that change nothing, and nothing of earlier upgrades."""
    high_water = HighWaterMarks(Tables())
    settings = None
    for _, record in records:
        for item in high_water.drop_duplicates(record):
            if isinstance(item, JournalEntry | Heartbeat) or (
                type(item) is UpgradeCutover and item.upgrade == OF_THE_EXPORT
            ):
                yield item
            elif type(item) is SettingsChanged and item.settings != settings:
                settings = item.settings
                yield SettingsChanged(settings)


def _identity(item: _Shared) -> Hashable:
    if isinstance(item, SettingsChanged):
        return msgpack.encode(item.settings)
    return item.origin if isinstance(item, JournalEntry) else item.wall_ms


def _is_still_to_come(item: _Shared, shared: _Shared) -> bool:
    """Whether the first partition, now at `shared`, can be counted on to reach `item` later."""
    if isinstance(item, Heartbeat):
        return isinstance(shared, Heartbeat) and item.wall_ms > shared.wall_ms
    return isinstance(item, JournalEntry) or isinstance(shared, Heartbeat)


class _LaterPartition:
    """A partition after the first. It is read up to each fleet-wide item of the first in turn."""

    def __init__(self, records: Iterable[JournalRecord]) -> None:
        self._items = _effective(records)
        self._held: _Merged | None = None
        #: Fleet-wide items that only the first partition has had so far, and only this one.
        self._only_in_first = Counter[Hashable]()
        self._only_here = Counter[Hashable]()
        self.disagreements = 0

    def until(self, shared: _Shared) -> Iterator[JournalEntry | UpgradeCutover]:
        wanted = _identity(shared)
        if _take(self._only_here, wanted):
            return
        while item := self._next():
            if isinstance(item, UpgradeCutover) or (
                isinstance(item, JournalEntry) and not item.copy
            ):
                yield item
            elif (found := _identity(item)) == wanted:
                return
            elif _take(self._only_in_first, found):
                continue
            elif _is_still_to_come(item, shared):
                self._held = item
                self._only_in_first[wanted] += 1
                self.disagreements += not isinstance(shared, Heartbeat)
                return
            else:
                self._only_here[found] += 1
                self.disagreements += not isinstance(item, Heartbeat)

    def rest(self) -> Iterator[JournalEntry | UpgradeCutover]:
        """Up to any event that came after the first partition was read, so that a copy of a
        running fleet has nothing without what went before it."""
        while item := self._next():
            if isinstance(item, UpgradeCutover):
                yield item
            elif isinstance(item, JournalEntry):
                if not item.copy:
                    yield item
                elif not _take(self._only_in_first, item.origin):
                    return

    def _next(self) -> _Merged | None:
        held = self._held
        self._held = None
        return held or next(self._items, None)


def _take(counts: Counter[Hashable], key: Hashable) -> bool:
    count = counts.pop(key, 0)
    if count > 1:
        counts[key] = count - 1
    return count > 0


def merge_partitions(partitions: Sequence[Iterable[JournalRecord]]) -> Iterator[_Merged]:
    """Every partition keeps its order. Where they differ on a fleet-wide item, the first wins."""
    later = [_LaterPartition(records) for records in partitions[1:]]
    parser = Parser()
    for item in _effective(partitions[0]):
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
