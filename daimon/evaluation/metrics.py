"""Measures of return and risk. Arrays have a row per rule and a column per time."""

from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daimon.evaluation.price_replay import FloatSeries, Integers
from daimon.schemas.times import DAY_MS

YEAR_MS = 365.25 * DAY_MS

#: What is left after a total loss, so that its logarithm exists.
_RUIN = 1e-12


def trade(
    positions: FloatSeries, returns: FloatSeries, cost: float
) -> tuple[FloatSeries, FloatSeries]:
    """The log growth over each bar but the first, and the capital traded going into it.

    A position chosen at one close earns the log return up to the next. `cost` is charged on
    each change of position after the first. An account that loses everything trades no more.
    """
    held = positions[:, :-1]
    traded = np.abs(np.diff(held, prepend=held[:, :1]))
    growth, solvent = compound(1 + held * np.expm1(returns[1:]) - cost * traded)
    return growth, traded * solvent


def compound(factors: FloatSeries) -> tuple[FloatSeries, NDArray[np.bool_]]:
    """The log growth at each step, and whether there was anything left to take that step with."""
    ruined = factors <= _RUIN
    solvent = np.cumsum(ruined, axis=1) == ruined
    return np.log(np.maximum(factors, _RUIN)) * solvent, solvent


class DailyGrowth(NamedTuple):
    """Log growth by day, with what it takes to find the exact drawdown of days in any order."""

    growth: FloatSeries
    highest: FloatSeries
    lowest: FloatSeries
    #: The deepest fall from a peak on the same day.
    fall: FloatSeries

    def at(self, indexes: Integers) -> "DailyGrowth":
        return DailyGrowth(*(column.take(indexes, axis=1) for column in self))


def by_day(at_ms: Integers, growth: FloatSeries) -> DailyGrowth:
    """UTC days that have a bar. One that closes at midnight belongs to the day before."""
    firsts = np.flatnonzero(np.diff((at_ms - 1) // DAY_MS)) + 1
    days = []
    for bars in np.split(growth, firsts, axis=1):
        path = bars.cumsum(axis=1)
        peak = np.maximum.accumulate(np.maximum(path, 0), axis=1)
        days.append((path[:, -1], peak[:, -1], path.min(axis=1), (peak - path).max(axis=1)))
    return DailyGrowth(*np.stack(days, axis=-1))


def by_step(growth: FloatSeries) -> DailyGrowth:
    """Each step as if it were a day."""
    return DailyGrowth(growth, np.maximum(growth, 0), growth, np.maximum(-growth, 0))


def sharpe(days: DailyGrowth, years: float) -> FloatSeries:
    """Annualised by the days really traded in a year, with no risk-free rate. Flat is 0."""
    returns = np.expm1(days.growth)
    if returns.shape[1] < 2:
        return np.full(len(returns), np.nan)
    spread = returns.std(axis=1, ddof=1)
    ratio = np.divide(returns.mean(axis=1), spread, out=np.zeros_like(spread), where=spread > 1e-12)
    annual: FloatSeries = ratio * np.sqrt(returns.shape[1] / years)
    return annual


def expected_shortfall(days: DailyGrowth, share: float) -> FloatSeries:
    """The mean loss of each rule's own worst days, of which there is at least one."""
    worst = ceil(share * days.growth.shape[1])
    lowest = np.partition(days.growth, worst - 1, axis=1)[:, :worst]
    loss: FloatSeries = -np.expm1(lowest).mean(axis=1)
    return loss


def drawdown(days: DailyGrowth) -> FloatSeries:
    """The deepest fall from a peak, close to close, as a share of that peak."""
    opening = days.growth.cumsum(axis=1) - days.growth
    peak = np.maximum.accumulate(opening + days.highest, axis=1)
    across = (peak[:, :-1] - (opening + days.lowest)[:, 1:]).max(axis=1, initial=0)
    deepest: FloatSeries = -np.expm1(-np.maximum(across, days.fall.max(axis=1)))
    return deepest


def annual_return(days: DailyGrowth, years: float) -> FloatSeries:
    with np.errstate(over="ignore"):
        compounded: FloatSeries = np.expm1(days.growth.sum(axis=1) / years)
    return compounded


def calmar(annual: FloatSeries, deepest: FloatSeries) -> FloatSeries:
    """NaN where there was no drawdown."""
    with np.errstate(over="ignore"):
        ratio: FloatSeries = annual / np.where(deepest > 1e-12, deepest, np.nan)
    return ratio
