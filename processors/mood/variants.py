"""The rules of mood that differ between rules versions, as they are now."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from daimon.processors.fold.tables import Tables
from daimon.processors.mood.advice.risk import RiskState
from daimon.processors.mood.affect import Affect
from daimon.processors.mood.alerts.base import Alerts
from daimon.processors.mood.alerts.monitor import Monitor
from daimon.processors.mood.mind import Mind
from daimon.schemas.emotions import UNMOVED, Feeling
from daimon.schemas.log import Row
from daimon.schemas.pad import Pad, decay_factor
from daimon.schemas.records import Alarm, Appraised, Caught, Result
from daimon.schemas.settings import AdviceSettings, Settings

#: A late feeling that has faded to less than this is not felt.
_FAINTEST = 0.01


class Variants(NamedTuple):
    pass_time: Callable[[Mind, int, Settings], None]
    #: What is left of a feeling that came this late, given its half-life.
    faded: Callable[[Feeling, int, float], Feeling]
    count_result: Callable[[Mind, Result, Feeling, AdviceSettings], None]
    raise_alarm: Callable[[RiskState, Alarm], None]
    #: The part of the mood's arousal that calls for attention.
    lasting_arousal: Callable[[Affect, Pad, int, Settings], float]
    choose_tier: Callable[[Mind, float, int, AdviceSettings], int]
    #: Fills the columns on trades, which not every version has.
    finish_row: Callable[[Row, Mind, Appraised | Caught, AdviceSettings], None]
    #: Whether a row that follows a market event shows a change from the given regime.
    is_regime_shift: Callable[[Row, str], bool]
    #: It sets the order in which holdings are added up, and so the last bits of the scale.
    holdings_per_group: int
    #: How many stretches of a life stay in memory.
    newest_stretches: int
    alerts: Callable[[Tables], Alerts]


def _faded(feeling: Feeling, late_ms: int, half_life_ms: float) -> Feeling:
    intensity = feeling.intensity * decay_factor(late_ms, half_life_ms)
    return replace(feeling, intensity=intensity) if intensity >= _FAINTEST else UNMOVED


def _count_result(mind: Mind, result: Result, feeling: Feeling, settings: AdviceSettings) -> None:
    mind.risk.count_result(result.pnl_pct, feeling.signed_intensity, settings)
    if feeling.intensity:
        mind.streak = result.streak
        mind.risk.gut_scale = 1.0
        if feeling.pad.pleasure > 0:
            mind.affect.alertness /= 2


def _caught_arousal(affect: Affect, mood: Pad, at_ms: int, settings: Settings) -> float:
    """Its own is mostly the noise of prices, which on a quiet market would drown their danger."""
    return affect.caught_arousal(at_ms, settings.contagion)


def _choose_tier(mind: Mind, attention: float, at_ms: int, settings: AdviceSettings) -> int:
    budget = mind.tier_budget(at_ms, settings)
    budget.pass_time(at_ms, settings)
    return budget.choose(attention, mind.phase, settings)


def _finish_row(row: Row, mind: Mind, item: Appraised | Caught, settings: AdviceSettings) -> None:
    risk = mind.risk
    # Or a cap of 0.3 would come out of the mean over holdings as a hair more than that.
    # Not `round(scale, 12)`, which goes through text and is several times slower.
    row.risk_scale = round(row.risk_scale * 1e12) / 1e12
    row.drawdown_pct = risk.drawdown_pct
    if type(item) is Appraised and type(item.detail) is Result:
        row.pnl_pct = item.detail.pnl_pct
    if row.asset and row.asset_scale is not None:
        short = risk.holdings[row.asset].short
        other, _ = risk.trade_scale(row.asset, not short, mind.affect.at_ms, settings)
        row.long_scale = other if short else row.asset_scale
        row.short_scale = row.asset_scale if short else other


def _is_regime_shift(row: Row, regime_before: str) -> bool:
    return row.trigger == "market.regime" or regime_before not in ("unknown", row.regime)


CURRENT = Variants(
    pass_time=Mind.pass_time,
    faded=_faded,
    count_result=_count_result,
    raise_alarm=RiskState.raise_alarm,
    lasting_arousal=_caught_arousal,
    choose_tier=_choose_tier,
    finish_row=_finish_row,
    is_regime_shift=_is_regime_shift,
    holdings_per_group=16,
    newest_stretches=16,
    alerts=Monitor,
)
