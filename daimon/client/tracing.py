"""Questions about the past that the log answers."""

from pathlib import Path

from daimon.schemas.experience import Cause
from daimon.schemas.outputs import Recent
from daimon.state.warehouse import queries

_END_OF_TIME_MS = 2**47

_WHY = """
WITH known AS (FROM emotion_log WHERE golem = $golem AND as_of <= epoch_ms($at_ms::BIGINT)),
faded AS (
    SELECT *, moved * 0.5 ** (epoch_ms(max(as_of) OVER () - as_of) / $half_life_ms) AS remains
    FROM known
)
SELECT tick, epoch_ms(ts), event_id, trigger, primary_emotion, cause,
       remains / sum(remains) OVER () AS share
FROM faded WHERE remains > 0 ORDER BY share DESC, tick DESC LIMIT $limit
"""
_RECENT = """
SELECT tick, epoch_ms(ts), primary_emotion, intensity, cause FROM emotion_log
WHERE golem = $golem AND as_of <= epoch_ms($at_ms::BIGINT) AND intensity > 0
ORDER BY tick DESC LIMIT $limit
"""


def why(root: Path, golem: str, at_ms: int | None, limit: int, half_life_ms: float) -> list[Cause]:
    params = _params(golem, at_ms, limit) | {"half_life_ms": half_life_ms}
    with queries.connect(root, views=False) as connection:
        return [Cause(*row) for row in connection.execute(_WHY, params).fetchall()]


def recent(root: Path, golem: str, at_ms: int | None, limit: int) -> list[Recent]:
    with queries.connect(root, views=False) as connection:
        rows = connection.execute(_RECENT, _params(golem, at_ms, limit)).fetchall()
    return [Recent(*row) for row in reversed(rows)]


def _params(golem: str, at_ms: int | None, limit: int) -> dict[str, object]:
    at_ms = _END_OF_TIME_MS if at_ms is None else at_ms
    return {"golem": golem, "at_ms": at_ms, "limit": max(0, limit)}
