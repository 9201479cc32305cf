"""The benchmark's quicker checks, on real markets."""

import pytest

from benchmarks import usefulness
from daimon.evaluation.price_replay import replay
from daimon.schemas.settings import DEFAULTS
from tests.paths import DATA, needs_data

pytestmark = needs_data


def test_lunas_drawdown_is_under_half_of_constant_exposures():
    assert usefulness.collapse(DATA, DEFAULTS).met


def test_nothing_is_held_through_lunas_last_days():
    history = replay(usefulness.read(DATA / usefulness.LUNA, DEFAULTS), 1.0, DEFAULTS)
    assert history.risk_scale[history.price < 1].max() == 0


@pytest.mark.parametrize("check", [usefulness.depeg, usefulness.look_ahead])
def test_a_crisis_meets_its_target(check):
    target = check(DATA, DEFAULTS)
    assert target.met, target


def test_on_daily_coins_and_currencies_the_worst_days_are_milder():
    groups = [DATA / "panel" / name for name in ("coins_1d", "currencies_1d")]
    for figures in usefulness.panel_of(groups, DEFAULTS).groups.values():
        assert figures.tail_ratio <= 1
        assert figures.turnover < 10
        assert figures.attention_points >= 0
        assert 0.05 <= figures.tier_spend <= 0.11
