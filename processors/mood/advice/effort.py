"""How hard to think, how freely to explore and how closely to look."""

from msgspec import Struct

from daimon.schemas.emotions import Phase
from daimon.schemas.pad import Pad, clamp
from daimon.schemas.settings import AdviceSettings
from daimon.schemas.times import DAY_MS

#: The budget saves up over this long. A crisis may overdraw it by the reserve.
_SAVING_MS = 120 * DAY_MS
_RESERVE = 0.5
_CRISIS = 0.72
_FRUGAL_PHASES = ("conservation", "declining", "terminal")


class Budget(Struct, gc=False, array_like=True):
    """Rations time spent above tier 0. It counts event time, so a faster feed spends no more."""

    #: From 1 (full) down to minus the reserve.
    credit: float = 1.0
    tier: int = 0

    def spend(self, elapsed_ms: float, settings: AdviceSettings) -> None:
        if settings.tier_budget:
            earned = settings.tier_budget - (self.tier > 0)
            change = earned * elapsed_ms / (settings.tier_budget * _SAVING_MS)
            self.credit = clamp(self.credit + change, -2 * _RESERVE, 1.0)

    def choose(self, attention: float, phase: Phase, settings: AdviceSettings) -> int:
        """The bar rises as credit runs down, which keeps what is left for the worst moments."""
        bar = 0.4 + (_CRISIS - 0.4) * (1 - self.credit if self.credit > 0 else 1)
        if not settings.tier_budget or self.credit <= -_RESERVE or attention < bar:
            self.tier = 0
        elif attention >= _CRISIS:
            self.tier = 2
        else:
            self.tier = 2 if attention >= bar + 0.15 and phase not in _FRUGAL_PHASES else 1
        return self.tier


def temperature(mood: Pad, curiosity: float, streak: int, settings: AdviceSettings) -> float:
    """Up with curiosity and with failure upon failure; down with satisfaction."""
    value = settings.temperature + 0.4 * curiosity
    if streak > 1:
        value += 0.6 * (1 - 0.8 ** min(50, streak - 1))
    if mood.pleasure > 0:
        value -= 0.6 * mood.pleasure
    return clamp(value, settings.min_temperature, settings.max_temperature)


def probe_sensitivity(mood: Pad, settings: AdviceSettings) -> float:
    """Above 1 when anxious, below when confident; each in full at 0.3 on both of its axes."""
    if mood.pleasure < 0 < mood.arousal:
        return 1 + settings.anxiety_boost * (min(-mood.pleasure, mood.arousal, 0.3) / 0.3)
    if mood.pleasure > 0 and mood.dominance > 0:
        return 1 - settings.confidence_relaxation * (min(mood.pleasure, mood.dominance, 0.3) / 0.3)
    return 1.0


def sharing_threshold(mood: Pad, vitality: float, hazard: float, *, bereaved: bool) -> float:
    """The confidence above which to tell the clade. The dying and the bereaved share more."""
    if vitality < 0.1:
        eagerness = 0.25
    elif mood.pleasure > 0.3:
        eagerness = 0.1
    else:
        eagerness = -0.05 if mood.pleasure < -0.5 and mood.dominance < -0.3 else 0.0
    unease = hazard / 0.0005 if hazard < 0.0005 else 1.0
    return clamp(0.6 - 0.15 * unease - eagerness - 0.15 * bereaved, 0.1, 0.8)
