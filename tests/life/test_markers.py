import random
import tomllib

import pytest

from benchmarks import gambling
from daimon import InvalidInput
from daimon.schemas.times import DAY_MS
from tests.life.story import SAFE, TRAP, Golem, refusals
from tests.paths import DATA, ROOT, needs_data

FRUIT = ["visual:red", "smell:sweet", "touch:hot"]


def markers(golem):
    return {marker.key: marker for marker in golem.learned().markers}


@needs_data
@pytest.mark.parametrize(("shuffled", "capital"), [(False, 2_000), (True, 10_000)])
def test_gut_feelings_find_the_good_decks(shuffled, capital):
    decks = gambling.read_decks(DATA / "igt")
    assert gambling.gut_curve(decks, shuffled, capital, seeds=12)[-1] >= 0.8


@needs_data
def test_without_markers_the_decks_are_a_guess():
    decks = gambling.read_decks(DATA / "igt")
    assert gambling.gut_curve(decks, True, 2_000, seeds=8, enabled=False)[-1] < 0.65


def test_a_gut_feeling_names_the_episodes_behind_it(golem):
    assert golem.gut(TRAP).verdict == "unknown"
    golem.trade([1, 1], SAFE).trade([-1], TRAP, id="small").trade([-9], TRAP, id="large")

    bad, good = golem.gut(reversed(TRAP)), golem.gut(SAFE)

    assert (bad.verdict, bad.episodes) == ("warning", ["large", "small"])
    assert good.verdict == "confident"


def test_markers_generalise_as_far_as_traits_are_shared(golem):
    golem.trade([-2] * 5, ["a", "b", "c"])
    same, most, some, none = (golem.gut(list(s), peek=True) for s in ("abc", "abx", "axy", "xyz"))
    assert same.valence < most.valence < some.valence < none.valence == 0
    assert same.confidence > most.confidence > some.confidence > none.confidence == 0


def test_a_marker_fades_when_contradicted_and_not_with_time(golem):
    before = golem.trade([-2] * 5, TRAP).gut(TRAP)
    golem.now_ms += 300 * DAY_MS
    assert golem.trade([1]).gut(TRAP) == before

    doubted = golem.trade([2] * 4, TRAP).gut(TRAP)
    assert doubted.verdict == "neutral"
    assert doubted.confidence < before.confidence
    assert golem.trade([2] * 40, TRAP).gut(TRAP).verdict == "confident"


def test_markers_are_bounded_and_the_telling_ones_stay(store):
    golem = Golem(store(markers={"max_markers": 100})).trade([-5] * 4, TRAP)
    for number in range(300):
        golem.trade([0.5], [f"one-off:{number}"])
    assert len(markers(golem)) <= 100
    assert golem.gut(TRAP).verdict == "warning"


def test_a_warning_fires_and_tightens_advice_until_the_next_question(golem):
    golem.trade([-1] * 4, TRAP).trade([1] * 12, SAFE)
    before = golem.advice
    golem.gut(TRAP, peek=True)
    assert golem.advice == before

    gut = golem.gut(TRAP)
    warned = golem.advice
    assert warned.risk_scale < 0.6 * before.risk_scale
    assert "gut feeling" in warned.reasons[0]
    assert [(e.situation, e.valence) for e in golem.fired()] == [
        ("leveraged|pool:new", gut.valence)
    ]

    golem.gut(TRAP)
    assert (golem.advice.risk_scale, golem.advice.mood) == (warned.risk_scale, before.mood)
    golem.gut(SAFE)
    assert golem.advice.risk_scale == before.risk_scale


def test_the_landscape_speaks_of_parameters_that_were_never_tried_twice(golem):
    rng = random.Random(1)
    for _ in range(80):
        params = {"leverage": rng.uniform(1, 10), "stop": rng.uniform(0.01, 0.05)}
        golem.trade([-2 if params["leverage"] > 5 else 2], params=params)

    def verdict(leverage):
        return golem.gut(params={"leverage": leverage, "stop": 0.03}, peek=True).verdict

    assert [verdict(leverage) for leverage in (3, 8, 500)] == ["confident", "warning", "unknown"]
    assert golem.gut(params={"leverage": 8, "stop": 0.03}).confidence > 0.6


def test_the_creatures_table_moves_an_object_and_its_signature(store):
    creature = Golem(store(**tomllib.loads((ROOT / "examples/creature.toml").read_text())))
    creature.send("strategy.interaction", 2, object="fruit", traits=FRUIT)
    harm = {"object": "fruit", "traits": FRUIT, "action": "consumed"}
    harm["effects"] = {"health_loss": 0.5, "fear_spike": 0.2}

    known = markers(creature.send("strategy.interaction", **harm))

    fruit, signature = known["object:fruit"], known["signature:smell:sweet|touch:hot|visual:red"]
    assert fruit.valence == signature.valence == pytest.approx(-0.45)
    assert fruit.interactions == {"noticed": 2, "consumed": 1}
    assert 0 < fruit.familiarity < 1
    assert fruit.associations["health_loss"] > fruit.associations["fear_spike"] > 0
    assert markers(creature.send("strategy.interaction", 3, **harm))["object:fruit"].valence == -1


def test_a_new_object_like_a_harmful_one_is_suspect_and_feared_on_sight(golem):
    golem.send("strategy.interaction", object="fruit", traits=FRUIT, effects={"harm": 0.8})

    assert golem.gut([*FRUIT[:2], "touch:cold"], object="berry", peek=True).verdict == "warning"
    golem.send("strategy.interaction", object="berry", traits=FRUIT)
    golem.send("strategy.interaction", object="stone", traits=["visual:grey"])
    assert golem.log("primary_emotion")[1:] == [("fear",), ("neutral",)]


def test_the_same_loss_feels_worse_where_losses_came_before(golem):
    golem.trade([-2] * 3, TRAP).trade([2] * 3, SAFE).trade([-2], TRAP).trade([-2], SAFE)
    (again,), (first,) = golem.log("felt_pleasure")[-2:]
    assert again < first < 0


def test_bad_input_is_named_and_changes_nothing(golem, daimon):
    golem.send("strategy.interaction", object="fruit", effects={"harm": 1, "hram": 1})
    assert "'hram' is not in [markers.weights]" in refusals(daimon)[0]
    assert markers(golem) == {}
    with pytest.raises(InvalidInput, match="params"):
        golem.gut(params={"leverage": float("nan")})
    with pytest.raises(InvalidInput, match="belongs in `params`"):
        golem.gut({"leverage": 3})
