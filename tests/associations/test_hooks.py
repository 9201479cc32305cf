from daimon.processors.retrieval.associations import GAIN, LOSS
from tests.associations.driver import GOLEM, Driver


def test_a_losing_situation_brings_its_other_traits_and_the_loss_to_mind():
    golem = Driver()
    golem.network.learn_outcome(GOLEM, ["asset:LUNA", "depeg"], -0.9)
    golem.network.learn_outcome(GOLEM, ["asset:BTC", "breakout"], 0.9)

    golem.meet("depeg")

    assert golem.network.active_concepts(GOLEM, 5) == ["depeg", "asset:LUNA", LOSS]
    assert golem.network.active_concepts(GOLEM, 1) == ["depeg"]
    assert golem.call("hedonic_state") < 0


def test_a_trait_with_mixed_results_leans_to_the_usual_one():
    golem = Driver()
    for valence in [-1.0, -1.0, 1.0, -1.0] * 50:
        golem.network.learn_outcome(GOLEM, ["breakout"], valence)
    assert golem.weight("breakout", LOSS) > 2 * golem.weight("breakout", GAIN)


def test_breaking_even_is_neither_gain_nor_loss():
    golem = Driver()
    golem.network.learn_outcome(GOLEM, ["a", "b"], 0.0)
    assert set(golem.meet("a")) == {"a", "b"}


def test_an_outcome_writes_a_bounded_number_of_rows():
    golem = Driver(paired_traits=4)
    golem.network.learn_outcome(GOLEM, [f"trait{n}" for n in range(10_000)], 1.0)
    assert len(golem.tables.take_changes()) == 6 + 64


def test_a_full_network_goes_on_learning_from_outcomes():
    golem = Driver(max_synapses=32)
    for n in range(100):
        golem.network.learn_outcome(GOLEM, [f"old{n}", f"other{n}", LOSS], -0.5)
    golem.network.learn_outcome(GOLEM, ["new"], -1.0)

    assert golem.call("network_size")["synapses"] <= 32
    assert golem.weight("new", LOSS) == 0.2


def test_a_suppressed_concept_never_widens_a_recall():
    golem = Driver()
    golem.link("home", "fear", -1)
    golem.meet("home")
    assert golem.network.active_concepts(GOLEM, 5) == ["home"]


def test_a_child_inherits_the_strongest_links_without_their_stability():
    child = Driver(inherited_synapses=2)
    lessons = [["dog", "fear", 1.0, -1.0], ["sun", "warm", 0.9], ["cup", "table", 0.1]]
    child.network.rpc(
        "alpha/elder", [{"method": "reinforce_association", "params": each} for each in lessons]
    )
    child.link("sun", "warm", -0.2)

    child.network.inherit("alpha/elder", GOLEM)

    assert child.call("get_associations", concept="dog") == [
        {"concept": "fear", "weight": 1.0, "valence": -1.0, "stability": 1.0}
    ]
    assert child.weight("sun", "warm") == -0.2
    assert child.weight("cup", "table") is None
