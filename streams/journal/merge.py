"""A partitioned journal as one sequence, which any number of partitions can take up again.

What is for the whole fleet (prices, settings, heartbeats) stands in every partition, so the
partitions can be lined up on those items. An intake that dies in mid-write can leave settings or a
heartbeat in some partitions only. An entry is written again until all of them have it.
"""

import logging
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

from msgspec import msgpack

from daimon.processors.fold.repeats import HighWater
from daimon.processors.fold.tables import Tables
from daimon.processors.intake.admit import Homed, home_of
from daimon.schemas.errors import InvalidInput
from daimon.schemas.parsing import parser_for
from daimon.schemas.records import Configure, Entry, Heartbeat, JournalItem
from daimon.schemas.settings import Settings

log = logging.getLogger(__name__)


def homed(items: Iterable[JournalItem]) -> Iterator[Homed]:
    """Each item with whom it is for, by the settings then in force."""
    parser = parser_for(Settings())
    for item in items:
        home = None
        if type(item) is Configure:
            parser = parser_for(item.settings)
        elif type(item) is Entry:
            try:
                home = "" if item.refused else home_of(parser.parse(item.payload))
            except InvalidInput:
                home = ""
        yield item, home


def _effective(records: Iterable[list[JournalItem]]) -> Iterator[JournalItem]:
    """What appraisal acts on: no repeated entry, and no settings that change nothing."""
    high_water = HighWater(Tables())
    settings = None
    for record in records:
        for item in high_water.fresh(record):
            if type(item) is Configure:
                before = settings
                settings = item.applied_to(settings)
                if settings != before:
                    yield Configure(settings)
            else:
                yield item


def _identity(item: JournalItem) -> Hashable:
    if isinstance(item, Configure):
        return msgpack.encode(item.settings)
    return item.origin if isinstance(item, Entry) else item.wall_ms


def _is_still_to_come(item: JournalItem, shared: JournalItem) -> bool:
    """Whether the first partition, now at `shared`, can be counted on to reach `item` later."""
    if isinstance(item, Heartbeat):
        return isinstance(shared, Heartbeat) and item.wall_ms > shared.wall_ms
    return isinstance(item, Entry) or isinstance(shared, Heartbeat)


class _LaterPartition:
    """A partition after the first. It is read up to each fleet-wide item of the first in turn."""

    def __init__(self, records: Iterable[list[JournalItem]]) -> None:
        self._items = _effective(records)
        self._held: JournalItem | None = None
        #: Fleet-wide items that only the first partition has had so far, and only this one.
        self._only_in_first = Counter[Hashable]()
        self._only_here = Counter[Hashable]()
        self.disagreements = 0

    def until(self, shared: JournalItem) -> Iterator[Entry]:
        wanted = _identity(shared)
        if _take(self._only_here, wanted):
            return
        while item := self._next():
            if isinstance(item, Entry) and not item.copy:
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

    def rest(self) -> Iterator[Entry]:
        """Up to any event that came after the first partition was read, so that a copy of a
        running fleet has nothing without what went before it."""
        while item := self._next():
            if isinstance(item, Entry):
                if not item.copy:
                    yield item
                elif not _take(self._only_in_first, item.origin):
                    return

    def _next(self) -> JournalItem | None:
        held = self._held
        self._held = None
        return held or next(self._items, None)


def _take(counts: Counter[Hashable], key: Hashable) -> bool:
    count = counts.pop(key, 0)
    if count > 1:
        counts[key] = count - 1
    return count > 0


def as_one(partitions: Sequence[Iterable[list[JournalItem]]]) -> Iterator[JournalItem]:
    """Every partition keeps its order. Where they differ on a fleet-wide item, the first wins."""
    later = [_LaterPartition(records) for records in partitions[1:]]
    for item, home in homed(_effective(partitions[0])):
        if home is None:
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
