"""The dashboard's questions to the log. The SQL is fixed; callers' values are parameters."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from daimon.client.backend import Backend
from daimon.client.local import LocalBackend
from daimon.dashboard.shapes import (
    Catch,
    Contagion,
    Explanation,
    Fleet,
    Influence,
    Link,
    Standing,
    Timeline,
)
from daimon.processors.mood.advice.reader import advice_of
from daimon.schemas.emotions import name_mood
from daimon.schemas.errors import Unavailable
from daimon.schemas.log import Row
from daimon.schemas.pad import Pad
from daimon.schemas.settings import Settings
from daimon.schemas.times import HOUR_MS
from daimon.state.warehouse import queries

FLEET_ROWS = 50_000
STRETCHES = 300
_INFLUENCES = 8
_LINKS = 200
_CATCHES = 100
_FAR_MS = 2**47

_FLEET = """
WITH latest AS (
    SELECT golem, max(tick) AS tick FROM emotion_log
    WHERE $clades IS NULL OR list_contains($clades::VARCHAR[], clade) GROUP BY golem
),
aged AS (
    SELECT *, status <> 'dead' AND epoch_ms(valid_until) < $now_ms AS expired
    FROM emotion_log SEMI JOIN latest USING (golem, tick)
)
SELECT count(*) OVER (), pleasure, arousal, dominance, golem, clade,
       if(expired, 'stale', status), held_emotion, risk_scale,
       if(expired, least(tier, 1), tier) AS tier_now, epoch_ms(as_of), coalesce(reasons[1], '')
FROM aged ORDER BY status = 'dead', tier_now DESC, risk_scale, pleasure, golem LIMIT $limit
"""

_ASSETS = """
SELECT asset FROM emotion_log WHERE golem = ? AND price IS NOT NULL
GROUP BY asset ORDER BY count(*) DESC, asset
"""

_SERIES = ("price", "pleasure", "arousal", "dominance", "risk_scale", "tier")
# Whole ticks are kept, never averages, so a spike of one tick shows at any zoom.
_TIMELINE = f"""
WITH life AS MATERIALIZED (
    SELECT tick, epoch_ms(as_of) AS at_ms, if(asset = $asset, price, NULL) AS price,
           {", ".join(_SERIES[1:])}
    FROM emotion_log WHERE golem = $golem AND epoch_ms(as_of) BETWEEN $since_ms AND $until_ms
),
span AS (SELECT min(at_ms) AS start, max(at_ms) - start + 1 AS length, count(*) AS ticks FROM life),
kept AS (
    SELECT unnest([
        min(tick), max(tick),
        {", ".join(f"arg_min(tick, {name}), arg_max(tick, {name})" for name in _SERIES)}
    ]) AS tick
    FROM life, span GROUP BY (at_ms - start) * $stretches // length
)
SELECT ticks, at_ms, {", ".join(_SERIES)} FROM life SEMI JOIN kept USING (tick), span ORDER BY tick
"""

_CAUGHT = "FROM emotion_log WHERE clade = ? AND caught_from IS NOT NULL"
_LINKED = f"""
SELECT caught_from, golem, count(*), sum(moved) AS pull, arg_max(primary_emotion, (moved, tick))
{_CAUGHT} GROUP BY caught_from, golem ORDER BY pull DESC, caught_from, golem LIMIT {_LINKS}
"""
_LATEST_CAUGHT = f"""
SELECT count(*) OVER (), epoch_ms(as_of), caught_from, golem, primary_emotion, intensity, cause
{_CAUGHT} ORDER BY as_of DESC, golem, tick DESC LIMIT {_CATCHES}
"""

# The shares are those of `Daimon.why`, for many moments in one pass.
_BEHIND = f"""
WITH life AS MATERIALIZED (
    SELECT tick, epoch_ms(as_of) AS at_ms, moved FROM emotion_log WHERE golem = $golem
),
moments AS (
    SELECT DISTINCT max(tick) AS last, max(at_ms) AS then_ms
    FROM life JOIN unnest($times::BIGINT[]) AS asked(ms) ON at_ms <= ms GROUP BY ms
),
faded AS (
    SELECT last, tick, moved * 0.5 ** ((then_ms - at_ms) / $half_life_ms) AS remains
    FROM life JOIN moments ON tick <= last
)
SELECT last, sum(remains), max((remains, tick), {_INFLUENCES}) FILTER (remains > 0)
FROM faded GROUP BY last ORDER BY last
"""

_STIRRING = """
WITH life AS MATERIALIZED (
    SELECT epoch_ms(as_of) AS at_ms, tick, moved, ntile($count) OVER by_tick AS stretch,
           abs(risk_scale - lag(risk_scale) OVER by_tick) AS step
    FROM emotion_log WHERE golem = $golem WINDOW by_tick AS (ORDER BY tick)
)
SELECT arg_max(at_ms, (moved, tick)) FROM life GROUP BY stretch
UNION (SELECT at_ms FROM life WHERE step > 0 ORDER BY step DESC, tick LIMIT $count // 2)
"""


class Views:
    """They only read, so looking never changes a golem."""

    def __init__(self, backend: Backend, settings: Settings) -> None:
        self._backend = backend
        self._half_life_ms = settings.mood.half_life_hours * HOUR_MS

    def root(self) -> Path:
        """The log's folder. On Kafka a missing one is an error, lest it pass for a quiet fleet."""
        root = self._backend.warehouse()
        if not root.is_dir() and not isinstance(self._backend, LocalBackend):
            raise Unavailable(
                f"there is no log in {root}; --data must be the materializer's folder"
            )
        return root

    def fleet(
        self, now_ms: int, clades: Sequence[str] | None = None, limit: int = FLEET_ROWS
    ) -> Fleet:
        rows = self._fetch(_FLEET, {"now_ms": now_ms, "clades": clades, "limit": limit})
        golems = [
            Standing(golem, clade, status, name_mood(Pad(p, a, d)).mood, p, *rest)
            for _, p, a, d, golem, clade, status, *rest in rows
        ]
        return Fleet(now_ms, rows[0][0] if rows else 0, golems)

    def timeline(
        self,
        golem: str,
        asset: str | None = None,
        since_ms: int | None = None,
        until_ms: int | None = None,
        stretches: int = STRETCHES,
    ) -> Timeline:
        """With the price of `asset`, or else of the one that was quoted most."""
        assets = [name for (name,) in self._fetch(_ASSETS, [golem])]
        asset = asset or next(iter(assets), None)
        span = {
            "since_ms": -_FAR_MS if since_ms is None else since_ms,
            "until_ms": _FAR_MS if until_ms is None else until_ms,
        }
        rows = self._fetch(
            _TIMELINE, {"golem": golem, "asset": asset, "stretches": stretches} | span
        )
        columns = ([row[1 + n] for row in rows] for n in range(1 + len(_SERIES)))
        return Timeline(rows[0][0] if rows else 0, assets, asset, *columns)

    def explanations(self, golem: str, times: Sequence[int | None]) -> list[Explanation]:
        """One for each tick that was the latest at one of `times`, in order. None is the end."""
        asked = [_FAR_MS if at_ms is None else at_ms for at_ms in times]
        params = {"golem": golem, "times": asked, "half_life_ms": self._half_life_ms}
        shares = {
            last: [(remains / total, tick) for remains, tick in strongest or ()]
            for last, total, strongest in self._fetch(_BEHIND, params)
        }
        ticks = [*shares, *(tick for behind in shares.values() for _, tick in behind)]
        wanted = "golem = ? AND tick IN (SELECT unnest(?::BIGINT[]))"
        rows = {row.tick: row for row in queries.find_rows(self.root(), wanted, [golem, ticks])}
        return [
            Explanation(
                advice_of(rows[last]),
                rows[last].regime,
                rows[last].phase,
                [_influence(share, rows[tick]) for share, tick in behind],
            )
            for last, behind in shares.items()
        ]

    def contagion(self, clade: str) -> Contagion:
        links = [Link(*row) for row in self._fetch(_LINKED, [clade])]
        rows = self._fetch(_LATEST_CAUGHT, [clade])
        return Contagion(rows[0][0] if rows else 0, links, [Catch(*row[1:]) for row in rows])

    def stirring_times(self, golem: str, count: int) -> list[int]:
        """When the mood moved most in each of `count` stretches, and the risk scale overall."""
        return [at_ms for (at_ms,) in self._fetch(_STIRRING, {"golem": golem, "count": count})]

    def _fetch(self, query: str, params: object) -> list[tuple[Any, ...]]:
        with queries.connect(self.root(), views=False) as log:
            return log.execute(query, params).fetchall()


def _influence(share: float, row: Row) -> Influence:
    return Influence(
        share=share,
        tick=row.tick,
        ts=row.ts,
        event_id=row.event_id,
        trigger=row.trigger,
        cause=row.cause,
        emotion=row.primary_emotion,
        intensity=row.intensity,
        felt=Pad(row.felt_pleasure, row.felt_arousal, row.felt_dominance),
        goal=row.goal,
        caught_from=row.caught_from,
        asset=row.asset,
        price=row.price,
    )
