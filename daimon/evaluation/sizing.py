"""Did `risk_scale` size a position better than simple rules do?"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from daimon.evaluation import baselines, metrics
from daimon.evaluation.bootstrap import Estimate, Finding, estimate, resamples
from daimon.evaluation.history import FloatSeries, History, Integers

RULES = ("daimon", "buy_and_hold", "constant_exposure", "volatility_target", "moving_average")
#: With fewer days there are too few blocks to resample.
MIN_DAYS = 60


class Scores(Struct, frozen=True):
    sharpe: Estimate
    drawdown: Estimate
    calmar: Estimate


class Performance(Scores, frozen=True):
    annual_return: float | None
    #: Capital traded in a year.
    turnover: float
    mean_exposure: float


class Sizing(Struct, frozen=True):
    """It helped if its Sharpe beat constant exposure's by an interval that excludes zero."""

    verdict: Finding
    days: int
    rules: dict[str, Performance]
    #: Daimon against each other rule. Above zero is better, for drawdown too.
    gains: dict[str, Scores]


class Backtest(NamedTuple):
    """A row for each of `RULES`, and a column for each bar after the first of `at_ms`."""

    at_ms: Integers
    held: FloatSeries
    growth: FloatSeries
    traded: FloatSeries


def backtest(history: History, returns: FloatSeries, cost: float, span: slice) -> Backtest:
    """Trade the bars in `span`. Every rule has seen those before it."""
    advised = history.risk_scale[span]
    scales = [
        advised,
        np.ones_like(advised),
        # The one use of hindsight, and it serves the rival: holding less is not skill.
        np.full_like(advised, advised[:-1].mean()),
        baselines.volatility_target(history.at_ms, returns)[span],
        baselines.moving_average(history.at_ms, returns, short=history.exposure < 0)[span],
    ]
    positions = history.exposure * np.array(scales)
    growth, traded = metrics.trade(positions, returns[span], cost)
    return Backtest(history.at_ms[span], positions[:, :-1], growth, traded)


def judge_sizing(test: Backtest, seed: int) -> Sizing:
    years = float(test.at_ms[-1] - test.at_ms[0]) / metrics.YEAR_MS
    days = metrics.by_day(test.at_ms[1:], test.growth)
    size = days.growth.shape[1]
    found = _score(days, years)
    drawn = [_score(days.at(i), years) for i in resamples(size, seed)] if size >= MIN_DAYS else []
    resampled = np.stack(drawn, axis=-1) if drawn else np.empty((*found.shape, 0))
    annual = metrics.annual_return(days, years)
    rules = {
        name: Performance(
            sharpe=estimate(found[rule, 0], resampled[rule, 0]),
            drawdown=estimate(found[rule, 1], resampled[rule, 1]),
            calmar=estimate(found[rule, 2], resampled[rule, 2]),
            annual_return=float(annual[rule]) if np.isfinite(annual[rule]) else None,
            turnover=float(test.traded[rule].sum() / years),
            mean_exposure=float(test.held[rule].mean()),
        )
        for rule, name in enumerate(RULES)
    }
    better = np.array([1, -1, 1])
    with np.errstate(invalid="ignore"):
        gain = (found[0] - found) * better
        spread = (resampled[0] - resampled) * better[:, None]
    gains = {
        name: Scores(*map(estimate, gain[rule], spread[rule]))
        for rule, name in enumerate(RULES)
        if rule
    }
    verdict: Finding = "helped" if gains["constant_exposure"].sharpe.is_gain else "did not help"
    return Sizing(verdict if drawn else "too short to tell", size, rules, gains)


def _score(days: metrics.Days, years: float) -> FloatSeries:
    deepest = metrics.drawdown(days)
    calmar = metrics.calmar(metrics.annual_return(days, years), deepest)
    return np.column_stack([metrics.sharpe(days, years), deepest, calmar])
