"""Reading a stored log for what an upgrade or an import must know of it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from daimon.processors.fold.dedup import DedupCache, id_hash
from daimon.processors.fold.tables import Tables
from daimon.schemas.checkpoint import Checkpoint
from daimon.schemas.events import partition_key_of_golem
from daimon.schemas.log import AcceptedEvent, Alert, DeadLetter, Row
from daimon.schemas.records import LogItem
from daimon.schemas.texts import Texts
from daimon.schemas.upgrade import (
    ANCHOR_BYTES,
    JournalPosition,
    PreservedItem,
    StoredTicks,
    Upgrade,
    anchor_of,
    is_event_row,
    reuse_key,
    tail_key,
)
from daimon.streams.journal.old_texts import cleaned_alert

#: More than a retraction reaches by default. Older episodes are found by their time instead.
_ANCHORS_KEPT = 128
#: Prices and vitals are felt all the time, so only intense ones are worth an anchor.
_SAMPLES = ("market.price", "mortality.vitals")
_INTENSE = 0.7


class LogCoverage(NamedTuple):
    """How far one partition of the log covers its journal."""

    cut: JournalPosition
    #: The number of the first item that follows from the journal at or after `cut`.
    tail_from: int
    #: False before format 3, which kept them beside the log.
    has_events: bool


class PartitionContents(NamedTuple):
    """One partition's log and memory store, for an export."""

    #: Retrieval's state. It has seen `position.read` items of the log.
    memories: Checkpoint
    coverage: LogCoverage
    #: With their numbers. A dead letter of retrieval's has that of the item which it refuses.
    items: Iterator[tuple[int, LogItem]]
    texts: Texts
    #: Whether some of its rows and memories can have raw errors and shared knowledge in them.
    has_old_text: bool


class _GolemSurvey:
    def __init__(self, first: Row) -> None:
        self.ticks = StoredTicks(first.tick)
        self._anchors = bytearray()
        self._tail = bytearray()
        #: The latest time of its own events, and their ids at that time. If earlier rows have
        #: expired, one of those may have had the same time and id, so the first gets no anchor.
        self._latest_ms = first.ts
        self._latest_ids = {first.event_id} if first.tick > 1 else set()

    def add(self, row: Row, *, in_tail: bool) -> None:
        ticks = self.ticks
        if row.tick <= ticks.last:  # It had expired, and an import has computed it again.
            ticks.first = min(ticks.first, row.tick)
            return
        is_first, ticks.last = not ticks.last, row.tick
        if in_tail:
            self._tail += anchor_of(row) if is_event_row(row) else b""
            return
        ticks.before_tail = row.tick
        is_felt = row.intensity > 0 and (row.trigger not in _SAMPLES or row.intensity >= _INTENSE)
        if is_event_row(row) and self._is_first_of_its_name(row) and (is_felt or is_first):
            self._anchors += anchor_of(row)
            del self._anchors[: -_ANCHORS_KEPT * ANCHOR_BYTES]

    def _is_first_of_its_name(self, row: Row) -> bool:
        """A refold gives an anchor to the first event with its time and id, and ids can repeat."""
        if row.ts < self._latest_ms:
            return _has_given_id(row)
        if row.ts > self._latest_ms:
            self._latest_ms = row.ts
            self._latest_ids.clear()
        if _has_given_id(row):
            return True
        is_first = row.event_id not in self._latest_ids
        self._latest_ids.add(row.event_id)
        return is_first

    def result(self) -> StoredTicks:
        self.ticks.anchors, self.ticks.tail = bytes(self._anchors), bytes(self._tail)
        return self.ticks


def _has_given_id(row: Row) -> bool:
    """Whether the event came with an id that appraisal deduplicates by."""
    return row.trigger != "market.price" and not row.event_id.endswith(f"@{row.ts}")


class LogScanner:
    """Is given each partition's log in order. Its memory grows with golems and dead letters."""

    def __init__(self) -> None:
        self._golems: dict[str, _GolemSurvey] = {}
        self._ids = DedupCache(Tables(), "ids")
        self._reused_ids = Counter[str]()
        self._refused: dict[str, str] = {}
        self._letters: dict[str, None] = {}
        self._tail = Counter[str]()
        #: By incident, its latest notice: before the tail, and in the whole log.
        self._before_tail: dict[str, Alert] = {}
        self._after_tail: dict[str, Alert] = {}
        self._coverages: list[LogCoverage] = []

    def begin_partition(self, coverage: LogCoverage) -> None:
        self._coverages.append(coverage)

    def add(self, number: int, item: LogItem) -> None:
        coverage = self._coverages[-1]
        in_tail = number >= coverage.tail_from
        each = item.item if type(item) is PreservedItem else item
        if type(each) is Row:
            self._add_row(each, in_tail=in_tail)
        elif type(each) is DeadLetter:
            self._letters[each.id] = None
            if each.payload:  # Later stages' letters have none.
                self._refused[each.id] = each.reason
        elif in_tail and (coverage.has_events or type(each) is not AcceptedEvent):
            self._tail[tail_key(each)] += 1
        if type(each) is Alert and each.incident:
            for latest in (self._after_tail,) if in_tail else (self._after_tail, self._before_tail):
                latest[each.incident] = cleaned_alert(each)
                if each.state == "resolved":
                    del latest[each.incident]

    def _add_row(self, row: Row, *, in_tail: bool) -> None:
        golem = row.golem
        if golem not in self._golems:
            self._golems[golem] = _GolemSurvey(row)
        self._golems[golem].add(row, in_tail=in_tail)
        if is_event_row(row) and _has_given_id(row) and not row.trigger.startswith("market."):
            if self._ids.has(golem, mark := id_hash(row.event_id)):
                self._reused_ids[reuse_key(golem, row.ts, row.event_id)] += 1
            else:
                self._ids.add(golem, partition_key_of_golem(golem), mark)

    def result(self, name: str) -> Upgrade:
        return Upgrade(
            name=name,
            partitions=len(self._coverages),
            without_events=[n for n, each in enumerate(self._coverages) if not each.has_events],
            ticks={golem: survey.result() for golem, survey in self._golems.items()},
            refused=self._refused,
            dead_letter_ids=list(self._letters),
            reused_ids=dict(self._reused_ids),
            tail=dict(self._tail),
            open_before_tail=list(self._before_tail.values()),
            open_after_tail=list(self._after_tail.values()),
        )
