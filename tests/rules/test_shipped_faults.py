"""Mistakes that other trading systems have shipped, one kind to a test."""

import math

import pytest
from msgspec.structs import astuple

from daimon import Daimon
from tests.driver import HOUR, MINUTE, NOW, T0, Driver, outcome, position, price, walk


def settled(exposure=1.0):
    """A golem after 300 calm hours that end at 100."""
    driver = Driver()
    driver.send(position(exposure=exposure), *walk(299, volatility=0.003), price(100, 300 * HOUR))
    driver.send(*(price(100, hour * HOUR) for hour in range(301, 400)))
    return driver, 399 * HOUR


def test_a_redelivered_fill_counts_once_even_after_a_restart(tmp_path):
    with Daimon.open(tmp_path) as daimon:
        daimon.publish([outcome(-3, id="fill"), outcome(-3, 40 * MINUTE, id="fill")])
    with Daimon.open(tmp_path) as daimon:
        daimon.publish([outcome(-3, HOUR, id="fill"), outcome(-3, HOUR, "other", id="fill")])
        counts = daimon.sql("select golem, count(*) from emotion_log group by all order by all")
        assert counts.fetchall() == [("g", 1), ("other", 1)]


def test_a_redelivered_price_is_ignored_and_does_not_use_up_ids():
    driver, bars = Driver(), list(walk(1_200))
    driver.send(
        position(), outcome(1, id="fill"), *({**bar, "id": n} for n, bar in enumerate(bars))
    )
    assert driver.send(bars[-1], bars[-40], outcome(1, id="fill")) == []


def test_fills_that_share_a_stamp_all_count():
    rows = Driver().send(*(outcome(-1, id=f"fill-{number}") for number in range(5)))
    assert [row.tick for row in rows] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "stamp",
    [
        1735689600,
        1735689600.0,
        1735689600000,
        1735689600000000,
        1735689600000000000,
        "1735689600000",
        "2025-01-01",
        "2025-01-01 00:00:00",
        "2025-01-01T01:00:00+01:00",
    ],
)
def test_epoch_units_may_change_from_one_event_to_the_next(stamp):
    first, second = Driver().send(outcome(1) | {"ts": 1735686000000}, outcome(1) | {"ts": stamp})
    assert second.ts - first.ts == HOUR


def test_a_stamp_in_the_future_is_refused_and_harms_nothing():
    normal = [outcome(-2, number * MINUTE) for number in range(10)]
    driver = Driver()
    assert driver.send(outcome(-2) | {"ts": NOW + 24 * HOUR}, *normal) == Driver().send(*normal)
    assert "future" in driver.reasons[0]


def test_a_late_price_is_logged_and_not_felt():
    driver = Driver()
    driver.send(position(), price(100, 0), price(101, 2 * MINUTE))
    before = driver.last()
    (late,) = driver.send(price(50, MINUTE))
    assert (late.primary_emotion, late.ts, late.as_of) == ("neutral", T0 + MINUTE, before.ts)
    assert (late.pleasure, late.risk_scale) == (before.pleasure, before.risk_scale)
    assert driver.send(price(101, 3 * MINUTE))[0].pleasure > 0


def test_a_late_outcome_counts_but_does_not_rewind_time():
    first, late = Driver().send(outcome(-10, 5 * HOUR), outcome(-10, 0))
    assert late.pleasure < first.pleasure
    assert late.as_of == first.as_of


def test_a_late_position_does_not_undo_a_newer_one():
    driver = Driver()
    driver.send(position(exposure=-1, at=HOUR), position(exposure=1, at=0), price(100, HOUR))
    assert driver.send(price(90, 2 * HOUR))[0].primary_emotion == "joy"
    assert driver.cortical().assets["X"].exposure == -1


def test_what_is_not_a_number_is_a_dead_letter():
    driver = Driver()
    values = [100, math.nan, math.inf, 0, 101, *[101] * 500]
    rows = driver.send(position(), *(price(v, hour * HOUR) for hour, v in enumerate(values)))
    assert len(driver.reasons) == 3
    assert all("`price`" in reason for reason in driver.reasons)
    assert len(rows) == 504  # The zero has one, which puts the asset in doubt.
    assert all(math.isfinite(v) for row in rows for v in astuple(row) if isinstance(v, float))


def test_an_unfinished_candle_is_one_move():
    (revised, at), (whole, _) = settled(), settled()
    revised.send(*(price(100 - 0.2 * step, at + HOUR) for step in range(1, 31)))
    whole.send(price(94, at + HOUR))
    for driver in (revised, whole):
        driver.send(price(94, at + 2 * HOUR))
    a, b = revised.last(), whole.last()
    assert b.pleasure < -0.1
    assert (a.pleasure, a.arousal, a.attention) == pytest.approx(
        (b.pleasure, b.arousal, b.attention)
    )
    assert a.risk_scale == pytest.approx(b.risk_scale)


def test_a_candle_that_is_revised_back_leaves_no_step_in_risk():
    (revised, at), (whole, _) = settled(), settled()
    revised.send(price(80, at + HOUR), price(100.01, at + HOUR))
    whole.send(price(100.01, at + HOUR))
    assert revised.last().risk_scale == whole.last().risk_scale
    assert revised.last().held_emotion == "neutral"


def test_a_dead_feed_goes_stale_and_the_scale_does_not_rise(embedded):
    crash = walk(6, start=200 * HOUR, drift=-0.05)
    embedded.publish([position(), *walk(200, volatility=0.001), *crash])
    fresh = embedded.advise("g", at=T0 + 206 * HOUR)
    assert (fresh.status, fresh.emotion) == ("ok", "fear")
    for advice in (embedded.advise("g", at=T0 + 216 * HOUR), embedded.advise("g")):
        assert (advice.status, advice.risk_scale) == ("stale", fresh.risk_scale)
        assert advice.tier < 2

    # Other events go on, but the prices that the advice rests on are still old.
    embedded.publish(outcome(0.1, 2_000 * HOUR))
    later = embedded.advise("g", at=T0 + 2_000 * HOUR)
    assert (later.status, later.risk_scale) == ("stale", fresh.risk_scale)


def test_a_bad_field_is_named_and_the_next_event_is_processed():
    driver = Driver()
    rows = driver.send(position(), price("abc", 0), price(100, HOUR))
    assert driver.reasons == ["`price`: Expected `float`, got `str`"]
    assert rows[-1].price == 100


@pytest.mark.parametrize("glitch", [[120, 101], [0.008], [80] * 6, [8.1, 8.2]])
def test_a_unit_glitch_is_flagged_and_leaves_nothing(glitch):
    def run(middle):
        driver = Driver()
        values = [0.8] * 50 + middle + [0.8005] * 12
        driver.send(position(), *(price(v, hour * HOUR) for hour, v in enumerate(values)))
        return driver

    glitched, clean = run(glitch), run([0.8] * len(glitch))
    assert glitched.rows()[51].cause_code == "price_in_doubt"
    assert all(row.intensity < 0.3 for row in glitched.rows())
    assert glitched.last().risk_scale == clean.last().risk_scale
    assert glitched.last().pleasure == pytest.approx(clean.last().pleasure, abs=0.02)


@pytest.mark.parametrize(
    "collapse", [[(13, None)], [(50, None), (1, None)], [(1, 99)], [(1, None)] * 3]
)
def test_a_real_collapse_is_still_felt(collapse):
    driver, at = settled()
    bars = [price(v, at + n * HOUR, high=high) for n, (v, high) in enumerate(collapse, 1)]
    last = driver.send(*bars)[-1]
    assert (last.primary_emotion, last.intensity, last.price) == ("fear", 1, collapse[-1][0])


def test_one_false_jump_does_not_blind_it():
    driver, at = settled()
    driver.send(*(price(700, at + hour * HOUR) for hour in range(1, 49)))
    (fall,) = driver.send(price(600, at + 49 * HOUR))
    assert (fall.primary_emotion, fall.intensity) == ("fear", 1)
