"""The simple rules that Daimon has to beat. No value depends on a later price."""

import numpy as np

from daimon.evaluation.price_replay import FloatSeries, Integers
from daimon.schemas.times import DAY_MS

_VOLATILITY_HALF_LIFE_MS = 10 * DAY_MS
_AVERAGE_MS = 50 * DAY_MS
_ALARM_HALF_LIFE_BARS = 6


def volatility_target(at_ms: Integers, returns: FloatSeries) -> FloatSeries:
    """Volatility so far over recent volatility, capped at 1."""
    squares = returns[1:] ** 2
    first_step_ms = float(np.median(np.diff(at_ms[:20])))
    # In bars, so that a weekend or an outage does not wipe the estimate.
    half_life_bars = max(2.0, _VOLATILITY_HALF_LIFE_MS / first_step_ms)
    recent = _smoothed(squares, half_life_bars)
    usual = np.cumsum(squares) / np.arange(1, len(returns))
    ratio = np.divide(usual, recent, out=np.ones_like(usual), where=recent > usual)
    return np.concatenate([[1.0], np.sqrt(ratio)])


def moving_average(at_ms: Integers, returns: FloatSeries, *, short: bool) -> FloatSeries:
    """1 while the price is on the holder's side of its mean over 50 days, and otherwise 0."""
    price = np.exp(np.cumsum(returns))
    first = np.searchsorted(at_ms, at_ms - _AVERAGE_MS, side="right")
    sums = np.concatenate([[0.0], np.cumsum(price)])
    mean = (sums[1:] - sums[first]) / (np.arange(1, len(price) + 1) - first)
    return np.where(price < mean if short else price > mean, 1.0, 0.0)


def plain_volatility(returns: FloatSeries) -> FloatSeries:
    return np.sqrt(_smoothed(returns**2, _ALARM_HALF_LIFE_BARS))


def _smoothed(values: FloatSeries, half_life_bars: float) -> FloatSeries:
    kept = 0.5 ** (1 / half_life_bars)
    total = 0.0
    weight = 0.0
    means = []
    for value in values.tolist():
        total = kept * total + value
        weight = kept * weight + 1
        means.append(total / weight)
    return np.array(means)
