"""Scans a stored log for what an upgrade or an import must know. See `schemas/upgrade.py`."""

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
    StoredTicks,
    Upgrade,
    anchor_of,
    is_event_row,
    reuse_key,
    tail_key,
)
from daimon.streams.journal.old_texts import cleaned_row
from daimon.streams.texts import unwrap

#: This exceeds a retraction's default reach. Older episodes are found by their time instead.
_ANCHORS_KEPT = 128
#: Prices and vitals cause feelings all the time, so only intense ones get an anchor.
_SAMPLES = ("market.price", "mortality.vitals")
_INTENSE = 0.7


class LogCoverage(NamedTuple):
    """How far one partition of the log covers its journal."""

    cut: JournalPosition
    #: This numbers the first log item that derives from the journal at or after `cut`.
    tail_from: int
    #: This is False before format 3, which stored `events` beside the log.
    has_events: bool


class PartitionContents(NamedTuple):
    """One partition's log, memories and texts, for an export or a move."""

    #: Retrieval's state includes the first `position.read` items of the log.
    memories: Checkpoint
    coverage: LogCoverage
    #: Items come with sequence numbers. Retrieval's dead letters have that of the refused item.
    items: Iterator[tuple[int, LogItem]]
    texts: Texts
    #: This is true if rows and memories may hold raw errors and shared knowledge.
    has_old_text: bool


class _GolemScanner:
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
        if is_event_row(row) and self._is_first_with_time_and_id(row) and (is_felt or is_first):
            self._anchors += anchor_of(row)
            del self._anchors[: -_ANCHORS_KEPT * ANCHOR_BYTES]

    def _is_first_with_time_and_id(self, row: Row) -> bool:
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
    """Takes each partition's log in order. Its memory grows with golems and dead letters."""

    def __init__(self) -> None:
        self._golems: dict[str, _GolemScanner] = {}
        self._ids = DedupCache(Tables(), "ids")
        self._reused_ids = Counter[str]()
        self._refused: dict[str, str] = {}
        self._dead_letter_ids: dict[str, None] = {}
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
        row = unwrap(item)
        if type(row) is Row:
            self._add_row(row, in_tail=in_tail)
        elif type(row) is DeadLetter:
            self._dead_letter_ids[row.id] = None
            if row.payload:  # Later stages' letters have none.
                self._refused[row.id] = row.reason
        elif in_tail and (coverage.has_events or type(row) is not AcceptedEvent):
            self._tail[tail_key(row)] += 1
        if type(row) is Alert and row.incident:
            for latest in (self._after_tail,) if in_tail else (self._after_tail, self._before_tail):
                latest[row.incident] = cleaned_row(row)
                if row.state == "resolved":
                    del latest[row.incident]

    def _add_row(self, row: Row, *, in_tail: bool) -> None:
        golem = row.golem
        if golem not in self._golems:
            self._golems[golem] = _GolemScanner(row)
        self._golems[golem].add(row, in_tail=in_tail)
        if is_event_row(row) and _has_given_id(row) and not row.trigger.startswith("market."):
            if self._ids.has(golem, hashed := id_hash(row.event_id)):
                self._reused_ids[reuse_key(golem, row.ts, row.event_id)] += 1
            else:
                self._ids.add(golem, partition_key_of_golem(golem), hashed)

    def result(self, name: str) -> Upgrade:
        return Upgrade(
            name=name,
            partitions=len(self._coverages),
            without_events=[n for n, part in enumerate(self._coverages) if not part.has_events],
            ticks={golem: scanner.result() for golem, scanner in self._golems.items()},
            refused=self._refused,
            dead_letter_ids=list(self._dead_letter_ids),
            reused_ids=dict(self._reused_ids),
            tail=dict(self._tail),
            open_before_tail=list(self._before_tail.values()),
            open_after_tail=list(self._after_tail.values()),
        )
