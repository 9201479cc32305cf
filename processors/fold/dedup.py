"""Recognising what was delivered before."""

from collections.abc import Iterable
from hashlib import blake2b

from daimon.processors.fold.tables import Owner, Tables, by_name
from daimon.schemas.limits import REPEAT_WINDOW, SHARED_REPEAT_WINDOW
from daimon.schemas.records import JournalEntry, JournalItem
from daimon.schemas.upgrade import PreservedItem

_HASH_BYTES = 8
#: The part of a mark by which it is found.
_KEY_BYTES = 6
_WINDOW_BYTES = REPEAT_WINDOW * _HASH_BYTES
#: The newest are stored apart until they fill a chunk, so a checkpoint seldom rewrites the rest.
_CHUNK = 40
_CHUNK_BYTES = _CHUNK * _HASH_BYTES


def fingerprint(data: bytes) -> bytes:
    return blake2b(data, digest_size=_HASH_BYTES).digest()


def id_hash(event_id: str | int) -> bytes:
    return fingerprint(str(event_id).encode())


def with_content(mark: bytes, content: bytes) -> bytes:
    """The same mark to a `DedupCache`, whose last bytes tell what else the event said."""
    return mark[:_KEY_BYTES] + fingerprint(content)[_KEY_BYTES:]


def _find_in(marks: bytes, start: bytes) -> bytes | None:
    """The mark that begins with `start`."""
    at = marks.find(start)
    while at > 0 and at % _HASH_BYTES:  # A match across two marks is none.
        at = marks.find(start, at + 1)
    return marks[at : at + _HASH_BYTES] if at >= 0 else None


class DedupCache:
    """Recent fingerprints, by owner: a golem, or a feed.

    Each owner keeps its last `REPEAT_WINDOW`. What it has beyond that is lent from room that its
    whole home shares, oldest out first. So a home's last `SHARED_REPEAT_WINDOW` are always known,
    without that much memory for each of its golems.
    """

    def __init__(self, tables: Tables, name: str, golem_of: Owner = by_name) -> None:
        self._newer = tables.open(f"{name}_newer", bytes, golem_of)
        self._older = tables.open_cold(f"{name}_older")
        #: By home: the owner of each chunk that is lent, oldest first.
        self._lent = tables.open(f"{name}_lent", list[str])

    def has(self, owner: str, mark: bytes) -> bool:
        return self.find(owner, mark) is not None

    def find(self, owner: str, mark: bytes) -> bytes | None:
        """The mark as it was added."""
        key = mark[:_KEY_BYTES]
        return _find_in(self._newer.get(owner, b""), key) or _find_in(
            self._older.get(owner, b""), key
        )

    def add(self, owner: str, partition_key: str, mark: bytes) -> None:
        newer = self._newer.get(owner, b"") + mark
        if len(newer) < _CHUNK_BYTES:
            self._newer.put(owner, newer)
            return
        self._newer.drop(owner)
        older = self._older.put(owner, self._older.get(owner, b"") + newer)
        if len(older) > _WINDOW_BYTES:
            self._make_room(owner, partition_key)

    def discard(self, owner: str, mark: bytes) -> None:
        """Zeros take its place, so that the chunks keep their sizes."""
        if found := self.find(owner, mark):
            for table in (self._newer, self._older):
                if found in (marks := table.get(owner, b"")):
                    table.put(owner, marks.replace(found, bytes(_HASH_BYTES)))

    def _make_room(self, owner: str, partition_key: str) -> None:
        lent = self._lent.put(partition_key, self._lent.get(partition_key, []))
        lent.append(owner)
        if len(lent) * _CHUNK > SHARED_REPEAT_WINDOW:
            first = lent.pop(0)
            self._older.put(first, self._older.get(first, b"")[_CHUNK_BYTES:])


class HighWaterMarks:
    """Drops what a restarted or stale intake wrote to the journal again.

    Each journal record holds, for every source, the next unbroken run of its offsets, though
    not always in order. So the marks move only between records.
    """

    def __init__(self, tables: Tables) -> None:
        self._marks = tables.open("high_water", int)

    def drop_duplicates(self, record: Iterable[JournalItem]) -> list[JournalItem]:
        marks = self._marks
        raised = dict[str, int]()
        items = []
        for item in record:
            if type(item) is JournalEntry or type(item) is PreservedItem:
                if item.offset <= marks.get(item.source, -1):
                    continue
                if item.offset > raised.get(item.source, -1):
                    raised[item.source] = item.offset
            items.append(item)
        for source, offset in raised.items():
            marks.put(source, offset)
        return items
