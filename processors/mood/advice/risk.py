"""How much to risk.

A size that followed every emotion would be traded so often that fees would outweigh any gain. So
it follows only slow things: an outlook for each holding, a run of results, and the drawdown. Acute
danger alone cuts at once. Every factor is at most 1, and none changes between events.
"""

from msgspec import Struct

from daimon.schemas.emotions import Feeling, Phase
from daimon.schemas.events import AnomalyKind
from daimon.schemas.pad import Pad, clamp
from daimon.schemas.records import PriceReading, Threat
from daimon.schemas.settings import AdviceSettings
from daimon.schemas.times import HOUR_MS, MINUTE_MS

PHASE_SCALES: dict[Phase, float] = {
    "thriving": 1.0,
    "stable": 1.0,
    "conservation": 0.5,
    "declining": 0.25,
    "terminal": 0.0,
}
#: The share of risk that an alarm cuts at full severity, and how long it stands uncleared.
_ALARMS: dict[AnomalyKind, tuple[float, int]] = {
    "exploit": (1.0, 24 * HOUR_MS),
    "depeg": (0.9, 24 * HOUR_MS),
    "liquidity": (0.7, 6 * HOUR_MS),
    "gas": (0.0, HOUR_MS),
}
#: By the level of a rout. The outlook limits what one bar adds, so alone it would cut too late.
_ROUT_CAPS = {1: 0.3, 2: 0.0}
#: A feed is dead after this many of its usual gaps.
MISSED_GAPS = 3.5


def stepped(current: float, target: float, step: float) -> float:
    """Jump to the target once it is a step away. Rounding to a grid would trade far more."""
    return target if abs(target - current) > step else current


class Holding(Struct, gc=False, array_like=True):
    exposure: float
    #: The size that the outlook allows, and why, if that is less than full.
    scale: float
    reason: str
    reading: PriceReading | None = None
    #: What the latest price added to the mood, to take back if its candle is revised.
    push: Pad | None = None
    #: The scale and reason before that price, for the same purpose.
    before: tuple[float, str] | None = None

    def set_exposure(
        self, exposure: float, reading: PriceReading | None, settings: AdviceSettings
    ) -> None:
        turned = (exposure < 0) != (self.exposure < 0)
        self.exposure = exposure
        if reading := self.reading or reading:
            self._size(reading, settings, afresh=turned)
        if turned:
            self.before = None

    def read(self, reading: PriceReading, settings: AdviceSettings) -> bool:
        """True if it revises the latest price, whose step is then taken back."""
        revised = self.reading is not None and self.reading.at_ms == reading.at_ms
        if not revised:
            self.before = (self.scale, self.reason) if self.reading else None
        elif self.before:
            self.scale, self.reason = self.before
        self._size(reading, settings, afresh=False)
        return revised

    def _size(self, reading: PriceReading, settings: AdviceSettings, *, afresh: bool) -> None:
        afresh = afresh or self.reading is None
        self.reading = reading
        if reading.outlook is None:
            self.scale = 1.0
            self.reason = ""
            return
        outlook = self.outlook()
        target = clamp(settings.neutral_scale + outlook, settings.min_scale, 1.0)
        # In a collapse, do not stop a step short of the floor.
        at_once = afresh or outlook < -2 * settings.neutral_scale
        scale = target if at_once else stepped(self.scale, target, settings.step)
        if afresh or scale != self.scale:
            view = "poor" if scale < 0.5 else "unclear" if scale < 0.7 else "only fair"
            self.scale = scale
            self.reason = (
                "" if scale == 1 else f"{reading.asset} outlook is {view} for a {self.side}"
            )

    @property
    def side(self) -> str:
        return "short" if self.exposure < 0 else "long"

    def outlook(self) -> float:
        """For this side of the market. A watched asset is judged as if bought."""
        outlook = (self.reading.outlook if self.reading else None) or 0.0
        return -outlook if self.exposure < 0 else outlook

    def valid_until(self, settings: AdviceSettings) -> int | None:
        if self.reading is None:
            return None
        return self.reading.at_ms + validity_ms(self.reading.typical_gap_ms, settings)


def validity_ms(typical_gap_ms: float, settings: AdviceSettings) -> int:
    # Until a second event shows the pace, give a feed an hour.
    expected_ms = MISSED_GAPS * typical_gap_ms or HOUR_MS
    least_ms = settings.min_validity_minutes * MINUTE_MS
    return round(expected_ms if expected_ms > least_ms else least_ms)


class Alarm(Struct, frozen=True, gc=False, array_like=True):
    threat: Threat
    since_ms: int
    reason: str

    @property
    def until_ms(self) -> int:
        return self.since_ms + _ALARMS[self.threat.kind][1]

    @property
    def cap(self) -> float:
        return 1 - _ALARMS[self.threat.kind][0] * self.threat.severity


def _drawdown_after(drawdown_pct: float, pnl_pct: float) -> float:
    left_pct = (100 - drawdown_pct) * (1 + pnl_pct / 100)
    return clamp(100 - left_pct, 0.0, 100.0)


class RiskState(Struct, gc=False, array_like=True):
    holdings: dict[str, Holding] = {}
    alarms: list[Alarm] = []
    #: A moving average of how results felt, from -1 to 1. It moves with each result and not with
    #: time, so that waiting does not restore it.
    recent_results: float = 0.0
    setback_scale: float = 1.0
    #: From a bad gut feeling, until the next gut feeling or result.
    gut_scale: float = 1.0
    gut_reason: str = ""
    #: How far its outcomes have taken it below its peak, in percent of that peak.
    drawdown_pct: float = 0.0
    #: The same, but never more than the limit, so that a golem at the floor can earn its way up
    #: without first making good all that it lost beyond the limit.
    counted_drawdown_pct: float = 0.0

    def holding(self, asset: str, exposure: float, settings: AdviceSettings) -> Holding:
        if asset not in self.holdings:
            reason = f"no prices for {asset} yet"
            self.holdings[asset] = Holding(exposure, settings.neutral_scale, reason)
        return self.holdings[asset]

    def raise_alarm(self, threat: Threat, at_ms: int, reason: str) -> None:
        """The latest word on one kind of danger to one asset stands, an all-clear included."""
        subject = (threat.kind, threat.asset)
        same = [a for a in self.alarms if (a.threat.kind, a.threat.asset) == subject]
        if not same or same[0].since_ms <= at_ms:
            self.alarms = [a for a in self.alarms if a not in same]
            self.alarms.append(Alarm(threat, at_ms, reason))

    def expire(self, at_ms: int) -> None:
        self.alarms = [alarm for alarm in self.alarms if alarm.until_ms > at_ms]

    def count_result(self, feeling: Feeling, settings: AdviceSettings) -> None:
        """Count one success or setback. Anger is a setback, so it cannot raise the scale."""
        self.gut_scale = 1.0
        result = feeling.intensity if feeling.pad.pleasure > 0 else -feeling.intensity
        self.recent_results += 0.15 * (result - self.recent_results)
        target = clamp(1 + 1.5 * (self.recent_results + 0.05), max(0.25, settings.min_scale), 1.0)
        scale = 1.0 if target == 1 else stepped(self.setback_scale, target, settings.step)
        self.setback_scale = scale if result > 0 else min(scale, self.setback_scale)

    def count_profit(self, pnl_pct: float, settings: AdviceSettings) -> None:
        """By the outcome itself: what was expected colours the feeling, and not the account."""
        self.drawdown_pct = _drawdown_after(self.drawdown_pct, pnl_pct)
        counted_pct = min(self.counted_drawdown_pct, settings.drawdown_limit)
        self.counted_drawdown_pct = min(
            _drawdown_after(counted_pct, pnl_pct), settings.drawdown_limit
        )

    def golem_scale(self, phase: Phase, settings: AdviceSettings) -> tuple[float, list[str]]:
        """The factor on everything that the golem does, and why it is below 1."""
        # 1 up to half of the limit, which leaves noise alone, and `min_scale` at the limit.
        drawdown_scale = 1.0
        if (depth := 2 * self.counted_drawdown_pct / settings.drawdown_limit - 1) > 0:
            drawdown_scale = max(settings.min_scale, 1 - depth * (1 - settings.min_scale))
        # The lesser and not both, since the same losses are behind the two.
        results_scale = (
            drawdown_scale if drawdown_scale < self.setback_scale else self.setback_scale
        )
        scale = PHASE_SCALES[phase] * results_scale * self.gut_scale
        scale, reasons = self._capped(scale, None) if self.alarms else (scale, [])
        if drawdown_scale < 1:
            reasons.append(f"a drawdown of {self.drawdown_pct:.3g}% from its peak")
        if self.gut_scale < 1:
            reasons.append(self.gut_reason)
        if PHASE_SCALES[phase] < 1:
            reasons.append(f"vitality is low: the {phase} phase")
        if self.setback_scale < 1:
            reasons.append("a run of setbacks")
        return scale, reasons

    def asset_scale(self, asset: str) -> tuple[float, list[str]]:
        """The further factor on one holding, and why."""
        holding = self.holdings[asset]
        scale, reasons = self._capped(holding.scale, asset) if self.alarms else (holding.scale, [])
        if reading := holding.reading:
            if reading.cap < scale:
                scale = reading.cap
            if reading.rout and (reading.rout > 0) == (holding.exposure < 0):
                scale = min(scale, _ROUT_CAPS[abs(reading.rout)])
                reasons.append(f"{asset} has run hard against a {holding.side}")
            if reading.danger:
                reasons.append(reading.danger)
            if reading.doubt:
                reasons.append(reading.doubt)
        if holding.reason:
            reasons.append(holding.reason)
        return scale, reasons

    def alarm_attention(self) -> float:
        levels = (max(0.4 * alarm.threat.severity, 1 - alarm.cap) for alarm in self.alarms)
        return max(levels, default=0.0)

    def _capped(self, scale: float, asset: str | None) -> tuple[float, list[str]]:
        reasons = []
        for alarm in self.alarms:
            if alarm.threat.asset == asset and alarm.threat.severity:
                scale = min(scale, alarm.cap)
                reasons.append(alarm.reason)
        return scale, reasons
