"""When an asset moves most: by the hour of the day and the half-day of the week, in UTC.

A bar is filed under the time of the price before it. So the factor for now is that of the next
bar, even if a night or a weekend lies in between.
"""

from array import array

from daimon.schemas.pad import clamp
from daimon.schemas.times import DAY_MS, HOUR_MS

#: A float for each hour and then for each half-day, packed, since every bar makes a new one.
Rhythm = bytes

_HOURS = 24
_HALF_DAYS = 14
_HALF_DAY_MS = DAY_MS // 2
#: How far one day moves an hour's factor, and one week a half-day's: at first, and at the least.
_FIRST_RATE = 0.2
_LEAST_RATE = 0.02
#: A crash is no part of a rhythm.
_LARGEST = 4.0
_SMALLEST = 0.1

EVEN: Rhythm = array("f", [1.0] * (_HOURS + _HALF_DAYS)).tobytes()


def _slots(at_ms: int) -> tuple[int, int]:
    return at_ms // HOUR_MS % _HOURS, _HOURS + at_ms // _HALF_DAY_MS % _HALF_DAYS


def factor(rhythm: Rhythm, at_ms: int) -> float:
    """How large the bar after `at_ms` tends to be, over the bars around it."""
    factors = memoryview(rhythm).cast("f")
    hour, half_day = _slots(at_ms)
    return float(factors[hour] * factors[half_day])


def learn(rhythm: Rhythm, at_ms: int, ratio: float, span_ms: float, age_ms: float) -> Rhythm:
    """The bar after `at_ms` was `ratio` times as large as those before it."""
    factors = array("f", rhythm)
    hour, half_day = _slots(at_ms)
    ratio = min(ratio, _LARGEST)
    for slot, target, slot_ms, period_ms in (
        (hour, ratio / factors[half_day], HOUR_MS, DAY_MS),
        (half_day, ratio / factors[hour], _HALF_DAY_MS, 7 * DAY_MS),
    ):
        rate = max(_LEAST_RATE, 1 / (1 / _FIRST_RATE + age_ms / period_ms))
        rate *= min(1.0, span_ms / slot_ms)
        factors[slot] = clamp(factors[slot] + rate * (target - factors[slot]), _SMALLEST, _LARGEST)
    return factors.tobytes()
