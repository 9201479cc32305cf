"""Dropping old rows, when the operator has bounded how long they are kept.

Age is by event time, back from the newest row of the partition. So an imported history is not
dropped whole, and a rebuild drops about what the first writer did.
"""

from daimon.schemas.log import TABLES, Accepted, CallRow, Row, RunEnd

#: The tables whose rows expire, each with the column that gives a row's age.
AGED_BY = {
    TABLES[Row]: "as_of",
    TABLES[Accepted]: "ts",
    TABLES[CallRow]: "ts",
    TABLES[RunEnd]: "ts",
}
#: Parts are rewritten at most this often in the time that a row is kept.
_PASSES = 8


def next_cutoff_ms(newest_ms: int, keep_ms: int, last_cutoff_ms: int | None) -> int | None:
    """The time before which rows are to go now, or None if that has moved too little."""
    cutoff_ms = newest_ms - keep_ms
    is_due = last_cutoff_ms is None or cutoff_ms - last_cutoff_ms >= keep_ms / _PASSES
    return cutoff_ms if is_due else None


def span(table: str, rows: str) -> str:
    """A query for the times of the oldest and the newest of `rows`."""
    return f"SELECT epoch_ms(min({AGED_BY[table]})), epoch_ms(max({AGED_BY[table]})) FROM {rows}"


def survivors(table: str, rows: str, cutoff_ms: int) -> str:
    is_old = f"{AGED_BY[table]} < epoch_ms({cutoff_ms}::BIGINT)"
    query = f"FROM {rows} WHERE NOT {is_old}"
    if table == TABLES[Row]:
        # Each golem's last old row is still true at the cutoff, and all that a quiet one has.
        query += f" OR seq IN (SELECT arg_max(seq, tick) FROM {rows} WHERE {is_old} GROUP BY golem)"
    return query
