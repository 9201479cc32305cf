"""The incidents that are not over. This needs the log with its views."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from daimon.dashboard.responses import AlertList, OpenAlert

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_LISTED_ALERTS = 200

_OPEN = """
SELECT count(*) OVER (), incident, epoch_ms(opened), epoch_ms(ts), severity, causes, clade, golems,
       hit, message
FROM open_alerts WHERE $clades IS NULL OR list_contains($clades::VARCHAR[], clade)
ORDER BY list_position(['critical', 'warning', 'info'], severity), ts DESC, incident LIMIT $limit
"""


def read_alerts(
    log: "DuckDBPyConnection", clades: Sequence[str] | None = None, limit: int = _LISTED_ALERTS
) -> AlertList:
    rows = log.execute(_OPEN, {"clades": clades, "limit": limit}).fetchall()
    return AlertList(rows[0][0] if rows else 0, [OpenAlert(*row[1:]) for row in rows])
