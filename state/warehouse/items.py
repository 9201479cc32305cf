"""An embedded store's log, read back from its Parquet parts as the items that were written."""

from collections.abc import Iterator
from heapq import merge
from operator import itemgetter
from pathlib import Path
from typing import Any

from daimon.schemas.errors import Unavailable
from daimon.schemas.log import TABLES, DeadLetter
from daimon.schemas.texts import ERASED
from daimon.state.warehouse import expiry, queries
from daimon.state.warehouse.manifest import Manifest, of_table

_PAGE_ITEMS = 10_000


def read_items(root: Path, end: int) -> Iterator[tuple[int, Any]]:
    """Yield the rows of every log table that are numbered below `end`, in order.

    An expired dead letter has only its id and reason, and a stub for a payload. A writer may commit
    meanwhile. Rows are read in pages, so memory does not grow with the log.
    """
    import duckdb

    with duckdb.connect(config={"threads": 1}) as connection:
        for start in range(0, end, _PAGE_ITEMS):
            # Read the manifest for each page, since a writer deletes the parts that it has merged.
            manifest = Manifest.read(root / "p0")
            if manifest is None or manifest.position.read < end:
                raise Unavailable(f"{root} was deleted or rebuilt while it was being read")
            parts = [part for part in manifest.upgraded().parts if part.end > start]
            in_page = f"WHERE seq >= {start} AND seq < {min(end, start + _PAGE_ITEMS)} ORDER BY seq"
            tables = []
            for kind, table in TABLES.items():
                if of_table(parts, table):
                    columns, rows = queries.fields_of(kind), queries.rows_of(root, kind, parts)
                    found = connection.execute(f"SELECT seq, {columns} FROM {rows} {in_page}")
                    tables.append([(seq, kind(*values)) for seq, *values in found.fetchall()])
            if refusals := of_table(parts, expiry.REFUSALS):
                query = f"SELECT seq, id, reason FROM {queries.read_parts(root, refusals)}"
                expired = connection.execute(f"{query} {in_page}").fetchall()
                tables.append([(n, DeadLetter("", why, ERASED, id, 0)) for n, id, why in expired])
            yield from merge(*tables, key=itemgetter(0))
