"""Each golem's last few entries of some kind, which are often added to and seldom read."""

from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Raw, msgpack

from daimon.processors.fold.tables import Tables

T = TypeVar("T")

#: They are stored packed, this many to a row, so that adding one rewrites little.
_CHUNK = 10

_encode = msgpack.Encoder().encode
_decode_raw = msgpack.Decoder(list[Raw]).decode


class RecentEntries(Generic[T]):
    def __init__(self, tables: Tables, name: str, kind: object) -> None:
        """`kind` is the type `T`, which may be a union."""
        self._chunks = tables.open_packed(name)
        self._decode: Callable[[Raw], T] = msgpack.Decoder(kind).decode

    def add(self, golem: str, entry: T, keep: int) -> None:
        """At least the last `keep` stay. With 0, nothing is stored."""
        if not keep:
            return
        own = self._chunks.get(golem)
        last = max(map(int, own)) if own else 0
        entries = _decode_raw(own[str(last)]) if own else []
        if own and len(entries) == _CHUNK:
            entries = []
            last += 1
            for number in [key for key in own if (last - 1 - int(key)) * _CHUNK >= keep]:
                self._chunks.drop(golem, number)
        self._chunks.put(golem, str(last), _encode([*entries, entry]))

    def read(self, golem: str) -> list[T]:
        """Oldest first."""
        own = self._chunks.get(golem, {})
        chunks = (_decode_raw(own[key]) for key in sorted(own, key=int))
        return [self._decode(entry) for chunk in chunks for entry in chunk]

    def replace(self, golem: str, entries: list[T]) -> None:
        for key in list(self._chunks.get(golem, ())):
            self._chunks.drop(golem, key)
        for number, first in enumerate(range(0, len(entries), _CHUNK)):
            self._chunks.put(golem, str(number), _encode(entries[first : first + _CHUNK]))
        if not entries:
            self._chunks.pop(golem, None)
