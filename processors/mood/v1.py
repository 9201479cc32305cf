"""The rules of mood in version 1, where later versions differ."""

import sys

from daimon.processors.mood.advice.budget import CRISIS, FRUGAL_PHASES
from daimon.processors.mood.advice.risk import RiskState
from daimon.processors.mood.alerts.v1 import OncePerCause
from daimon.processors.mood.life.story import STRETCHES
from daimon.processors.mood.mind import Mind
from daimon.processors.mood.variants import Variants
from daimon.schemas.emotions import Feeling
from daimon.schemas.pad import clamp
from daimon.schemas.records import Alarm, Result
from daimon.schemas.settings import AdviceSettings, Settings
from daimon.schemas.times import DAY_MS

#: The tier's credit, from 1 down, saves up over this long. A crisis may overdraw it by the reserve.
_SAVING_MS = 120 * DAY_MS
_RESERVE = 0.5


def _pass_time_and_spend(mind: Mind, at_ms: int, settings: Settings) -> None:
    elapsed_ms = at_ms - mind.affect.at_ms
    budget = settings.advice.tier_budget
    if elapsed_ms > 0 and budget:
        credit, tier = mind.v1_budget
        change = (budget - (tier > 0)) * elapsed_ms / (budget * _SAVING_MS)
        mind.v1_budget = (clamp(credit + change, -2 * _RESERVE, 1.0), tier)
    mind.pass_time(at_ms, settings)


def _tier_by_credit(mind: Mind, attention: float, at_ms: int, settings: AdviceSettings) -> int:
    credit, _ = mind.v1_budget
    bar = 0.4 + (CRISIS - 0.4) * (1 - credit if credit > 0 else 1)
    if not settings.tier_budget or credit <= -_RESERVE or attention < bar:
        tier = 0
    elif attention >= CRISIS:
        tier = 2
    else:
        tier = 2 if attention >= bar + 0.15 and mind.phase not in FRUGAL_PHASES else 1
    mind.v1_budget = (credit, tier)
    return tier


def _count_by_feeling_alone(
    mind: Mind, result: Result, feeling: Feeling, settings: AdviceSettings
) -> None:
    if feeling.intensity:
        mind.streak = result.streak
        mind.risk.gut_scale = 1.0
        mind.risk.count_feeling(feeling.signed_intensity, settings)


def _keep_alarms_together(risk: RiskState, alarm: Alarm) -> None:
    risk.alarms = alarm.added_to(risk.alarms)


VARIANTS = Variants(
    pass_time=_pass_time_and_spend,
    faded=lambda feeling, late_ms, half_life_ms: feeling,
    count_result=_count_by_feeling_alone,
    raise_alarm=_keep_alarms_together,
    lasting_arousal=lambda affect, mood, at_ms, settings: mood.arousal,
    choose_tier=_tier_by_credit,
    finish_row=lambda row, mind, item, settings: None,
    is_regime_shift=lambda row, regime_before: "regime" in row.cause,
    holdings_per_group=sys.maxsize,
    newest_stretches=STRETCHES,
    alerts=OncePerCause,
)
