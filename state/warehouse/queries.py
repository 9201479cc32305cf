"""Reading the warehouse. Any number of processes may, while it is being written."""

import glob
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from daimon.schemas.log import TABLES, TIME_COLUMNS, LogRow, Row
from daimon.state.warehouse.manifest import MANIFEST, Manifest, Part
from daimon.state.warehouse.tables import columns, quote, select_staged, select_stored

if TYPE_CHECKING:
    import duckdb


def _views() -> str:
    return files(__package__).joinpath("views.sql").read_text()


def script(root: Path) -> str:
    """SQL that sets up the same tables and views in any DuckDB, as of when it is run."""
    part_type = 'STRUCT(file VARCHAR, "table" VARCHAR)[]'
    folder = "getvariable('daimon_folder')"
    statements = [
        f"SET VARIABLE daimon_written_in = {quote(root.resolve())}",
        files(__package__).joinpath("find_folder.sql").read_text().removesuffix(";\n"),
        f"CREATE OR REPLACE TEMP TABLE daimon_parts AS SELECT unnest(parts, recursive := true) "
        f"FROM read_json({folder} || '/p*/{MANIFEST}', columns = {{parts: '{part_type}'}})",
    ]
    for kind, table in TABLES.items():
        statements += [
            f"SET VARIABLE {table}_parts = (SELECT list_append(coalesce("
            f"list({folder} || '/' || file), []), {folder} || '/{table}.parquet') "
            f'FROM daimon_parts WHERE "table" = {quote(table)})',
            f"CREATE OR REPLACE VIEW {table} AS SELECT {select_stored(kind)} "
            f"FROM read_parquet(getvariable('{table}_parts'), union_by_name = true, "
            "hive_partitioning = false)",
        ]
    return ";\n".join([*statements, _views()])


def read_parts(root: Path, parts: Sequence[Part]) -> str:
    names = ", ".join(quote(glob.escape(str(root.resolve() / part.file))) for part in parts)
    return f"read_parquet([{names}], union_by_name = true, hive_partitioning = false)"


def _live_parts(root: Path) -> list[Part]:
    return [part for manifest in Manifest.read_all(root).values() for part in manifest.parts]


def rows_of(root: Path, kind: type[LogRow], parts: Sequence[Part]) -> str:
    # The empty query gives every column, also those that older parts lack.
    rows = select_staged(kind, None)
    if own := [part for part in parts if part.table == TABLES[kind]]:
        rows += f" UNION ALL BY NAME FROM {read_parts(root, own)}"
    return f"(SELECT {select_stored(kind)}, seq FROM ({rows}))"


def connect(root: Path, *, views: bool = True) -> "duckdb.DuckDBPyConnection":
    """An in-memory DuckDB over the parts that are live now."""
    import duckdb

    parts = _live_parts(root)
    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    for kind, table in TABLES.items():
        rows = rows_of(root, kind, parts)
        connection.execute(f"CREATE VIEW {table} AS SELECT * EXCLUDE (seq) FROM {rows}")
    if views:
        connection.execute(_views())
    return connection


def compare(original: Path, other: Path) -> "duckdb.DuckDBPyConnection":
    """For each golem, how its rows in `other` differ."""
    return connect(original, views=False).execute(f"""
        WITH other AS (SELECT * EXCLUDE (seq) FROM {rows_of(other, Row, _live_parts(other))}),
        a AS (SELECT *, hash(emotion_log) AS whole FROM emotion_log),
        b AS (SELECT *, hash(other) AS whole FROM other)
        SELECT golem, count(a.ts) AS ticks, count(b.ts) AS replay_ticks,
               count(*) FILTER (a.whole IS DISTINCT FROM b.whole) AS rows_differing,
               avg(a.pleasure) AS pleasure, avg(b.pleasure) AS replay_pleasure,
               avg(a.risk_scale) AS risk_scale, avg(b.risk_scale) AS replay_risk_scale,
               avg((a.tier > 0)::INT) AS escalated, avg((b.tier > 0)::INT) AS replay_escalated
        FROM a FULL JOIN b USING (golem, tick) GROUP BY golem ORDER BY rows_differing DESC, golem
    """)


#: Selects the arguments of a `Row`.
ROW_FIELDS = ", ".join(
    f"epoch_ms({name})" if name in TIME_COLUMNS else f'"{name}"'
    for name in columns(Row)
    if name != "seq"
)


def find_rows(root: Path, condition: str, params: Sequence[Any]) -> list[Row]:
    """Rows of `emotion_log`. `condition` is our own SQL; users' values go in `params`."""
    with connect(root, views=False) as connection:
        found = connection.execute(
            f"SELECT {ROW_FIELDS} FROM emotion_log WHERE {condition}", params
        )
        return [Row(*values) for values in found.fetchall()]
