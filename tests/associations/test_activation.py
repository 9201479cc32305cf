from itertools import combinations, pairwise

from pytest import approx

from tests.associations.driver import Driver


def bitten() -> Driver:
    golem = Driver()
    golem.link("dog", "fear", 1.0, valence=-1.0)
    golem.link("home", "fear", -0.7, valence=-0.6)
    golem.link("fear", "escape", 0.8, valence=-0.5)
    return golem


def test_a_dog_raises_fear_and_less_so_at_home():
    outside, inside = bitten(), bitten()
    inside.meet("home", strength=0.8, hops=1)

    for golem in (outside, inside):
        golem.meet("dog", strength=0.9, hops=2)
        golem.call("apply_lateral_inhibition")

    for concept in ("fear", "escape"):
        levels = [golem.call("get_activations")[concept] for golem in (inside, outside)]
        assert 0 < levels[0] < levels[1]
    assert outside.call("hedonic_state") < inside.call("hedonic_state") < 0


def test_home_calms_a_fear_that_has_not_yet_faded():
    golem = bitten()
    first = golem.meet("dog", strength=0.9)["fear"]
    golem.meet("home", strength=0.8, hops=1)
    assert 0 < golem.meet("dog", strength=0.9)["fear"] < first


def test_separate_cues_add_up_with_diminishing_returns():
    golem = Driver(attenuation=1.0)
    golem.link("dog", "fear", 0.5)
    golem.link("growl", "fear", 0.5)
    assert [golem.meet(cue, hops=1)["fear"] for cue in ("dog", "growl")] == [0.5, 0.75]


def test_a_signal_weakens_with_each_hop_and_stops_at_the_last():
    golem = Driver(attenuation=0.5)
    for a, b in pairwise("abcd"):
        golem.link(a, b)
    assert golem.meet("a", hops=2) == {"a": 1.0, "b": 0.5, "c": 0.25}


def test_a_suppressed_concept_passes_nothing_on():
    assert bitten().meet("home", hops=3) == approx({"home": 1.0, "fear": -0.56})


def test_what_is_perceived_is_active_even_if_it_was_suppressed():
    golem = bitten()
    assert golem.meet("dog")["home"] < 0
    assert golem.meet("home", strength=0.3)["home"] == 0.3


def test_a_cycle_does_not_echo():
    def wave(hops: int) -> dict[str, float]:
        golem = Driver()
        for a, b in combinations("abcd", 2):
            golem.link(a, b)
        return golem.meet("a", strength=0.1, hops=hops)

    assert wave(8) == wave(2)
    assert wave(8)["a"] == 0.1


def test_inhibition_widens_the_lead_and_keeps_the_order():
    golem = Driver()
    for concept, strength in (("first", 0.8), ("second", 0.4), ("third", 0.2)):
        golem.meet(concept, strength=strength)
    golem.call("apply_lateral_inhibition", strength=1)
    assert golem.call("get_activations") == approx({"first": 0.8, "second": 0.2, "third": 0.05})


def test_decay_clears_the_mind_and_spares_the_synapses():
    golem = bitten()
    rested = golem.tables.dump()
    fear = golem.meet("dog")["fear"]
    distress = golem.call("hedonic_state")

    golem.call("decay_activations", rate=0.9)
    assert golem.call("get_activations")["fear"] == approx(fear / 10)
    assert distress < golem.call("hedonic_state") < 0

    golem.call("decay_activations", rate=1)
    assert golem.call("hedonic_state") == 0
    assert golem.tables.dump() == rested


def test_working_memory_keeps_the_strongest_of_either_sign():
    golem = Driver(max_active=3)
    for other, importance in (("weak", 0.1), ("against", -0.9), ("for", 0.5)):
        golem.link("hub", other, importance)
    assert list(golem.meet("hub")) == ["hub", "for", "against"]


def test_editing_a_reply_does_not_edit_the_golem():
    golem = bitten()
    golem.meet("dog")
    golem.call("get_activations").clear()
    assert "fear" in golem.call("get_activations")
