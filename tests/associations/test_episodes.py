from tests.associations.driver import Driver


def test_the_next_concept_is_predicted_across_episodes():
    golem = Driver()
    golem.call("record_episode", concepts=["spike", "dump", "spike", "dump"])
    golem.call("record_episode", concepts=["spike", "calm"])
    golem.call("record_episode", concepts=["news", "spike", "dump"])

    likeliest = {"concept": "dump", "probability": 0.75, "count": 3}
    rare = {"concept": "calm", "probability": 0.25, "count": 1}
    assert golem.call("predict_next", concept="spike") == [likeliest, rare]
    assert golem.call("predict_next", concept="spike", limit=1) == [likeliest]
    assert golem.call("predict_next", concept="calm") == []


def test_the_rarest_transition_makes_room():
    golem = Driver(max_transitions=2)
    golem.call("record_episode", concepts=["a", "b", "a", "b"])

    assert golem.call("record_episode", concepts=["x", "y"])["evicted"] == 1
    assert golem.call("predict_next", concept="b") == []
    assert golem.call("predict_next", concept="a")[0]["count"] == 2
