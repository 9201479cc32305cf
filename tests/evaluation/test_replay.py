"""The replay is the real engine, and it cannot see ahead."""

import numpy as np
import pytest
from msgspec.structs import replace

from daimon.evaluation import baselines
from daimon.evaluation.price_replay import replay
from daimon.schemas.settings import DEFAULTS
from daimon.schemas.times import HOUR_MS
from tests.evaluation.support import bars, log_returns, stamps, walk

PRICES = walk(400, seed=3)
PRICES[200:] *= 0.5
PRICES[300] *= 1_000


@pytest.mark.parametrize("exposure", [1.0, -0.5])
@pytest.mark.parametrize("cut", [3, 200, 201, 301])
def test_cutting_off_the_future_changes_no_earlier_advice(cut, exposure):
    whole, part = (replay(bars(p, HOUR_MS), exposure, DEFAULTS) for p in (PRICES, PRICES[:cut]))
    for column in ("risk_scale", "attention", "tier", "mood"):
        assert np.ptp(getattr(whole, column)) > 0
        assert np.array_equal(getattr(whole, column)[:cut], getattr(part, column))


def test_cutting_off_the_future_changes_no_rival_either():
    def signals(count):
        at_ms, returns = stamps(count), log_returns(PRICES[:count])
        return np.array(
            [
                baselines.volatility_target(at_ms, returns),
                baselines.moving_average(at_ms, returns, short=False),
                baselines.plain_volatility(returns),
            ]
        )

    assert np.array_equal(signals(400)[:, :200], signals(200))


def test_the_advice_is_what_a_live_golem_gets(embedded):
    history, live = replay(bars(PRICES), -0.5, DEFAULTS), []
    position = {"golem": "g", "asset": "X", "exposure": -0.5, "ts": int(history.at_ms[0])}
    embedded.publish({"type": "strategy.position", **position})
    for at_ms, quote in bars(PRICES):
        embedded.publish(replace(quote, ts=at_ms))
        advice = embedded.advise("g", at=at_ms)
        live.append((advice.risk_scale, advice.attention, advice.tier))
    assert live == list(zip(history.risk_scale, history.attention, history.tier, strict=True))
