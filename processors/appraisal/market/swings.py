"""How large an asset's moves are now, against how large they usually are.

Sizes are per root hour, so that history in hourly bars and a live feed in minutes agree.
"""

from math import sqrt

from msgspec import Struct
from msgspec.structs import replace

from daimon.processors.appraisal.market import rhythm as rhythms
from daimon.processors.appraisal.market.rhythm import Rhythm
from daimon.processors.appraisal.market.statistics import Stats, Weighing, hours_of, size_of
from daimon.schemas.events import Price
from daimon.schemas.pad import clamp, decay_factor
from daimon.schemas.settings import MarketSettings
from daimon.schemas.times import DAY_MS

#: Half-lives in days, each with the least number of bars that it spans on a slow feed.
_DAY = (1, 4)
_DAYS = (10, 10)
_USUAL = (180, 250)
_VOLUME = (0, 2)
_USUAL_VOLUME = (5, 20)
#: Turbulence stays where it is until it is off by this factor, since each step is a trade.
_STEP = 1.18
#: 0.1% a day. Below it, a flat feed would make one tick of the price look like a storm.
_LEAST_SIZE = 0.001 / sqrt(24)
#: The most that one bar adds to what is usual, in usual sizes, or a crash would soon be normal.
_USUAL_LIMIT = 10.0
#: The hourly danger at which attention is one half, on any market that is not quieter.
_HALF_ATTENTION = 0.008
_VOLUME_POWER = 0.15


class Mean(Struct, frozen=True, gc=False, array_like=True):
    """A moving mean that starts as a plain one, so that its first value counts for no more."""

    value: float = 0.0
    weight: float = 0.0

    def after(self, value: float, weight: float, kept: float) -> "Mean":
        total = self.weight * kept + weight
        return Mean(self.value + (value - self.value) * weight / total, total)


class Swings(Struct, frozen=True, gc=False, array_like=True):
    since_ms: int
    day: Mean = Mean()
    days: Mean = Mean()
    usual: Mean = Mean()
    #: Over all its history, so that attention does not get used to a long storm.
    lifetime: Mean = Mean()
    volume: Mean = Mean()
    usual_volume: Mean = Mean()
    rhythm: Rhythm = rhythms.EVEN
    volatility_ratio: float = 1.0

    def split(self, ratio: float) -> "Swings":
        """With its volumes counted in new shares."""
        volume, usual = (Mean(m.value * ratio, m.weight) for m in (self.volume, self.usual_volume))
        return replace(self, volume=volume, usual_volume=usual)

    def attention(self, stats: Stats) -> float:
        """From 0 to 1, by how large the next bar may be."""
        danger = stats.danger * rhythms.factor(self.rhythm, stats.at_ms)
        if self.volume.value and self.usual_volume.value:
            danger *= clamp(self.volume.value / self.usual_volume.value, 0.1, 10) ** _VOLUME_POWER
        # A quiet market is judged half by its own standard, and half by that of all markets.
        own_standard = 2 * max(self.lifetime.value, _LEAST_SIZE)
        half = min(_HALF_ATTENTION, sqrt(_HALF_ATTENTION * own_standard))
        return danger / (danger + half)


def measure(
    before: Swings | None, stats: Stats, bar: Price, at_ms: int, settings: MarketSettings
) -> tuple[Swings, Weighing]:
    """The swings after `bar`, and how it counts toward danger. `stats` are those before it."""
    before = before or Swings(stats.at_ms)
    gap_ms = at_ms - stats.at_ms
    typical_ms = stats.typical_gap_ms or gap_ms
    # A night or a weekend is one bar like any other, whose size the rhythm learns.
    span_ms = min(gap_ms, typical_ms)
    unit = sqrt(hours_of(typical_ms))
    size = size_of(bar, stats.price, settings) / unit

    def moved(mean: Mean, value: float, half_life: tuple[int, int]) -> Mean:
        days, bars = half_life
        kept = decay_factor(span_ms, max(days * DAY_MS, bars * typical_ms))
        return mean.after(value, span_ms, kept)

    limit = _USUAL_LIMIT * max(before.usual.value, _LEAST_SIZE)
    limited = min(size, limit) if before.usual.weight else size
    day = moved(before.day, size, _DAY)
    days = moved(before.days, size, _DAYS)
    usual = moved(before.usual, limited, _USUAL)
    volatility_ratio = max((day.value + days.value) / 2, _LEAST_SIZE) / max(
        usual.value, _LEAST_SIZE
    )
    if 1 / _STEP <= volatility_ratio / before.volatility_ratio <= _STEP:
        volatility_ratio = before.volatility_ratio

    rhythm = before.rhythm
    # Against the last day, or on daily bars the last ten: either way, a whole turn of the rhythm.
    around = before.day.value if typical_ms < DAY_MS / 2 else before.days.value
    if around > _LEAST_SIZE:
        age_ms = at_ms - before.since_ms
        rhythm = rhythms.learn(rhythm, stats.at_ms, size / around, span_ms, age_ms)
    volume = before.volume
    usual_volume = before.usual_volume
    if bar.volume is not None:
        volume = moved(volume, bar.volume / typical_ms, _VOLUME)
        usual_volume = moved(usual_volume, bar.volume / typical_ms, _USUAL_VOLUME)
    swings = Swings(
        since_ms=before.since_ms,
        day=day,
        days=days,
        usual=usual,
        lifetime=before.lifetime.after(limited, span_ms, kept=1.0),
        volume=volume,
        usual_volume=usual_volume,
        rhythm=rhythm,
        volatility_ratio=volatility_ratio,
    )
    return swings, Weighing(unit * rhythms.factor(before.rhythm, stats.at_ms), span_ms)
