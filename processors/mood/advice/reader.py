"""Advice as a reader gets it: from a row of the log, for one trade, and adjusted for its age."""

from functools import lru_cache
from itertools import zip_longest
from typing import Any

from msgspec.structs import replace

from daimon.processors.mood.advice.holding import Holding
from daimon.schemas import reasons
from daimon.schemas.emotions import name_mood
from daimon.schemas.events import Side
from daimon.schemas.log import Row, Status
from daimon.schemas.outputs import Advice, AssetAdvice, Cortical, Effort, Sizing
from daimon.schemas.pad import NEUTRAL, Pad
from daimon.schemas.settings import AdviceSettings
from daimon.schemas.times import span_text
from daimon.schemas.views import MarketView
from daimon.schemas.wording import Reason, codes_of, texts_of

_NO_CAUTION = reasons.NO_CAUTION()
_DEFAULTS = AdviceSettings()
_SIZING = ("usual_scale", "neutral_scale", "min_scale", "min_validity_minutes")


def reasons_of(source: Advice | AssetAdvice | Sizing | Row) -> list[Reason]:
    """The reasons with their codes. Those from before 0.3 have an empty code."""
    pairs = zip_longest(source.reason_codes, source.reasons, fillvalue="")
    return [Reason(code, text) for code, text in pairs]


def with_reasons(
    advice: Advice, why: list[Reason], asset: str | None = None, **changes: Any
) -> Advice:
    """The advice with other reasons and any further `changes`. It always has a reason."""
    why = why or [reasons.NO_CAUTION(asset=asset)]
    return replace(advice, reasons=texts_of(why), reason_codes=codes_of(why), **changes)


def advice_of(row: Row) -> Advice:
    mood = Pad(row.pleasure, row.arousal, row.dominance)
    named = name_mood(mood)
    return Advice(
        golem=row.golem,
        status=row.status,
        tick=row.tick,
        mood=mood,
        mood_label=named.mood,
        emotion=row.held_emotion,
        intensity=row.held_intensity,
        risk_scale=row.risk_scale,
        attention=row.attention,
        tier=row.tier,
        temperature=row.temperature,
        probe_sensitivity=row.probe_sensitivity,
        sharing_threshold=row.sharing_threshold,
        tone=named.tone,
        reasons=row.reasons or [_NO_CAUTION.text],
        reason_codes=row.reason_codes if row.reasons else [_NO_CAUTION.code],
        as_of=row.as_of,
        valid_until=row.valid_until,
        stuck=row.stuck,
    )


@lru_cache(maxsize=64)
def sizing_settings(settings: AdviceSettings) -> dict[str, float | str]:
    """Those that `for_trade` needs, where they are not the defaults. Not to be written to."""
    changed = (name for name in _SIZING if getattr(settings, name) != getattr(_DEFAULTS, name))
    return {name: getattr(settings, name) for name in changed}


def for_holding(cortical: Cortical, asset: str) -> Advice:
    advice = cortical.advice
    held = cortical.assets[asset]
    return with_reasons(
        advice,
        reasons_of(held),
        asset,
        risk_scale=held.risk_scale,
        valid_until=held.valid_until or advice.valid_until,
    )


def for_trade(
    advice: Advice, sizing: Sizing, asset: str, side: Side | None, market: MarketView
) -> Advice:
    """As it would be if the golem took a position in `asset` now, without leverage."""
    settings = replace(_DEFAULTS, **sizing.settings)
    reading = market.reading
    exposure = -1.0 if side == "short" else 1.0
    holding = Holding.new(asset, exposure, settings)
    holding.set_exposure(exposure, reading, settings)
    # By the time of events, as for a holding: silence alone never ends an alarm.
    as_of = max(advice.as_of, reading.at_ms) if reading else advice.as_of
    alarms = [alarm for alarm in market.alarms if alarm.until_ms > as_of]
    scale, why = holding.trade_scale(holding.short, alarms, settings)
    return with_reasons(
        advice,
        reasons_of(sizing) + why,
        asset,
        risk_scale=sizing.golem_scale * scale,
        as_of=as_of,
        valid_until=holding.valid_until(settings) or advice.valid_until,
    )


def for_run(advice: Advice, cortical: Cortical, effort: Effort | None) -> Advice:
    """`effort` is None for a run that has made no call. What alerts the golem alerts every run."""
    general = cortical.fresh_run or Effort(advice.attention, advice.tier, advice.temperature)
    if effort is None or effort.expires_ms <= cortical.advice.as_of:
        effort = general
    attention = max(effort.attention, general.attention)
    return with_effort(
        advice, replace(effort, attention=attention, tier=max(effort.tier, general.tier))
    )


def with_effort(advice: Advice, effort: Effort) -> Advice:
    # Without those of whichever run made the latest call.
    why = [reason for reason in reasons_of(advice) if reason.code != reasons.STUCK.code]
    if effort.stuck:
        why.insert(0, reasons.STUCK(why=effort.stuck))
    return with_reasons(
        advice,
        why,
        attention=effort.attention,
        tier=effort.tier,
        temperature=effort.temperature,
        stuck=effort.stuck,
    )


def without_history(advice: Advice, asset: str, fallback: float) -> Advice:
    why = [reasons.NO_HISTORY(asset=asset), *reasons_of(advice)]
    return with_reasons(advice, why, risk_scale=min(advice.risk_scale, fallback))


def aged(advice: Advice, now_ms: int) -> Advice:
    if now_ms <= advice.valid_until or advice.status == "dead":
        return advice
    return stale(advice, reasons.EXPIRED(age=span_text(now_ms - advice.valid_until)))


def stale(advice: Advice, reason: Reason) -> Advice:
    """The risk scale stays where it was, and the dearest model is not called on old news."""
    status: Status = "dead" if advice.status == "dead" else "stale"
    why = [reason, *reasons_of(advice)]
    return with_reasons(advice, why, status=status, tier=min(advice.tier, 1))


def neutral(golem: str, status: Status, risk_scale: float, reason: Reason, now_ms: int) -> Advice:
    """Advice with no feeling behind it."""
    return Advice(
        golem=golem,
        status=status,
        tick=0,
        mood=NEUTRAL,
        mood_label="neutral",
        emotion="neutral",
        intensity=0.0,
        risk_scale=risk_scale,
        attention=0.0,
        tier=0,
        temperature=_DEFAULTS.temperature,
        probe_sensitivity=1.0,
        sharing_threshold=0.6,
        tone="even",
        reasons=[reason.text],
        reason_codes=[reason.code],
        as_of=now_ms,
        valid_until=now_ms,
    )
