"""An embedded store's log, read back from its Parquet parts as the items that were written."""

from collections.abc import Iterator
from heapq import merge
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from daimon.schemas.errors import Unavailable
from daimon.schemas.log import TABLES, DeadLetter, LogRow
from daimon.schemas.texts import ERASED
from daimon.state.warehouse import expiry, queries
from daimon.state.warehouse.manifest import Manifest, ParquetPart

if TYPE_CHECKING:
    import duckdb

_PAGE_ITEMS = 10_000


def read_items(root: Path, end: int) -> Iterator[tuple[int, Any]]:
    """The rows of every table of the log that are numbered below `end`, in order.

    A dead letter that has expired has only its id and reason, and a stub for a payload.
    A writer may be at work meanwhile. Memory does not grow with the log.
    """
    import duckdb

    with duckdb.connect(config={"threads": 1}) as connection:
        for start in range(0, end, _PAGE_ITEMS):
            page = range(start, min(end, start + _PAGE_ITEMS))
            # For each page, since a writer deletes the parts that it has merged.
            manifest = Manifest.read(root / "p0")
            if manifest is None or manifest.position.read < end:
                raise Unavailable(f"{root} was deleted or rebuilt while it was being read")
            parts = [part for part in manifest.upgraded().parts if part.end > start]
            kinds = (kind for kind, table in TABLES.items() if any(p.table == table for p in parts))
            tables = [_read_page(connection, root, kind, parts, page) for kind in kinds]
            refusals = _read_refusals(connection, root, parts, page)
            yield from merge(*tables, refusals, key=itemgetter(0))


def _read_page(
    connection: "duckdb.DuckDBPyConnection",
    root: Path,
    kind: type[LogRow],
    parts: list[ParquetPart],
    page: range,
) -> list[tuple[int, LogRow]]:
    query = (
        f"SELECT seq, {queries.fields_of(kind)} FROM {queries.rows_of(root, kind, parts)} "
        f"WHERE seq >= {page.start} AND seq < {page.stop} ORDER BY seq"
    )
    return [(seq, kind(*values)) for seq, *values in connection.execute(query).fetchall()]


def _read_refusals(
    connection: "duckdb.DuckDBPyConnection", root: Path, parts: list[ParquetPart], page: range
) -> list[tuple[int, LogRow]]:
    if not (own := [part for part in parts if part.table == expiry.REFUSALS]):
        return []
    query = (
        f"SELECT seq, id, reason FROM {queries.read_parts(root, own)} "
        f"WHERE seq >= {page.start} AND seq < {page.stop} ORDER BY seq"
    )
    found = connection.execute(query).fetchall()
    return [(seq, DeadLetter("", reason, ERASED, id, 0)) for seq, id, reason in found]
