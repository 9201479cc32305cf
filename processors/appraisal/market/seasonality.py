"""Seasonality of volatility: a factor for each UTC hour, and for each half-day of the week.

A bar is filed under the time of the previous price. The factor for the present time therefore
predicts the next bar, even if a night or a weekend comes first.
"""

from array import array

from daimon.schemas.pad import clamp
from daimon.schemas.times import DAY_MS, HOUR_MS

#: 24 hourly and 14 half-daily factors, packed as float32 because every bar makes a new copy.
Factors = bytes

_HOURS = 24
_HALF_DAYS = 14
_HALF_DAY_MS = DAY_MS // 2
#: The learning rate per day (hours) or per week (half-days) falls from the first to the second.
_INITIAL_RATE = 0.2
_MIN_RATE = 0.02
#: Observations and factors are clipped, so that one crash is not learnt as a season.
_MAX_FACTOR = 4.0
_MIN_FACTOR = 0.1

FLAT: Factors = array("f", [1.0] * (_HOURS + _HALF_DAYS)).tobytes()


def _slots(at_ms: int) -> tuple[int, int]:
    return at_ms // HOUR_MS % _HOURS, _HOURS + at_ms // _HALF_DAY_MS % _HALF_DAYS


def factor(packed: Factors, at_ms: int) -> float:
    """The expected size of the bar after `at_ms`, relative to an average bar."""
    factors = memoryview(packed).cast("f")
    hour, half_day = _slots(at_ms)
    return float(factors[hour] * factors[half_day])


def update(packed: Factors, at_ms: int, ratio: float, span_ms: float, age_ms: float) -> Factors:
    """Learn that the bar after `at_ms` was `ratio` times the recent average size."""
    factors = array("f", packed)
    hour, half_day = _slots(at_ms)
    ratio = min(ratio, _MAX_FACTOR)
    for slot, target, slot_ms, period_ms in (
        (hour, ratio / factors[half_day], HOUR_MS, DAY_MS),
        (half_day, ratio / factors[hour], _HALF_DAY_MS, 7 * DAY_MS),
    ):
        rate = max(_MIN_RATE, 1 / (1 / _INITIAL_RATE + age_ms / period_ms))
        rate *= min(1.0, span_ms / slot_ms)
        factors[slot] = clamp(
            factors[slot] + rate * (target - factors[slot]), _MIN_FACTOR, _MAX_FACTOR
        )
    return factors.tobytes()
