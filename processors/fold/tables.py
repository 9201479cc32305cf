"""A stage's state, kept so that a checkpoint costs what changed, and the dead cost no memory.

A restored table does not iterate in the order it was filled, so no result may depend on that
order. Whatever else a stage keeps must be derivable from its tables.

A table that is opened with an `owner` says which golem each row belongs to. When a golem is
released, its rows in all such tables move to a spill, and only its name stays. Checkpoints hold
them as before. Whoever needs them calls `Tables.bring_back` first; iterating, `in` and `get` see
only what is in memory.

A cold table holds large rows that are seldom needed. They are in the spill for the living too.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from msgspec import msgpack

from daimon.processors.fold.spill import Spill
from daimon.schemas.errors import ENCODING_ERRORS, StageFailed

T = TypeVar("T")

#: From a row's key to the golem that it belongs to, or to "" if it is no golem's.
Owner = Callable[[str], str]

_encode = msgpack.Encoder().encode
_decode_bytes = msgpack.Decoder(bytes).decode


def by_name(key: str) -> str:
    """The owner in a table that has one row for each golem, under its name."""
    return key


def before(separator: str) -> Owner:
    """The owner in a table whose keys start with the golem's name."""
    return lambda key: key.partition(separator)[0]


class StateTable(dict[str, T]):
    """A dict that knows its changed keys. Read it as usual; write only through these methods."""

    def __init__(self, name: str, kind: type[T]) -> None:
        self.name = name
        self.changed: set[str] = set()
        self.decode = msgpack.Decoder(kind).decode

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

    def put_all(self, rows: Mapping[str, T]) -> None:
        for key, value in rows.items():
            self.put(key, value)

    def drop_all(self) -> None:
        for key in list(self):
            self.drop(key)

    def load(self, key: str, value: bytes) -> None:
        self[key] = self.decode(value)

    def take_out(self, golem: str) -> list[tuple[str, bytes]]:
        """Remove the golem's rows from memory, without counting that as a change."""
        return [(golem, self._encoded(golem, self.pop(golem)))] if golem in self else []

    def rows(self) -> Iterator[tuple[str, bytes]]:
        return ((key, self._encoded(key, value)) for key, value in self.items())

    def changed_rows(self) -> Iterator[tuple[str, bytes | None]]:
        """With None for a key that is not in memory."""
        return ((k, self._encoded(k, self[k]) if k in self else None) for k in self.changed)

    def _encoded(self, key: str, value: T) -> bytes:
        try:
            return _encode(value)
        except ENCODING_ERRORS as error:
            raise StageFailed(
                f"the row {key!r} of the state table {self.name!r} cannot be stored: {error!r}. "
                "This is a bug in Daimon"
            ) from error


class GroupedTable(StateTable[T]):
    """A table with many rows to a golem, which finds them without looking at other golems'."""

    def __init__(self, name: str, kind: type[T], owner: Owner) -> None:
        super().__init__(name, kind)
        self._owner = owner
        self._keys: dict[str, dict[str, None]] = {}

    def owners(self) -> list[str]:
        return list(self._keys)

    def of(self, golem: str) -> list[tuple[str, T]]:
        return [(key, self[key]) for key in self._keys.get(golem, ())]

    def put(self, key: str, value: T) -> T:
        if key not in self:
            self._index(key)
        self[key] = value
        self.changed.add(key)
        return value

    def drop(self, key: str) -> None:
        if key in self:
            golem = self._owner(key)
            del self._keys[golem][key]
            if not self._keys[golem]:
                del self._keys[golem]
            super().drop(key)

    def load(self, key: str, value: bytes) -> None:
        self._index(key)
        super().load(key, value)

    def take_out(self, golem: str) -> list[tuple[str, bytes]]:
        return [(key, self._encoded(key, self.pop(key))) for key in self._keys.pop(golem, ())]

    def _index(self, key: str) -> None:
        self._keys.setdefault(self._owner(key), {})[key] = None


class PackedTable(dict[str, dict[str, bytes]]):
    """As a table, for many small rows to each golem, which are held as they are saved."""

    def __init__(self) -> None:
        self.changed: set[tuple[str, str]] = set()

    def put(self, golem: str, key: str, value: bytes) -> None:
        self.setdefault(golem, {})[_shared(key)] = value
        self.changed.add((golem, key))

    def drop(self, golem: str, key: str) -> None:
        del self[golem][key]
        self.changed.add((golem, key))

    def load(self, path: str, value: bytes) -> None:
        golem, _, key = path.partition("\0")
        self.setdefault(golem, {})[_shared(key)] = value

    def take_out(self, golem: str) -> list[tuple[str, bytes]]:
        return [(f"{golem}\0{key}", value) for key, value in self.pop(golem, {}).items()]

    def rows(self) -> Iterator[tuple[str, bytes]]:
        for golem, own in self.items():
            for key, value in own.items():
                yield f"{golem}\0{key}", value

    def changed_rows(self) -> Iterator[tuple[str, bytes | None]]:
        for golem, key in self.changed:
            yield f"{golem}\0{key}", self[golem].get(key) if golem in self else None


@lru_cache(maxsize=10_000)
def _shared(key: str) -> str:
    """One copy of a key that many golems use. `sys.intern` may keep every key for ever."""
    return key


class ColdTable:
    """Rows of bytes, which are read from the spill each time. There they belong to no golem."""

    def __init__(self, name: str, spill: Spill) -> None:
        self._name = name
        self._spill = spill
        self.changed: set[str] = set()
        #: Most tables of a young fleet are empty, and need not be asked.
        self._was_used = False

    def get(self, key: str, default: bytes) -> bytes:
        found = self._spill.get(self._name, "", key) if self._was_used else None
        return _decode_bytes(found) if found else default

    def put(self, key: str, value: bytes) -> bytes:
        self.load(key, _encode(value))
        self.changed.add(key)
        return value

    def load(self, key: str, value: bytes) -> None:
        self._was_used = True
        self._spill.put([("", self._name, key, value)])

    def changed_rows(self) -> Iterator[tuple[str, bytes | None]]:
        return ((key, self._spill.get(self._name, "", key)) for key in self.changed)


Table = StateTable[Any] | PackedTable


class Tables:
    """Named tables, saved as one flat mapping from `table:key` to MessagePack.

    Without a `spill`, every row stays in memory.
    """

    def __init__(
        self, saved: Mapping[str, bytes] | None = None, spill: Spill | None = None
    ) -> None:
        self.opened: dict[str, Table] = {}
        self.cold: dict[str, ColdTable] = {}
        self._spill = spill
        self._owners: dict[str, Owner] = {}
        self._deferred: dict[str, set[Any]] = {}
        self._views: list[Callable[[str], None]] = []
        self._saved: dict[str, list[tuple[str, bytes]]] = {}
        for path, value in sorted((saved or {}).items()):
            name, _, key = path.partition(":")
            self._saved.setdefault(name, []).append((key, value))
        self.evicted = self.open("released", bool)
        #: The released golems whose rows are in memory for now.
        self.brought_back: set[str] = set()

    def open(self, name: str, kind: type[T], owner: Owner | None = None) -> StateTable[T]:
        """The table `name`, holding what was saved under it."""
        if owner and owner is not by_name:
            return self.open_grouped(name, kind, owner)
        table = self._open(name, StateTable(name, kind), owner)
        assert isinstance(table, StateTable)
        return table

    def open_grouped(self, name: str, kind: type[T], owner: Owner) -> GroupedTable[T]:
        table = self._open(name, GroupedTable(name, kind, owner), owner)
        assert isinstance(table, GroupedTable)
        return table

    def open_packed(self, name: str) -> PackedTable:
        table = self._open(name, PackedTable(), before("\0"))
        assert isinstance(table, PackedTable)
        return table

    def open_cold(self, name: str) -> ColdTable | StateTable[bytes]:
        if self._spill is None:
            return self.open(name, bytes)
        if name not in self.cold:
            table = self.cold[name] = ColdTable(name, self._spill)
            for key, value in self._saved.pop(name, ()):
                table.load(key, value)
        return self.cold[name]

    def _open(self, name: str, new: Table, owner: Owner | None) -> Table:
        if name in self.opened:
            return self.opened[name]
        self.opened[name] = new
        if owner:
            self._owners[name] = owner
        spilt = []
        for key, value in self._saved.pop(name, ()):
            if owner and self.evicted and self._is_spilt(golem := owner(key)):
                spilt.append((golem, name, key, value))
            else:
                new.load(key, value)
        if self._spill and spilt:
            self._spill.put(spilt)
        return new

    def derive(self, build: Callable[[str], None], golems: Iterable[str]) -> None:
        """Keep a view in step: `build(golem)` makes the golem's part of it anew from its rows.

        It is called for `golems` now, and for any golem whose rows have just left or come back.
        """
        self._views.append(build)
        for golem in golems:
            build(golem)

    def release(self, golem: str) -> None:
        """Move the golem's rows out of memory. That changes none of them."""
        if golem not in self.evicted:
            self.evicted.put(golem, True)
        self.brought_back.discard(golem)
        if self._spill:
            tables = ((name, self.opened[name]) for name in self._owners)
            rows = [(golem, name, *row) for name, table in tables for row in table.take_out(golem)]
            if rows:
                self._spill.put(rows)
            for build in self._views:
                build(golem)

    def bring_back(self, golem: str) -> None:
        """Have the golem's rows in memory until it is released again. For the living, nothing."""
        if golem in self.evicted and self._spill and golem not in self.brought_back:
            self.brought_back.add(golem)
            for name, key, value in self._spill.take(golem):
                self.opened[name].load(key, value)
            for build in self._views:
                build(golem)

    def resume(self, golem: str) -> None:
        """Undo `release`."""
        self.bring_back(golem)
        self.brought_back.discard(golem)
        self.evicted.drop(golem)

    def spilt_keys(self, table: StateTable[Any]) -> Iterator[str]:
        """The table's keys that are not in memory. It reads the whole spill."""
        return self._spill.keys(table.name) if self._spill and self.evicted else iter(())

    def peek(self, table: StateTable[T], key: str) -> T | None:
        """A row, wherever it is. It is not to be written to."""
        if key in table:
            return table[key]
        value = self._spilt_row(table.name, key)
        return table.decode(value) if value else None

    def drop(self, table: StateTable[Any], key: str) -> None:
        """Drop a row, wherever it is."""
        golem = self._owners[table.name](key)
        if self._spill and self._is_spilt(golem):
            self._spill.drop(table.name, golem, key)
            table.changed.add(key)
        else:
            table.drop(key)

    def _is_spilt(self, golem: str) -> bool:
        return self._spill is not None and golem in self.evicted and golem not in self.brought_back

    def _spilt_row(self, name: str, key: str) -> bytes | None:
        if (
            self._spill
            and name in self._owners
            and self._is_spilt(golem := self._owners[name](key))
        ):
            return self._spill.get(name, golem, key)
        return None

    def defer_changes(self) -> None:
        """Clear each table's `changed`, but keep those keys for the next `take_changes`.

        This lets views be published more often than checkpoints are taken.
        """
        for name, table in self.opened.items():
            if table.changed:
                self._deferred.setdefault(name, set()).update(table.changed)
                table.changed.clear()

    def take_changes(self) -> dict[str, bytes | None]:
        """What changed since the last call; None marks a dropped key."""
        while self._deferred:
            name, keys = self._deferred.popitem()
            self.opened[name].changed.update(keys)
        changes: dict[str, bytes | None] = {}
        for name, table in (self.opened | self.cold).items():
            if table.changed:
                for key, value in table.changed_rows():
                    changes[f"{name}:{key}"] = value or self._spilt_row(name, key)
                table.changed.clear()
        return changes

    def rows(self) -> Iterator[tuple[str, bytes]]:
        """Everything, one row at a time. Nothing may change until the last."""
        for name, saved in self._saved.items():
            yield from ((f"{name}:{key}", value) for key, value in saved)
        for name, table in self.opened.items():
            yield from ((f"{name}:{key}", value) for key, value in table.rows())
        if self._spill:
            yield from ((f"{name}:{key}", value) for name, key, value in self._spill.rows())

    def owner_of(self, path: str) -> str:
        """The golem of the row `table:key`. In a table that has no owner, the key itself."""
        name, _, key = path.partition(":")
        return self._owners.get(name, by_name)(key)

    def add_rows(self, golem: str, rows: Mapping[str, bytes]) -> None:
        """Take over all the rows that `golem` had elsewhere, in the form that `rows` gives."""
        for path, value in rows.items():
            name, _, key = path.partition(":")
            table = self.opened[name]
            assert isinstance(table, StateTable)
            table.load(key, value)
            table.changed.add(key)
        for build in self._views:
            build(golem)
        if golem in self.evicted:
            self.release(golem)

    def dump(self) -> dict[str, bytes]:
        """Everything, in the form that the constructor takes."""
        return dict(self.rows())
