"""Why a golem felt and was advised as it was, at any number of ticks in one pass over its log."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import nlargest
from typing import TYPE_CHECKING

from daimon.dashboard.responses import AssetState, Explanation, Influence
from daimon.dashboard.timeline import ASSET_RISK_SCALE
from daimon.processors.mood.advice.reader import advice_of
from daimon.schemas.log import Row
from daimon.schemas.pad import Pad
from daimon.state.warehouse.queries import ROW_FIELDS

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_INFLUENCES = 8

_ASKED = "tick IN (SELECT unnest($ticks::BIGINT[]))"
_ROWS = f"SELECT {ROW_FIELDS} FROM emotion_log WHERE golem = $golem AND {_ASKED}"

_TICK_AT = "SELECT max(tick) FROM emotion_log WHERE golem = ? AND epoch_ms(as_of) <= ?"

_SIMULTANEOUS = f"""
SELECT tick, tick - min(tick) OVER same_time + 1, count(*) OVER same_time
FROM emotion_log WHERE golem = $golem WINDOW same_time AS (PARTITION BY as_of) QUALIFY {_ASKED}
"""

# For each tick asked for: what remains of the movement since the one before it.
_MOVEMENT = f"""
WITH life AS MATERIALIZED (
    SELECT tick, epoch_ms(as_of) AS at_ms, moved FROM emotion_log WHERE golem = $golem
),
asked AS (SELECT tick AS last, at_ms AS then_ms FROM life WHERE {_ASKED}),
faded AS (
    SELECT last, then_ms, tick, moved * 0.5 ** ((then_ms - at_ms) / $half_life_ms) AS remains
    FROM life ASOF JOIN asked ON tick <= last
)
SELECT last, then_ms, sum(remains), max((remains, tick), {_INFLUENCES})
FROM faded GROUP BY last, then_ms ORDER BY last
"""

# The `regime` column is that of the largest holding, so another asset's comes from `new_regime`.
# As in the engine, a regime that came late replaces no newer one.
_ASSET_STATES = f"""
WITH life AS (
    SELECT tick, ts, {ASSET_RISK_SCALE} AS asset_risk_scale,
           if(trigger = 'market.regime' AND coalesce(asset = $asset, true), new_regime, NULL)
               AS published,
           if(trigger = 'market.price' AND asset = $asset, new_regime, NULL) AS found
    FROM emotion_log WHERE golem = $golem
)
SELECT tick, asset_risk_scale,
       coalesce(nullif(arg_max(published, (ts, tick)) OVER so_far, 'auto'),
                last_value(found IGNORE NULLS) OVER so_far)
FROM life WINDOW so_far AS (ORDER BY tick) QUALIFY {_ASKED} AND asset_risk_scale IS NOT NULL
"""


def tick_at(log: "DuckDBPyConnection", golem: str, at_ms: int) -> int:
    """The latest by then, or 0 if there was none."""
    [(tick,)] = log.execute(_TICK_AT, [golem, at_ms]).fetchall()
    return tick or 0


def explain(
    log: "DuckDBPyConnection",
    golem: str,
    ticks: Sequence[int],
    assets: Sequence[str],
    half_life_ms: float,
) -> list[Explanation]:
    """One for each of `ticks` that is in the log, in order."""
    asked: dict[str, object] = {"golem": golem, "ticks": ticks}
    shares = dict(_shares(log, asked, half_life_ms))
    wanted = {*shares, *(tick for behind in shares.values() for tick in behind)}
    found = log.execute(_ROWS, {"golem": golem, "ticks": list(wanted)}).fetchall()
    rows = {row.tick: row for row in (Row(*values) for values in found)}
    places = {tick: rest for tick, *rest in log.execute(_SIMULTANEOUS, asked).fetchall()}
    states = defaultdict(list)
    for asset in assets:
        for tick, *state in log.execute(_ASSET_STATES, asked | {"asset": asset}).fetchall():
            states[tick].append(AssetState(asset, *state))
    return [
        Explanation(
            advice=advice_of(rows[last]),
            regime=rows[last].regime,
            phase=rows[last].phase,
            influences=[_influence(share, rows[tick]) for tick, share in behind.items()],
            event=_influence(behind.get(last, 0.0), rows[last]),
            place=places[last][0],
            simultaneous=places[last][1],
            assets=states[last],
        )
        for last, behind in shares.items()
    ]


def _shares(
    log: "DuckDBPyConnection", asked: dict[str, object], half_life_ms: float
) -> Iterator[tuple[int, dict[int, float]]]:
    """Each tick, with the shares of the ticks behind its mood. They are those of `Daimon.why`."""
    stretches = log.execute(_MOVEMENT, asked | {"half_life_ms": half_life_ms}).fetchall()
    total = 0.0
    strongest: list[tuple[float, int]] = []
    before_ms = stretches[0][1] if stretches else 0
    for last, then_ms, added, newcomers in stretches:
        kept = 0.5 ** ((then_ms - before_ms) / half_life_ms)
        before_ms = then_ms
        total = total * kept + added
        faded = [(remains * kept, tick) for remains, tick in strongest]
        strongest = nlargest(_INFLUENCES, faded + newcomers)
        yield last, {tick: remains / total for remains, tick in strongest if remains > 0}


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
