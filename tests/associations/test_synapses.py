from pytest import approx

from tests.associations.driver import Driver


def test_five_reinforcements_give_a_stability_of_7_59():
    golem = Driver()
    for _ in range(5):
        golem.link("dog", "fear")
    assert round(golem.call("get_synapse", src="fear", tgt="dog")["stability"], 2) == 7.59


def test_stability_stops_at_its_cap():
    golem = Driver(max_stability=3.0)
    assert [golem.link("a", "b")["stability"] for _ in range(4)] == [1.5, 2.25, 3.0, 3.0]


def test_agreement_saturates_and_disagreement_subtracts():
    golem = Driver()
    weights = [golem.link("a", "b", step)["weight"] for step in (0.5, 0.5, -1.0, -0.5)]
    assert weights == [0.5, 0.75, -0.25, -0.625]


def test_valence_blends_by_importance_and_stays_when_left_out():
    golem = Driver()
    assert golem.link("a", "b", 0.75, valence=-1)["valence"] == -1
    assert golem.link("a", "b", 0.25, valence=1)["valence"] == -0.5
    assert golem.link("a", "b")["valence"] == -0.5


def test_a_valence_of_minus_one_is_forgotten_three_times_slower():
    golem = Driver()
    golem.link("dog", "bite", valence=-1.0)
    golem.link("cup", "table", valence=0.0)

    golem.call("apply_forgetting", decay_rate=0.3)

    assert 1 - golem.weight("cup", "table") == approx(0.3 / 1.5)
    assert 1 - golem.weight("dog", "bite") == approx(0.3 / 1.5 / 3)


def test_a_faded_synapse_leaves_the_checkpoint():
    golem = Driver()
    golem.link("a", "b", 0.002)
    assert golem.call("apply_forgetting", rate=1) == {"synapses": 0, "removed": 1}
    assert golem.tables.dump() == {}


def test_homeostasis_keeps_ratios_and_signs_even_when_it_must_stop_short():
    golem = Driver()
    golem.link("a", "b", 0.8)
    golem.link("a", "c", -0.4)

    assert golem.call("apply_homeostasis", target_mean=0.3)["mean"] == approx(0.3)
    assert (golem.weight("a", "b"), golem.weight("a", "c")) == approx((0.4, -0.2))

    assert golem.call("apply_homeostasis", target_mean=1)["mean"] == approx(0.75)
    assert (golem.weight("a", "b"), golem.weight("a", "c")) == approx((1.0, -0.5))


def test_a_full_network_gives_up_what_it_would_forget_first():
    golem = Driver(max_synapses=2)
    golem.link("dog", "bite", 0.3, valence=-1)
    golem.link("cup", "table", 0.5)

    assert golem.link("dog", "bite", 0.01)["evicted"] == 0
    assert golem.link("sun", "warm")["evicted"] == 1
    assert golem.weight("cup", "table") is None
    assert golem.weight("dog", "bite") is not None


def test_one_reinforcement_checkpoints_one_row():
    golem = Driver()
    for spoke in range(50):
        golem.link("hub", f"spoke{spoke}")
    golem.tables.take_changes()

    golem.link("spoke7", "hub")

    assert len(golem.tables.take_changes()) == 1


def test_associations_are_listed_by_size_of_weight():
    golem = Driver()
    for other, importance in (("weak", 0.1), ("against", -0.9), ("for", 0.5)):
        golem.link("hub", other, importance)
    listed = golem.call("get_associations", concept="hub", limit=2)
    assert [each["concept"] for each in listed] == ["against", "for"]
