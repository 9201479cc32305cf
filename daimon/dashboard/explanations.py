"""Explains a golem's mood and advice at any number of ticks, in one pass over its log."""

from collections import defaultdict
from collections.abc import Sequence

from daimon.client.tracing import IN_TICKS, Log, mood_shares
from daimon.dashboard.responses import AssetState, Explanation, Influence
from daimon.dashboard.timeline import ASSET_RISK_SCALE
from daimon.processors.mood.advice.reader import advice_of
from daimon.schemas.log import Row
from daimon.schemas.pad import Pad
from daimon.state.warehouse.queries import ROW_FIELDS

_INFLUENCES = 8

_ROWS = f"SELECT {ROW_FIELDS} FROM emotion_log WHERE golem = $golem AND {IN_TICKS}"

_SIMULTANEOUS = f"""
SELECT tick, tick - min(tick) OVER same_time + 1, count(*) OVER same_time
FROM emotion_log WHERE golem = $golem WINDOW same_time AS (PARTITION BY as_of) QUALIFY {IN_TICKS}
"""

# The `regime` column is that of the largest holding, so another asset's comes from `new_regime`.
# As in the engine, a regime that came late repositions no newer one.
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
FROM life WINDOW so_far AS (ORDER BY tick) QUALIFY {IN_TICKS} AND asset_risk_scale IS NOT NULL
"""


def explain(
    log: Log, golem: str, ticks: Sequence[int], assets: Sequence[str], half_life_ms: float
) -> list[Explanation]:
    """One for each of `ticks` that is in the log, in order."""
    params: dict[str, object] = {"golem": golem, "ticks": ticks}
    shares = dict(mood_shares(log, golem, ticks, _INFLUENCES, half_life_ms))
    wanted = {*shares, *(tick for causes in shares.values() for tick in causes)}
    found = log.execute(_ROWS, {"golem": golem, "ticks": list(wanted)}).fetchall()
    rows = {row.tick: row for row in (Row(*values) for values in found)}
    positions = {tick: rest for tick, *rest in log.execute(_SIMULTANEOUS, params).fetchall()}
    states = defaultdict(list)
    for asset in assets:
        for tick, *state in log.execute(_ASSET_STATES, params | {"asset": asset}).fetchall():
            states[tick].append(AssetState(asset, *state))
    return [
        Explanation(
            advice=advice_of(rows[last]),
            regime=rows[last].regime,
            phase=rows[last].phase,
            influences=[_influence(share, rows[tick]) for tick, share in causes.items()],
            event=_influence(causes.get(last, 0.0), rows[last]),
            place=positions[last][0],
            simultaneous=positions[last][1],
            assets=states[last],
        )
        for last, causes in shares.items()
    ]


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
