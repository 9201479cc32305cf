"""How much of a figure is luck. Blocks are resampled whole, since bad days come together."""

from collections.abc import Iterator
from math import ceil, isqrt
from typing import Literal

import numpy as np
from msgspec import Struct

from daimon.evaluation.price_replay import FloatSeries, Integers

RESAMPLES = 1_000

Verdict = Literal["helped", "did not help", "too short to tell"]


class Estimate(Struct, frozen=True):
    """A figure and its 95% interval. None stands for what the history cannot tell."""

    value: float | None
    low: float | None = None
    high: float | None = None

    @property
    def is_gain(self) -> bool:
        return self.low is not None and self.value is not None and min(self.low, self.value) > 0

    @property
    def is_loss(self) -> bool:
        return self.high is not None and self.value is not None and max(self.high, self.value) < 0


def resamples(size: int, seed: int) -> Iterator[Integers]:
    """Indexes in circular blocks of √size. Rules are compared on the same ones."""
    rng = np.random.default_rng(seed)
    block = isqrt(size)
    for _ in range(RESAMPLES):
        starts = rng.integers(size, size=(ceil(size / block), 1))
        yield (starts + np.arange(block)).ravel()[:size] % size


def estimate(value: float, resampled: FloatSeries) -> Estimate:
    """There is no interval unless the figure exists in nine resamples of ten."""
    if not np.isfinite(value):
        return Estimate(None)
    finite = resampled[np.isfinite(resampled)]
    if len(finite) < 0.9 * RESAMPLES:
        return Estimate(_tidy(value))
    low, high = np.quantile(finite, [0.025, 0.975])
    return Estimate(_tidy(value), _tidy(low), _tidy(high))


def _tidy(value: float) -> float:
    # Rounding error between two equal rules must not pass for a gain.
    return round(float(value), 9)
