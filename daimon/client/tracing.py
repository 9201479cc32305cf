"""Traces a golem's mood back to the events in its log."""

from collections.abc import Iterator, Sequence
from heapq import nlargest
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from daimon.schemas.experience import Cause
from daimon.schemas.outputs import Recent
from daimon.state.warehouse import queries

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

#: A connection to the log. DuckDB is slow to import, so only the type checker does so here.
Log: TypeAlias = "DuckDBPyConnection"

END_OF_TIME_MS = 2**47
#: DuckDB's limit on `n` in `max(value, n)`.
_MOST_CAUSES = 999_999

#: The condition for a row to be among `$ticks`.
IN_TICKS = "tick IN (SELECT unnest($ticks::BIGINT[]))"
_UNTIL = "FROM emotion_log WHERE golem = $golem AND as_of <= epoch_ms($at_ms::BIGINT)"
# For each of `$ticks`: the decayed mood movement of the rows since the previous one of them, in
# total and for the largest rows.
_MOVEMENT = f"""
WITH life AS MATERIALIZED (
    SELECT tick, epoch_ms(as_of) AS at_ms, moved FROM emotion_log WHERE golem = $golem
),
targets AS (SELECT tick AS target, at_ms AS target_ms FROM life WHERE {IN_TICKS}),
decayed AS (
    SELECT *, moved * 0.5 ** ((target_ms - at_ms) / $half_life_ms) AS remains
    FROM life ASOF JOIN targets ON tick <= target
)
SELECT target, target_ms, sum(remains), max((remains, tick), $limit)
FROM decayed GROUP BY target, target_ms ORDER BY target
"""
_CAUSES = f"""
SELECT tick, epoch_ms(ts), event_id, trigger, primary_emotion, cause
FROM emotion_log WHERE golem = $golem AND {IN_TICKS}
"""
_RECENT = f"""
SELECT tick, epoch_ms(ts), primary_emotion, intensity, cause
{_UNTIL} AND intensity > 0 ORDER BY tick DESC LIMIT $limit
"""


def why(root: Path, golem: str, at_ms: int | None, limit: int, half_life_ms: float) -> list[Cause]:
    with queries.connect(root, views=False) as log:
        tick = tick_at(log, golem, at_ms)
        shares = dict(mood_shares(log, golem, [tick], limit, half_life_ms)).get(tick, {})
        found = log.execute(_CAUSES, {"golem": golem, "ticks": list(shares)}).fetchall()
    rows = {row[0]: row for row in found}
    return [Cause(*rows[tick] + (share,)) for tick, share in shares.items()]


def mood_shares(
    log: Log, golem: str, ticks: Sequence[int], limit: int, half_life_ms: float
) -> Iterator[tuple[int, dict[int, float]]]:
    """For each of `ticks` in the log: the `limit` ticks with the largest share in its mood.

    A share is a tick's decayed movement over that of all ticks so far; the largest comes first.
    All movement decays alike, so each result is carried forward and the log is read only once.
    """
    params = {"golem": golem, "ticks": ticks, "half_life_ms": half_life_ms}
    top = max(1, min(limit, max(ticks, default=0), _MOST_CAUSES))
    intervals = log.execute(_MOVEMENT, params | {"limit": top}).fetchall()
    total = 0.0
    largest: list[tuple[float, int]] = []
    previous_ms = intervals[0][1] if intervals else 0
    for target, target_ms, added, candidates in intervals:
        decay = 0.5 ** ((target_ms - previous_ms) / half_life_ms)
        previous_ms = target_ms
        total = total * decay + added
        carried = [(remains * decay, tick) for remains, tick in largest]
        largest = nlargest(limit, carried + candidates)
        yield target, {tick: remains / total for remains, tick in largest if remains > 0}


def tick_at(log: Log, golem: str, at_ms: int | None) -> int:
    """The golem's latest tick as of `at_ms`, or 0 if it had none."""
    [(tick,)] = log.execute(f"SELECT max(tick) {_UNTIL}", _params(golem, at_ms)).fetchall()
    return tick or 0


def recent(root: Path, golem: str, at_ms: int | None, limit: int) -> list[Recent]:
    with queries.connect(root, views=False) as log:
        rows = log.execute(_RECENT, _params(golem, at_ms) | {"limit": max(0, limit)}).fetchall()
    return [Recent(*row) for row in reversed(rows)]


def _params(golem: str, at_ms: int | None) -> dict[str, object]:
    return {"golem": golem, "at_ms": END_OF_TIME_MS if at_ms is None else at_ms}
