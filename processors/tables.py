"""A stage's state, kept so that a checkpoint costs what changed.

A restored table does not iterate in the order it was filled, so no result may depend on that
order. Whatever else a stage keeps must be derivable from its tables.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

from msgspec import msgpack

T = TypeVar("T")

_encode = msgpack.Encoder().encode


class Table(dict[str, T]):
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


class Tables:
    """Named tables, saved as one flat mapping from `table:key` to MessagePack."""

    def __init__(self, saved: Mapping[str, bytes] | None = None) -> None:
        self._tables: dict[str, Table[Any]] = {}
        self._saved: dict[str, list[tuple[str, bytes]]] = {}
        for path, value in sorted((saved or {}).items()):
            name, _, key = path.partition(":")
            self._saved.setdefault(name, []).append((key, value))

    def open(self, name: str, kind: type[T]) -> Table[T]:
        """The table `name`, holding what was saved under it."""
        if name not in self._tables:
            decode = msgpack.Decoder(kind).decode
            table = self._tables[name] = Table()
            table.update((key, decode(value)) for key, value in self._saved.pop(name, ()))
        return self._tables[name]

    def take_changes(self) -> dict[str, bytes | None]:
        """What changed since the last call; None marks a dropped key."""
        changes: dict[str, bytes | None] = {}
        for name, table in self._tables.items():
            for key in table.changed:
                changes[f"{name}:{key}"] = _encode(table[key]) if key in table else None
            table.changed.clear()
        return changes

    def dump(self) -> dict[str, bytes]:
        """Everything, in the form that the constructor takes."""
        opened = {
            f"{name}:{key}": _encode(value)
            for name, table in self._tables.items()
            for key, value in table.items()
        }
        unopened = {f"{name}:{k}": v for name, rows in self._saved.items() for k, v in rows}
        return unopened | opened
