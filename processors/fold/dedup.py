"""Deduplication: of events by their ids, and of journal entries by their source offsets."""

from collections.abc import Iterable
from hashlib import blake2b

from daimon.processors.fold.tables import Owner, Tables, by_name
from daimon.schemas.limits import REPEAT_WINDOW, SHARED_REPEAT_WINDOW
from daimon.schemas.records import JournalEntry, JournalItem
from daimon.schemas.upgrade import PreservedItem

_HASH_BYTES = 8
#: A digest is looked up by this prefix. Its other bytes may hash the event's content.
_KEY_BYTES = 6
_WINDOW_BYTES = REPEAT_WINDOW * _HASH_BYTES
#: New digests are stored apart until they fill a chunk, so a checkpoint seldom rewrites the rest.
_CHUNK = 40
_CHUNK_BYTES = _CHUNK * _HASH_BYTES


def fingerprint(data: bytes) -> bytes:
    return blake2b(data, digest_size=_HASH_BYTES).digest()


def id_hash(event_id: str | int) -> bytes:
    return fingerprint(str(event_id).encode())


def with_content(digest: bytes, content: bytes) -> bytes:
    """Put a hash of `content` after the digest's key, to tell a resend from a reused id."""
    return digest[:_KEY_BYTES] + fingerprint(content)[_KEY_BYTES:]


def _find_in(digests: bytes, start: bytes) -> bytes | None:
    at = digests.find(start)
    while at > 0 and at % _HASH_BYTES:  # Skip a match that straddles two digests.
        at = digests.find(start, at + 1)
    return digests[at : at + _HASH_BYTES] if at >= 0 else None


class DedupCache:
    """The recent digests of each owner, which is a golem or a price feed.

    Each owner keeps its last `REPEAT_WINDOW` digests. Older ones count against a FIFO overflow that
    the owner's partition key shares. A clade's last `SHARED_REPEAT_WINDOW` are therefore always
    known, without that much memory for each of its golems.
    """

    def __init__(self, tables: Tables, name: str, golem_of: Owner = by_name) -> None:
        self._newer = tables.open(f"{name}_newer", bytes, golem_of)
        self._older = tables.open_cold(f"{name}_older")
        #: By partition key, the owner of each overflow chunk, oldest first.
        self._overflow = tables.open(f"{name}_lent", list[str])

    def has(self, owner: str, digest: bytes) -> bool:
        return self.find(owner, digest) is not None

    def find(self, owner: str, digest: bytes) -> bytes | None:
        """Return the stored digest that has the same key as `digest`, if any."""
        key = digest[:_KEY_BYTES]
        found = _find_in(self._newer.get(owner, b""), key)
        return found or _find_in(self._older.get(owner, b""), key)

    def add(self, owner: str, partition_key: str, digest: bytes) -> None:
        newer = self._newer.get(owner, b"") + digest
        if len(newer) < _CHUNK_BYTES:
            self._newer.put(owner, newer)
            return
        self._newer.drop(owner)
        older = self._older.put(owner, self._older.get(owner, b"") + newer)
        if len(older) > _WINDOW_BYTES:
            self._spill_to_overflow(owner, partition_key)

    def discard(self, owner: str, digest: bytes) -> None:
        """Overwrite the digest with zeros, so that the chunks keep their sizes."""
        if found := self.find(owner, digest):
            for table in (self._newer, self._older):
                if found in (digests := table.get(owner, b"")):
                    table.put(owner, digests.replace(found, bytes(_HASH_BYTES)))

    def _spill_to_overflow(self, owner: str, partition_key: str) -> None:
        overflow = self._overflow.put(partition_key, self._overflow.get(partition_key, []))
        overflow.append(owner)
        if len(overflow) * _CHUNK > SHARED_REPEAT_WINDOW:
            first = overflow.pop(0)
            self._older.put(first, self._older.get(first, b"")[_CHUNK_BYTES:])


class HighWaterMarks:
    """Drops the entries that a restarted or stale intake wrote to the journal again.

    A journal record holds the next unbroken range of each source's offsets, though not always in
    order. The high-water marks therefore advance only between records.
    """

    def __init__(self, tables: Tables) -> None:
        self._offsets = tables.open("high_water", int)

    def drop_duplicates(self, record: Iterable[JournalItem]) -> list[JournalItem]:
        highest = dict[str, int]()
        items = []
        for item in record:
            if type(item) is JournalEntry or type(item) is PreservedItem:
                if item.offset <= self._offsets.get(item.source, -1):
                    continue
                if item.offset > highest.get(item.source, -1):
                    highest[item.source] = item.offset
            items.append(item)
        self._offsets.put_all(highest)
        return items
