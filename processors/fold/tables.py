"""A stage's state, kept so that a checkpoint costs what changed.

A restored table does not iterate in the order it was filled, so no result may depend on that
order. Whatever else a stage keeps must be derivable from its tables.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeVar

from msgspec import msgpack

T = TypeVar("T")

_encode = msgpack.Encoder().encode


class StateTable(dict[str, T]):
    """A dict that knows its changed keys. Read it as usual; write only through these methods."""

    def __init__(self) -> None:
        self.changed: set[str] = set()

    def put(self, key: str, value: T) -> T:
        self[key] = value
        self.changed.add(key)
        return value

    def edit(self, key: str) -> T:
        """The value at `key`, which the caller is about to change in place."""
        self.changed.add(key)
        return self[key]

    def drop(self, key: str) -> None:
        if self.pop(key, None) is not None:
            self.changed.add(key)

    def rows(self, prefix: str) -> dict[str, bytes]:
        return {prefix + key: _encode(value) for key, value in self.items()}

    def changed_rows(self, prefix: str) -> dict[str, bytes | None]:
        return {prefix + key: _encode(self[key]) if key in self else None for key in self.changed}


class PackedTable(dict[str, dict[str, bytes]]):
    """As a table, for many small rows to each owner, which are held as they are saved."""

    def __init__(self) -> None:
        self.changed: set[tuple[str, str]] = set()

    def put(self, owner: str, key: str, value: bytes) -> None:
        self.setdefault(owner, {})[_shared(key)] = value
        self.changed.add((owner, key))

    def drop(self, owner: str, key: str) -> None:
        del self[owner][key]
        self.changed.add((owner, key))

    def rows(self, prefix: str) -> dict[str, bytes]:
        return {
            f"{prefix}{owner}\0{key}": value
            for owner, own in self.items()
            for key, value in own.items()
        }

    def changed_rows(self, prefix: str) -> dict[str, bytes | None]:
        return {f"{prefix}{owner}\0{key}": self[owner].get(key) for owner, key in self.changed}


@lru_cache(maxsize=10_000)
def _shared(key: str) -> str:
    """One copy of a key that many owners use. `sys.intern` may keep every key for ever."""
    return key


class Tables:
    """Named tables, saved as one flat mapping from `table:key` to MessagePack."""

    def __init__(self, saved: Mapping[str, bytes] | None = None) -> None:
        self._tables: dict[str, StateTable[Any]] = {}
        self._packed: dict[str, PackedTable] = {}
        self._saved: dict[str, list[tuple[str, bytes]]] = {}
        for path, value in sorted((saved or {}).items()):
            name, _, key = path.partition(":")
            self._saved.setdefault(name, []).append((key, value))

    def open(self, name: str, kind: type[T]) -> StateTable[T]:
        """The table `name`, holding what was saved under it."""
        if name not in self._tables:
            decode = msgpack.Decoder(kind).decode
            table = self._tables[name] = StateTable()
            table.update((key, decode(value)) for key, value in self._saved.pop(name, ()))
        return self._tables[name]

    def open_packed(self, name: str) -> PackedTable:
        table = self._packed.setdefault(name, PackedTable())
        for path, value in self._saved.pop(name, ()):
            owner, _, key = path.partition("\0")
            table.setdefault(owner, {})[_shared(key)] = value
        return table

    @property
    def opened(self) -> dict[str, StateTable[Any] | PackedTable]:
        return self._tables | self._packed

    def take_changes(self) -> dict[str, bytes | None]:
        """What changed since the last call; None marks a dropped key."""
        changes: dict[str, bytes | None] = {}
        for name, table in self.opened.items():
            if table.changed:
                changes |= table.changed_rows(f"{name}:")
                table.changed.clear()
        return changes

    def dump(self) -> dict[str, bytes]:
        """Everything, in the form that the constructor takes."""
        rows = {f"{name}:{key}": value for name, own in self._saved.items() for key, value in own}
        for name, table in self.opened.items():
            rows |= table.rows(f"{name}:")
        return rows
