"""Advice as it was at an earlier moment, from the log."""

from pathlib import Path

from msgspec.structs import replace

from daimon.client.advice_query import AdviceQuery
from daimon.processors.mood.advice import reader
from daimon.schemas.errors import Unavailable
from daimon.schemas.outputs import Advice, Effort
from daimon.schemas.settings import AdviceSettings
from daimon.state.warehouse import queries
from daimon.state.warehouse.manifest import Manifest

_THEN_AND_LATEST = """golem = $1 AND tick IN (
    SELECT unnest([max(tick) FILTER (as_of <= epoch_ms($2::BIGINT)), max(tick)])
    FROM emotion_log WHERE golem = $1
) ORDER BY tick"""
_LATEST_OF_ASSET = """golem = ? AND asset = ? AND as_of <= epoch_ms(?::BIGINT)
    AND (asset_scale IS NOT NULL OR trigger = 'strategy.position') ORDER BY tick DESC LIMIT 1"""

_LATEST_OF_OPEN_RUN = """golem = $1 AND as_of <= epoch_ms($3::BIGINT) AND tick IN (
    SELECT tick FROM calls ANTI JOIN (FROM run_ends WHERE ts <= epoch_ms($3::BIGINT))
    USING (golem, run, started) WHERE golem = $1 AND run = $2
) ORDER BY tick DESC LIMIT 1"""


def advice_at(root: Path, query: AdviceQuery, at_ms: int, fallback: float) -> Advice | None:
    """By the last row that was known then. The log has only the assets that a golem followed, so
    another gets no more than `fallback`."""
    golem, asset, side, run = query
    if not Manifest.read_all(root):
        raise Unavailable(f"past advice is read from the log, and there is none in {root}")
    rows = queries.find_rows(root, _THEN_AND_LATEST, [golem, at_ms])
    # Only a later row shows that none is missing before it.
    if not rows or rows[-1].as_of <= at_ms:
        raise Unavailable("the log has not reached that moment yet")
    if len(rows) == 1:
        if not queries.find_rows(root, "golem = ? AND tick = 1", [golem]):
            raise Unavailable("the log no longer keeps the rows of that time; see `keep_rows_days`")
        return None
    advice = reader.advice_of(rows[0])
    if run is not None:
        advice = _of_run(root, advice, run, at_ms)
    if asset is None:
        return advice
    for row in queries.find_rows(root, _LATEST_OF_ASSET, [golem, asset, at_ms]):
        of_side = row.short_scale if side == "short" else row.long_scale
        scale = of_side if side and of_side is not None else row.asset_scale
        if scale is not None:
            return replace(advice, risk_scale=rows[0].golem_scale * scale)
    return reader.without_history(advice, asset, fallback)


def _of_run(root: Path, advice: Advice, run: str, at_ms: int) -> Advice:
    for row in queries.find_rows(root, _LATEST_OF_OPEN_RUN, [advice.golem, run, at_ms]):
        return reader.with_effort(
            advice, Effort(row.attention, row.tier, row.temperature, row.stuck)
        )
    return reader.with_effort(advice, Effort(0.0, 0, AdviceSettings().temperature))
