"""Advice as a reader gets it: from a row of the log, and adjusted for its age."""

from msgspec.structs import replace

from daimon.schemas.emotions import name_mood
from daimon.schemas.log import Row, Status
from daimon.schemas.outputs import Advice, Cortical
from daimon.schemas.pad import NEUTRAL, Pad
from daimon.schemas.settings import AdviceSettings
from daimon.schemas.times import span_text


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
        reasons=row.reasons or ["nothing calls for caution"],
        as_of=row.as_of,
        valid_until=row.valid_until,
    )


def for_asset(cortical: Cortical, asset: str) -> Advice:
    advice = cortical.advice
    held = cortical.assets.get(asset)
    if held is None:
        return replace(advice, reasons=[f"{asset} is neither held nor watched", *advice.reasons])
    return replace(
        advice,
        risk_scale=held.risk_scale,
        reasons=held.reasons or [f"nothing about {asset} calls for caution"],
        valid_until=held.valid_until or advice.valid_until,
    )


def aged(advice: Advice, now_ms: int) -> Advice:
    if now_ms <= advice.valid_until or advice.status == "dead":
        return advice
    return stale(advice, f"expired {span_text(now_ms - advice.valid_until)} ago: no fresh events")


def stale(advice: Advice, reason: str) -> Advice:
    """The risk scale stays where it was, and the dearest model is not called on old news."""
    status: Status = "dead" if advice.status == "dead" else "stale"
    return replace(
        advice, status=status, tier=min(advice.tier, 1), reasons=[reason, *advice.reasons]
    )


def neutral(golem: str, status: Status, risk_scale: float, reason: str, now_ms: int) -> Advice:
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
        temperature=AdviceSettings().temperature,
        probe_sensitivity=1.0,
        sharing_threshold=0.6,
        tone="even",
        reasons=[reason],
        as_of=now_ms,
        valid_until=now_ms,
    )
