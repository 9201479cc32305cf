"""Recognising what was delivered before."""

from collections.abc import Iterable
from hashlib import blake2b

from daimon.processors.tables import Tables
from daimon.schemas.limits import REPEAT_WINDOW
from daimon.schemas.records import Entry, JournalItem

_HASH_BYTES = 8
# The ring is stored in pages, so that a checkpoint rewrites one page and not the whole window.
_PAGE_SLOTS = 50
_PAGES = REPEAT_WINDOW // _PAGE_SLOTS


def fingerprint(data: bytes) -> bytes:
    return blake2b(data, digest_size=_HASH_BYTES).digest()


def id_mark(event_id: str | int) -> bytes:
    return fingerprint(str(event_id).encode())


class Window:
    """The last `REPEAT_WINDOW` fingerprints of each owner."""

    def __init__(self, tables: Tables, name: str) -> None:
        self._counts = tables.open(f"{name}_count", int)
        self._pages = tables.open(f"{name}_page", bytearray)
        self._rings: dict[str, list[bytearray]] = {}

    def has(self, owner: str, mark: bytes) -> bool:
        for page in self._ring(owner):
            at = page.find(mark)
            while at > 0 and at % _HASH_BYTES:
                at = page.find(mark, at + 1)
            if at >= 0:
                return True
        return False

    def add(self, owner: str, mark: bytes) -> None:
        ring = self._ring(owner)
        count = self._counts.get(owner, 0)
        self._counts.put(owner, count + 1)
        number, slot = divmod(count % REPEAT_WINDOW, _PAGE_SLOTS)
        if number == len(ring):
            ring.append(bytearray())
        page = self._pages.put(f"{number}:{owner}", ring[number])
        page[slot * _HASH_BYTES : (slot + 1) * _HASH_BYTES] = mark

    def _ring(self, owner: str) -> list[bytearray]:
        ring = self._rings.get(owner)
        if ring is None:
            keys = (f"{number}:{owner}" for number in range(_PAGES))
            ring = self._rings[owner] = [self._pages[key] for key in keys if key in self._pages]
        return ring


class HighWater:
    """Drops what a restarted or stale intake wrote to the journal again.

    Each journal record holds, for every source, the next unbroken run of its offsets, though
    not always in order. So the marks move only between records.
    """

    def __init__(self, tables: Tables) -> None:
        self._marks = tables.open("high_water", int)

    def fresh(self, record: Iterable[JournalItem]) -> list[JournalItem]:
        marks, raised, items = self._marks, dict[str, int](), []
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
