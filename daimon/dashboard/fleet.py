"""Where golems stand now, and how far the log of each goes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from daimon.dashboard.responses import Fleet, FleetRow, LogExtent
from daimon.processors.mood.advice.reader import advice_of, aged
from daimon.schemas.log import Row
from daimon.state.warehouse.queries import ROW_FIELDS

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

FLEET_ROWS = 50_000

_LATEST = f"""
WITH latest AS (
    SELECT golem, max(tick) AS tick,
           max(ts) FILTER (trigger NOT IN ('contagion', 'gut', 'dream')) AS last_event
    FROM emotion_log WHERE $clades IS NULL OR list_contains($clades::VARCHAR[], clade)
    GROUP BY golem
)
SELECT epoch_ms(last_event), {ROW_FIELDS} FROM emotion_log JOIN latest USING (golem, tick)
"""

_EXTENT = """
SELECT coalesce(max(tick), 0), epoch_ms(min(as_of)), epoch_ms(max(as_of))
FROM emotion_log WHERE golem = ?
"""
_HAS_RUNS = """
SELECT EXISTS (FROM calls WHERE golem = $golem) OR EXISTS (FROM run_ends WHERE golem = $golem)
"""


def read_fleet(
    log: "DuckDBPyConnection",
    now_ms: int,
    clades: Sequence[str] | None = None,
    limit: int = FLEET_ROWS,
) -> Fleet:
    found = log.execute(_LATEST, {"clades": clades}).fetchall()
    golems = [_fleet_row(Row(*values), last_event, now_ms) for last_event, *values in found]
    golems.sort(key=lambda g: (g.status == "dead", -g.tier, g.risk_scale, g.pleasure, g.golem))
    return Fleet(now_ms, len(golems), golems[:limit])


def _fleet_row(row: Row, last_event: int, now_ms: int) -> FleetRow:
    logged = advice_of(row)
    advice = aged(logged, now_ms)
    return FleetRow(
        golem=row.golem,
        clade=row.clade,
        status=advice.status,
        mood_label=advice.mood_label,
        pleasure=row.pleasure,
        emotion=advice.emotion,
        risk_scale=advice.risk_scale,
        tier=advice.tier,
        as_of=advice.as_of,
        reason=advice.reasons[0],
        expired_reason=row.reasons[0] if row.reasons and advice is not logged else None,
        last_event=last_event,
    )


def read_log_extent(log: "DuckDBPyConnection", golem: str) -> LogExtent:
    """Of a golem that the log has nothing of, `ticks` is 0."""
    [(ticks, first, last)] = log.execute(_EXTENT, [golem]).fetchall()
    [(has_runs,)] = log.execute(_HAS_RUNS, {"golem": golem}).fetchall()
    return LogExtent(ticks, first or 0, last or 0, has_runs)
