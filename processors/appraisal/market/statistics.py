"""What one feed has shown of one asset.

Every statistic weighs a price by the time it covers, so minute bars and hourly bars of the
same market give about the same answers.
"""

from math import log, sqrt

from msgspec import Struct

from daimon.schemas.events import Price
from daimon.schemas.limits import LEAST_PRICE
from daimon.schemas.pad import clamp, decay_factor
from daimon.schemas.settings import MarketSettings
from daimon.schemas.times import DAY_MS, HOUR_MS

_MOVE_HALF_LIFE_MS = HOUR_MS
_OUTLOOK_HALF_LIVES_MS = (7 * DAY_MS, 21 * DAY_MS, 63 * DAY_MS)
_DAYS_HALF_LIFE_MS = 3 * DAY_MS
#: In standard deviations. The most that one bar adds to volatility: without a limit, one false
#: jump would make every real move look small for weeks.
_BAR_LIMIT = 6.0
#: How many bars the prior volatility is worth.
_PRIOR_BARS = 5
#: A silence counts as this many usual gaps at most, so it cannot wear away what was learnt.
LONGEST_GAP = 5
#: A random walk's high-low range is about twice its absolute return.
_RANGE_TO_RETURN = 0.5


def _spread(half_life_ms: float) -> float:
    """The standard deviation that a leaky sum of unit noise per hour settles at."""
    return sqrt(half_life_ms / HOUR_MS / (2 * log(2)))


_OUTLOOK_SPREADS = tuple(_spread(half_life) for half_life in _OUTLOOK_HALF_LIVES_MS)


class Stats(Struct, frozen=True, gc=False, array_like=True):
    price: float
    at_ms: int
    #: Since the price before, and the usual time between prices.
    gap_ms: int = 0
    typical_gap_ms: float = 0.0
    #: Decayed sums of squared returns and of hours; their ratio is variance per hour.
    squares: float = 0.0
    hours: float = 0.0
    #: The leaky sum of log returns, the hours' worth of noise in it, and the sum in standard
    #: deviations of the asset's own history.
    change: float = 0.0
    change_hours: float = _spread(_MOVE_HALF_LIFE_MS) ** 2
    move: float = 0.0
    #: The leaky sum of log returns over days, with no limit on what a bar adds.
    change_over_days: float = 0.0
    trends: tuple[float, float, float] = (0.0, 0.0, 0.0)
    #: Mean absolute return per root hour at three time scales, then mean downside.
    dangers: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 0.0)

    @property
    def outlook(self) -> float:
        """The trend over weeks, in standard deviations."""
        fast, middle, slow = self.trends
        return (fast + middle + slow) / 3

    @property
    def danger(self) -> float:
        """How far the next hour may move, in absolute terms: it does not habituate."""
        fast, middle, slow, downside = self.dangers
        # About half of all moves are falls, so `downside` counts as half a term.
        return (fast + middle + slow + downside) / 3.5


class Weighing(Struct, frozen=True, gc=False):
    """How one bar enters `dangers`: its size is divided by `unit`, and stands for `span_ms`."""

    unit: float
    span_ms: float


def hours_of(gap_ms: float) -> float:
    # Quotes milliseconds apart differ by the spread, which says nothing of the next hour.
    return max(gap_ms, 1_000) / HOUR_MS


def size_of(bar: Price, price_before: float, settings: MarketSettings) -> float:
    """Half of its true range if it has one, or else its absolute return. Both are logarithms."""
    high = bar.high
    low = bar.low
    if high and low and LEAST_PRICE <= low < high < low * settings.glitch_ratio:
        return _RANGE_TO_RETURN * log(max(high, price_before) / min(low, price_before))
    return abs(log(bar.price / price_before))


def advance(
    before: Stats, bar: Price, at_ms: int, weighing: Weighing, settings: MarketSettings
) -> Stats:
    """The statistics after `bar`, which must be later than `before`."""
    gap_ms = at_ms - before.at_ms
    typical_ms = before.typical_gap_ms or gap_ms
    counted_ms = min(gap_ms, LONGEST_GAP * typical_ms)
    hours = hours_of(gap_ms)
    root_hours = sqrt(hours)
    change = log(bar.price / before.price)

    squares = before.squares
    weight = before.hours
    if not weight:
        weight = _PRIOR_BARS * hours
        squares = weight * settings.prior_daily_volatility**2 / 24
    volatility = sqrt(max(squares / weight, settings.min_daily_volatility**2 / 24))
    limited = clamp(change / volatility, -_BAR_LIMIT * root_hours, _BAR_LIMIT * root_hours)
    memory = decay_factor(counted_ms, settings.volatility_half_life_days * DAY_MS)

    recent = decay_factor(gap_ms, _MOVE_HALF_LIFE_MS)
    lately = before.change * recent + change
    lately_hours = before.change_hours * recent * recent + gap_ms / HOUR_MS

    size = size_of(bar, before.price, settings) / weighing.unit
    fall = max(0.0, -change) / weighing.unit
    fast, middle, slow, downside = before.dangers if before.hours else (size, size, size, 0.0)
    short, medium, long = before.trends

    def danger(was: float, now: float, half_life_hours: float, bars: float) -> float:
        # A half-life is at least `bars` long. On a daily feed, one of a few hours would forget
        # all but the latest bar.
        half_life_ms = max(half_life_hours * HOUR_MS, bars * typical_ms)
        return now + (was - now) * decay_factor(weighing.span_ms, half_life_ms)

    return Stats(
        price=bar.price,
        at_ms=at_ms,
        gap_ms=gap_ms,
        typical_gap_ms=typical_ms + 0.1 * (counted_ms - typical_ms),
        squares=squares * memory + (limited * volatility) ** 2,
        hours=weight * memory + min(hours, LONGEST_GAP * max(typical_ms, 1_000) / HOUR_MS),
        change=lately,
        change_hours=lately_hours,
        move=lately / (volatility * sqrt(lately_hours)),
        change_over_days=before.change_over_days * decay_factor(counted_ms, _DAYS_HALF_LIFE_MS)
        + change,
        trends=(
            short * decay_factor(counted_ms, _OUTLOOK_HALF_LIVES_MS[0])
            + limited / _OUTLOOK_SPREADS[0],
            medium * decay_factor(counted_ms, _OUTLOOK_HALF_LIVES_MS[1])
            + limited / _OUTLOOK_SPREADS[1],
            long * decay_factor(counted_ms, _OUTLOOK_HALF_LIVES_MS[2])
            + limited / _OUTLOOK_SPREADS[2],
        ),
        dangers=(
            danger(fast, size, 1.5, 1.5),
            danger(middle, size, 12, 4),
            danger(slow, size, 120, 20),
            danger(downside, fall, 6, 4),
        ),
    )
