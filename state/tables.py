"""The log's tables as DuckDB sees them, derived from the row types."""

from base64 import b64encode

from msgspec import inspect, json
from msgspec.structs import asdict

from daimon.schemas.log import TIME_COLUMNS, DeadLetter, LogRow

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


def columns(kind: type[LogRow]) -> dict[str, str]:
    """Names and types as they are staged in JSON. `seq` orders the rows of one partition."""
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    found = {field.name: _sql_type(field.type) for field in info.fields}
    return found | ({"bytes": "VARCHAR"} if kind is DeadLetter else {}) | {"seq": "BIGINT"}


def select_staged(kind: type[LogRow], path: object | None) -> str:
    """A query for the stored form of the rows staged at `path`, or of none."""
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
    return f"SELECT * REPLACE ({', '.join(stored)}) FROM {source}"


class Staged:
    """Numbered rows of one table as JSON Lines, DuckDB's fastest way in that needs no Arrow."""

    def __init__(self) -> None:
        self.lines = bytearray()
        #: How many rows there are, and the number after the last one's.
        self.count = self.end = 0

    def add(self, seq: int, row: LogRow) -> None:
        fields = asdict(row)
        fields["seq"] = seq
        if type(row) is DeadLetter:
            fields["payload"] = row.payload.decode(errors="backslashreplace")
            fields["bytes"] = b64encode(row.payload).decode()
        _encode_into(fields, self.lines, -1)
        self.lines += b"\n"
        self.count, self.end = self.count + 1, seq + 1
