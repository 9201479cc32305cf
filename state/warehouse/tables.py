"""The log's tables as DuckDB sees them, derived from the row types."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from msgspec import NODEFAULT, Struct, defstruct, inspect, json
from msgspec.structs import asdict, astuple, fields

from daimon.schemas.log import TABLES, TIME_COLUMNS, AcceptedEvent, DeadLetter, LogRow
from daimon.schemas.state_rows import STATE_TABLES

TABLE_NAMES = TABLES | STATE_TABLES

_SQL_TYPES: dict[type, str] = {
    inspect.IntType: "BIGINT",
    inspect.FloatType: "DOUBLE",
    inspect.BoolType: "BOOLEAN",
    inspect.ListType: "VARCHAR[]",
}
_encode_into = json.Encoder().encode_into


def quote(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def _sql_type(kind: inspect.Type) -> str:
    if isinstance(kind, inspect.UnionType):
        kind = kind.types[0]
    return _SQL_TYPES.get(type(kind), "VARCHAR")


@cache
def columns(kind: type[LogRow]) -> dict[str, str]:
    """Return the columns' names and SQL types in JSON. `seq` orders the rows of one partition."""
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    found = {field.name: _sql_type(field.type) for field in info.fields}
    return found | ({"bytes": "VARCHAR"} if kind is DeadLetter else {}) | {"seq": "BIGINT"}


def select_staged(kind: type[LogRow], path: object | None) -> str:
    """Return a query that reads the JSON Lines at `path`, or with None has only the columns."""
    staged = columns(kind)
    if path is None:
        nulls = ", ".join(f'NULL::{sql} AS "{name}"' for name, sql in staged.items())
        source = f"(SELECT {nulls} WHERE false)"
    else:
        types = ", ".join(f"{quote(name)}: {quote(sql)}" for name, sql in staged.items())
        source = f"read_json({quote(path)}, format='newline_delimited', columns={{{types}}})"
    stored = [f'epoch_ms("{name}") AS "{name}"' for name in staged if name in TIME_COLUMNS]
    if kind is DeadLetter:
        stored.append("from_base64(bytes) AS bytes")
    if kind is AcceptedEvent:
        stored.append("TRY_CAST(payload AS JSON) AS payload")
    return f"SELECT * REPLACE ({', '.join(stored)}) FROM {source}" if stored else f"FROM {source}"


@cache
def select_stored(kind: type[LogRow]) -> str:
    """Return a SELECT list that fills in defaults for the columns that an older part lacks."""
    defaults = {
        field.name: field.default if field.default_factory is NODEFAULT else field.default_factory()
        for field in fields(kind)
    }
    selected = []
    for name, sql_type in columns(kind).items():
        if (default := defaults.get(name)) not in (None, NODEFAULT):
            selected.append(f'coalesce("{name}", {quote(default)}::{sql_type}) AS "{name}"')
        elif name != "seq":
            selected.append(f'"{name}"')
    return ", ".join(selected)


@cache
def _line_type(kind: type[LogRow]) -> type[Struct]:
    """Define a Struct that encodes a row with field names, and omits nulls to save parsing."""
    named = [(name, Any, None) for name in columns(kind)]
    return defstruct("Line", named, omit_defaults=True, gc=False)


class RowBuffer:
    """Numbered rows of one table as JSON Lines, DuckDB's fastest way in that needs no Arrow."""

    def __init__(self, kind: type[LogRow]) -> None:
        self.lines = bytearray()
        self.count = 0
        #: This is one past the highest `seq` in the buffer.
        self.end = 0
        self._line = _line_type(kind)

    def add(self, seq: int, row: LogRow) -> None:
        if type(row) is DeadLetter:
            readable = {"payload": row.payload.decode(errors="backslashreplace")}
            line = self._line(**asdict(row) | readable, bytes=row.payload, seq=seq)
        else:
            line = self._line(*astuple(row), seq)
        _encode_into(line, self.lines, -1)
        self.lines += b"\n"
        self.count += 1
        self.end = max(self.end, seq + 1)

    @staticmethod
    def of(kind: type[LogRow], rows: Iterable[LogRow]) -> "RowBuffer":
        buffer = RowBuffer(kind)
        for seq, row in enumerate(rows):
            buffer.add(seq, row)
        return buffer


class RowBuffers(dict[type[LogRow], RowBuffer]):
    def __missing__(self, kind: type[LogRow]) -> RowBuffer:
        return self.setdefault(kind, RowBuffer(kind))
