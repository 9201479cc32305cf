"""A partitioned journal as one sequence, which any number of partitions can take up again."""

import logging
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

from msgspec import msgpack

from daimon.processors.intake.admit import Homed, home_of, parser_for
from daimon.processors.repeats import HighWater
from daimon.processors.tables import Tables
from daimon.schemas.errors import InvalidInput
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
    high_water, settings = HighWater(Tables()), None
    for record in records:
        for item in high_water.fresh(record):
            if type(item) is Configure:
                if item.settings == settings:
                    continue
                settings = item.settings
            yield item


def _identity(item: Entry | Configure) -> Hashable:
    return item.origin if isinstance(item, Entry) else msgpack.encode(item.settings)


class _Follower:
    """A partition after the first. It stops at each fleet-wide item until the first has had it."""

    def __init__(self, records: Iterable[list[JournalItem]]) -> None:
        self._items = _effective(records)
        self._held: Entry | Configure | None = None
        #: Fleet-wide items that the first partition has had and this one has not reached.
        self.owed: Counter[Hashable] = Counter()

    def advance(self, *, to_the_end: bool = False) -> Iterator[JournalItem]:
        while to_the_end or self.owed:
            item = self._held or next(self._items, None)
            self._held = None
            if item is None:
                self.owed.clear()
                return
            if isinstance(item, Heartbeat):
                continue
            if isinstance(item, Entry) and not item.copy:
                yield item
            elif (key := _identity(item)) in self.owed:
                self.owed -= Counter([key])
            elif not to_the_end:
                self._held = item
                return


def as_one(partitions: Sequence[Iterable[list[JournalItem]]]) -> Iterator[JournalItem]:
    """Every partition keeps its order, with fleet-wide items as the points where they meet."""
    followers = [_Follower(records) for records in partitions[1:]]
    crossed = 0
    for item, home in homed(_effective(partitions[0])):
        if home is None and not isinstance(item, Heartbeat):
            for follower in followers:
                follower.owed[_identity(item)] += 1
                yield from follower.advance()
            crossed += any(follower.owed for follower in followers)
        yield item
    for follower in followers:
        yield from follower.advance(to_the_end=True)
    if crossed:
        log.warning(
            "partitions differ on the order of %d fleet-wide events, as they can when several "
            "intakes write them; the first partition's order is used",
            crossed,
        )
