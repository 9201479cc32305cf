"""One asset that a golem holds or watches, and the size that its prices and alarms allow."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from daimon.schemas import reasons
from daimon.schemas.alarms import Alarm
from daimon.schemas.pad import Pad
from daimon.schemas.records import PriceReading
from daimon.schemas.settings import AdviceSettings
from daimon.schemas.times import ERA_MS, HOUR_MS, MINUTE_MS
from daimon.schemas.trading import next_crash_level
from daimon.schemas.wording import Reason

#: By the level of a rout. A mean of many bars alone would cut too late.
_CRASH_CAPS = {1: 0.3, 2: 0.0}
#: For each standard deviation of a trend against the position.
_TREND_CUT = 0.4
_MIN_TREND_SCALE = 0.5
#: A feed is dead after this many of its usual gaps.
_MISSED_GAPS = 3.5

#: A factor on size, and why it is below 1.
ScaleFactor = tuple[float, list[Reason]]


def validity_ms(typical_gap_ms: float, settings: AdviceSettings) -> int:
    # Until the pace is known, give a feed an hour. A gap between two histories shows no pace.
    expected_ms = _MISSED_GAPS * typical_gap_ms if 0 < typical_gap_ms <= ERA_MS else HOUR_MS
    least_ms = settings.min_validity_minutes * MINUTE_MS
    return round(expected_ms if expected_ms > least_ms else least_ms)


def apply_alarm_caps(scale: float, alarms: Iterable[Alarm]) -> ScaleFactor:
    why = []
    for alarm in alarms:
        if alarm.threat.severity:
            scale = min(scale, alarm.cap)
            why.append(reasons.ALARM(cause=alarm.reason))
    return scale, why


def _size_by_volatility(
    reading: PriceReading, short: bool, settings: AdviceSettings
) -> tuple[float, Reason | None]:
    against = reading.deadbanded_trend if short else -reading.deadbanded_trend
    return _size_in_steps(
        reading.asset,
        reading.volatility_ratio,
        against,
        short,
        settings.usual_scale,
        settings.min_scale,
    )


@lru_cache(maxsize=4_096)
def _size_in_steps(
    asset: str, volatility_ratio: float, against: float, short: bool, usual: float, least: float
) -> tuple[float, Reason | None]:
    """A reading moves in steps, so every holder and many prices share one result."""
    scale = min(1.0, usual / volatility_ratio)
    trend = None
    # A slide can ruin a position without one large move. A trend in its favour adds nothing.
    if against > 0:
        scale *= max(_MIN_TREND_SCALE, 1 - _TREND_CUT * against)
        trend = "rising" if short else "falling"
    calm = reasons.ADVERSE_TREND if trend else reasons.USUAL_VOLATILITY
    template = reasons.VOLATILITY if volatility_ratio > 1.15 else calm
    reason = None if scale == 1 else template(asset=asset, ratio=volatility_ratio, trend=trend)
    return max(scale, least), reason


class Holding(Struct, gc=False, array_like=True):
    exposure: float
    #: The size that its volatility allows, and why, if that is less than full.
    scale: float
    reason: Reason | None
    reading: PriceReading | None = None
    #: What the latest price added to the mood, to take back if its candle is revised.
    mood_impulse: Pad | None = None
    alarms: tuple[Alarm, ...] = ()
    #: A rout of the golem's capital, which leverage can make of a small move; and that leverage.
    levered_crash_level: int = 0
    leverage: float = 1.0

    @classmethod
    def new(cls, asset: str, exposure: float, settings: AdviceSettings) -> "Holding":
        return cls(exposure, settings.neutral_scale, reasons.NO_PRICES(asset=asset))

    @property
    def short(self) -> bool:
        """A watched asset is judged as if bought."""
        return self.exposure < 0

    def set_exposure(
        self, exposure: float, reading: PriceReading | None, settings: AdviceSettings
    ) -> None:
        turned = (exposure < 0) != self.short
        self.exposure = exposure
        if reading := self.reading or reading:
            self._size(reading, settings)
        if turned:
            self.levered_crash_level = 0

    def supersedes(self, reading: PriceReading, present_ms: int) -> bool:
        """Whether the golem already has a newer price of the asset, from any scope.

        A price from beyond the golem's present does not count, since a backtest that takes a
        position is given the latest reading of any live feed.
        """
        return self.reading is not None and reading.at_ms < min(self.reading.at_ms, present_ms)

    def read(self, reading: PriceReading, settings: AdviceSettings) -> bool:
        """True if it revises the latest price."""
        revised = self.reading is not None and self.reading.at_ms == reading.at_ms
        self._size(reading, settings)
        return revised

    def update_leverage(self, net_exposure: float) -> None:
        """A rout keeps the leverage that it began with, or to follow the advice would undo it."""
        leverage = max(abs(net_exposure), self.leverage if self.levered_crash_level else 1.0)
        run = self.reading.crash_ratio * leverage if self.reading and leverage > 1 else 0.0
        level = next_crash_level(self.levered_crash_level, run)
        # Only one that goes against it. A position that is winning may be closed without blame.
        self.levered_crash_level = (
            level if self.levered_crash_level or level * net_exposure < 0 else 0
        )
        self.leverage = leverage if self.levered_crash_level else 1.0

    def _size(self, reading: PriceReading, settings: AdviceSettings) -> None:
        self.reading = reading
        if reading.trend is None:
            self.scale, self.reason = 1.0, None
        else:
            self.scale, self.reason = _size_by_volatility(reading, self.short, settings)

    def trade_scale(
        self, short: bool, alarms: Iterable[Alarm], settings: AdviceSettings, hedged: float = 0.0
    ) -> ScaleFactor:
        """For a trade on one side. The share that is `hedged` is safe from the market's moves, but
        not from an alarm, a broken peg or a price in doubt."""
        cap, why = apply_alarm_caps(1.0, alarms) if alarms else (1.0, [])
        scale = self.scale
        reason = self.reason
        if reading := self.reading:
            if short != self.short and reading.trend is not None:
                scale, reason = _size_by_volatility(reading, short, settings)
            if reading.crash_level or self.levered_crash_level:
                scale = self._capped_by_crash(scale, reading, short, why if hedged < 1 else [])
            if reading.risk_cap < cap:
                cap = reading.risk_cap
            if reading.depeg_reason:
                why.append(Reason(reasons.OFF_PEG.code, reading.depeg_reason))
            if reading.suspect_reason:
                why.append(reasons.PRICE_IN_DOUBT(cause=reading.suspect_reason))
        if reason and hedged < 1:
            why.append(reason)
        scale = hedged + (1 - hedged) * scale
        return cap if cap < scale else scale, why

    def _capped_by_crash(
        self, scale: float, reading: PriceReading, short: bool, why: list[Reason]
    ) -> float:
        against = 1 if short else -1
        level = max(against * reading.crash_level, against * self.levered_crash_level)
        if level <= 0:
            return scale
        leverage = self.leverage if level > against * reading.crash_level else None
        side = "short" if short else "long"
        why.append(reasons.CRASH(asset=reading.asset, side=side, leverage=leverage))
        return min(scale, _CRASH_CAPS[level])

    def valid_until(self, settings: AdviceSettings) -> int | None:
        if self.reading is None:
            return None
        return self.reading.at_ms + validity_ms(self.reading.typical_gap_ms, settings)
