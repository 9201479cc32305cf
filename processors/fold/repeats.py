"""Recognising what was delivered before."""

from collections.abc import Iterable
from hashlib import blake2b

from daimon.processors.fold.tables import Tables
from daimon.schemas.limits import REPEAT_WINDOW
from daimon.schemas.records import Entry, JournalItem

_HASH_BYTES = 8
_WINDOW_BYTES = REPEAT_WINDOW * _HASH_BYTES
#: The newest are stored apart, so that a checkpoint seldom rewrites the whole window.
_NEWER_BYTES = 40 * _HASH_BYTES


def fingerprint(data: bytes) -> bytes:
    return blake2b(data, digest_size=_HASH_BYTES).digest()


def id_mark(event_id: str | int) -> bytes:
    return fingerprint(str(event_id).encode())


class Window:
    """The last `REPEAT_WINDOW` fingerprints of each owner."""

    def __init__(self, tables: Tables, name: str) -> None:
        self._newer = tables.open(f"{name}_newer", bytes)
        self._older = tables.open(f"{name}_older", bytes)

    def has(self, owner: str, mark: bytes) -> bool:
        marks = self._older.get(owner, b"") + self._newer.get(owner, b"")
        at = marks.find(mark, -_WINDOW_BYTES)
        while at > 0 and at % _HASH_BYTES:
            at = marks.find(mark, at + 1)
        return at >= 0

    def add(self, owner: str, mark: bytes) -> None:
        newer = self._newer.get(owner, b"") + mark
        if len(newer) < _NEWER_BYTES:
            self._newer.put(owner, newer)
        else:
            self._older.put(owner, (self._older.get(owner, b"") + newer)[-_WINDOW_BYTES:])
            self._newer.drop(owner)


class HighWater:
    """Drops what a restarted or stale intake wrote to the journal again.

    Each journal record holds, for every source, the next unbroken run of its offsets, though
    not always in order. So the marks move only between records.
    """

    def __init__(self, tables: Tables) -> None:
        self._marks = tables.open("high_water", int)

    def fresh(self, record: Iterable[JournalItem]) -> list[JournalItem]:
        marks = self._marks
        raised = dict[str, int]()
        items = []
        for item in record:
            if type(item) is Entry:
                if item.offset <= marks.get(item.source, -1):
                    continue
                if item.offset > raised.get(item.source, -1):
                    raised[item.source] = item.offset
            items.append(item)
        for source, offset in raised.items():
            marks.put(source, offset)
        return items
