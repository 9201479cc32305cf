import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.driver import HOUR, MINUTE, Driver, event, outcome, position, price


def clade(*names, **options):
    driver = Driver(**options)
    driver.send(*(outcome(0, golem=name) for name in names))
    return driver


def caught(rows):
    return [row for row in rows if row.trigger == "contagion"]


def test_siblings_catch_an_intense_emotion_at_three_tenths_and_strangers_do_not():
    driver = clade("a/1", "a/2", "b/1", "a")
    (row,) = caught(driver.send(outcome(-18, golem="a/1", id="ruin")))
    assert (row.golem, row.caught_from, row.event_id) == ("a/2", "a/1", "ruin")
    assert (row.pleasure, row.arousal) == pytest.approx((0.3 * 0.9 * -0.5, 0.3 * 0.9 * 0.7))
    (later,) = driver.send(outcome(0, 6 * HOUR, "a/2"))
    assert later.pleasure == pytest.approx(row.pleasure / 2)


def test_a_mild_emotion_is_not_caught_nor_anything_when_contagion_is_off():
    assert caught(clade("a/1", "a/2").send(outcome(-4, golem="a/1"))) == []
    assert (
        caught(clade("a/1", "a/2", contagion={"enabled": False}).send(outcome(-18, 0, "a/1"))) == []
    )


def test_what_was_caught_is_never_passed_on():
    driver = clade("a/1", "a/2")
    driver.send(outcome(-18, golem="a/1"), outcome(0, golem="a/3"))
    (row,) = driver.send(event("strategy.knowledge", golem="a/2", to="a/3"))[1:]
    assert driver.last("a/2").pleasure < -0.1
    assert (row.golem, row.pleasure >= 0) == ("a/3", True)


@pytest.mark.parametrize("scopes", [[{}], [{"golem": "a/1"}, {"golem": "a/2"}]])
def test_a_market_event_is_caught_only_by_those_who_did_not_feel_it(scopes):
    driver = clade("a/3")
    driver.send(position("a/1"), position("a/2"), *(price(100, 0, **scope) for scope in scopes))
    rows = driver.send(*(price(70, HOUR, **scope) for scope in scopes))
    assert [row.golem for row in caught(rows)] == ["a/3"]


def test_a_receiver_rests_between_catches_but_still_mourns():
    driver = clade("a/1", "a/2")
    rows = driver.send(*(outcome(-18, minute * MINUTE, "a/1") for minute in range(25)))
    assert len(caught(rows)) == 3
    (grief,) = caught(driver.send(event("mortality.died", 25 * MINUTE, golem="a/1")))
    assert grief.primary_emotion == "sadness"


def test_histories_run_one_after_another_do_not_colour_each_other():
    years = 15_000 * HOUR
    driver = clade("a/early", "a/late")
    driver.send(outcome(-18, years, "a/late"))
    rows = driver.send(outcome(0, HOUR, "a/early"), outcome(-18, 2 * HOUR, "a/early"))
    assert rows[0].pleasure == pytest.approx(0)
    assert caught(rows) == []


bursts = st.lists(st.tuples(st.integers(0, 30), st.floats(-100, 100)), min_size=1, max_size=8)


@given(bursts, st.sampled_from([None, -1.0, 1.0]))
def test_dominance_is_never_caught(burst, valence):
    driver, at = clade("a/sender", "a/receiver"), 0
    for minutes, pnl in burst:
        at += minutes * MINUTE
        driver.send(outcome(pnl, at, "a/sender"))
        driver.send(event("strategy.knowledge", at, golem="a/sender", valence=valence))
    rows = driver.rows("a/receiver")
    assert caught(rows)
    assert {(row.dominance, row.felt_dominance) for row in rows} == {(0, 0)}


@settings(max_examples=4)
@given(st.integers(1, 500), st.integers(0, 11 * MINUTE))
def test_a_panic_in_a_clade_of_a_thousand_keeps_to_the_arousal_cap(panicking, gap):
    names = [f"a/{number}" for number in range(1_000)]
    driver = clade(*names)
    for wave in range(5):
        rows = driver.send(*(outcome(-90, wave * gap, name) for name in names[:panicking]))
        assert len(caught(rows)) <= len(names)
    calm = set(names[panicking:])
    peak = max(row.arousal for row in driver.rows() if row.golem in calm)
    assert 0.18 < peak <= 0.3
