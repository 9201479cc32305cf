import json

import pytest

from daimon.schemas.times import DAY_MS
from tests.life.story import Golem


def block(emotion, p, a, d, trigger="the loss"):
    claim = {"pad": {"p": p, "a": a, "d": d}, "label": {"primary": emotion, "intensity": 0.6}}
    return f"<daimon>{json.dumps({**claim, 'trigger': trigger})}</daimon>"


ANGER, JOY = block("anger", -0.5, 0.7, 0.3), block("joy", 0.8, 0.4, 0.5)


def reflect(golem, reply):
    golem.reflect(reply, ts=golem.now_ms)
    return golem.log("grounding, cause")[-1]


@pytest.mark.parametrize(
    ("mode", "when_calm", "in_danger"),
    [("rule_based", False, False), ("hybrid", False, True), ("llm", True, True)],
)
def test_the_mode_decides_when_the_model_is_asked(store, mode, when_calm, in_danger):
    golem = Golem(store(appraisal={"mode": mode})).trade([0.5])
    assert bool(golem.fragment()) == when_calm
    assert ("<daimon>" in golem.trade([-18]).fragment()) == in_danger
    assert reflect(golem, ANGER)[0] == ("accepted" if in_danger else "ignored")


def test_a_grounded_claim_replaces_the_rules_emotion_and_widens_nothing(golem):
    ruled = golem.trade([-12]).advice
    assert reflect(golem, f"I will close it.\n```xml\n{ANGER}\n```\nDone.")[0] == "accepted"

    claimed = golem.advice
    assert (ruled.emotion, claimed.emotion) == ("fear", "anger")
    assert ruled.mood.dominance < 0 < claimed.mood.dominance
    assert claimed.mood.pleasure == pytest.approx(ruled.mood.pleasure, abs=0.01)
    assert claimed.risk_scale == ruled.risk_scale


@pytest.mark.parametrize(
    ("reply", "grounding", "why"),
    [
        (JOY, "overridden", "from the rules' fear"),
        (block("joy", 0.1, 0.6, -0.2), "overridden", "joy needs"),
        (block("anger", -0.5, 0.7, 0.3, trigger=""), "overridden", "no trigger"),
        ("I would rather not say.", "unreadable", "daimon"),
    ],
)
def test_an_ungrounded_claim_leaves_the_rules_result(golem, reply, grounding, why):
    ruled = golem.trade([-12]).advice
    logged = reflect(golem, reply)
    assert logged[0] == grounding
    assert why in logged[1]
    assert (golem.advice.emotion, golem.advice.mood) == (ruled.emotion, ruled.mood)


def test_a_claim_needs_a_recent_event_of_its_own(golem):
    assert reflect(golem.trade([-12]), ANGER)[0] == "accepted"
    assert "no recent event" in reflect(golem, ANGER)[1]
    golem.trade([-12]).now_ms += DAY_MS
    assert "no recent event" in reflect(golem, ANGER)[1]


def test_grounding_can_be_switched_off(store):
    golem = Golem(store(appraisal={"grounding_validation": False})).trade([-12])
    assert reflect(golem, JOY)[0] == "accepted"
    assert golem.advice.emotion == "joy"


def test_the_override_rate_counts_what_fell_back_on_the_rules(golem, daimon):
    for reply in (ANGER, ANGER, ANGER, JOY, "no block"):
        golem.trade([-12]).reflect(reply, ts=golem.now_ms)
    query = "select replies, overrides, unreadable, rate from llm_override_rate"
    assert daimon.sql(query).fetchall() == [(5, 1, 1, 0.4)]


def test_the_reversal_rate_counts_decisions_that_advice_changed(golem, daimon):
    golem.send("strategy.decision", 3, with_advice="buy", without_advice="buy").trade([1])
    golem.send("strategy.decision", with_advice=0.5, without_advice=0.5)
    golem.send("strategy.decision", with_advice="hold", without_advice="buy")
    query = "select golem, decisions, reversals, rate from reversal_rate"
    assert daimon.sql(query).fetchall() == [(golem.name, 5, 1, 0.2)]
