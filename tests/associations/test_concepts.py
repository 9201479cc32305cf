import subprocess
import sys

from pytest import approx

from tests.associations.driver import Driver

EAST, NEAR_EAST, NORTH = [1.0, 0.0], [0.9, 0.3], [0.0, 1.0]


def anxious(**settings: int) -> Driver:
    golem = Driver(**settings)
    golem.call("resolve_concept", name="anxiety", embedding=EAST)
    golem.call("resolve_concept", name="unease", embedding=NEAR_EAST)
    return golem


def test_a_probe_gives_the_cosine_and_stores_nothing():
    golem = Driver()
    pair = {"name_a": "a", "name_b": "b", "embedding_a": EAST, "embedding_b": NEAR_EAST}

    probe = golem.call("probe_similarity", **pair)

    assert probe["similarity"] == approx(0.9487, abs=0.002)
    assert probe["would_collapse"]
    assert not golem.call("probe_similarity", **pair, threshold=0.99)["would_collapse"]
    assert golem.tables.dump() == {}


def test_the_longest_vectors_do_not_overflow():
    big, opposite = [1e30] * 4096, [-1e-300] * 4096
    pair = {"name_a": "a", "name_b": "b", "embedding_a": big, "embedding_b": opposite}
    assert Driver().call("probe_similarity", **pair)["similarity"] == -1


def test_an_alias_stands_for_its_concept_in_every_method():
    golem = anxious()
    golem.link("unease", "exam")
    golem.call("record_episode", concepts=["unease", "nap"])

    assert golem.weight("anxiety", "exam") == golem.weight("unease", "exam") == 1
    assert list(golem.meet("unease")) == ["anxiety", "exam"]
    for name in ("anxiety", "unease"):
        assert golem.call("predict_next", concept=name)[0]["concept"] == "nap"
    assert (
        "needs two"
        in golem.refused("reinforce_association", src="unease", tgt="anxiety")["message"]
    )


def test_a_name_is_embedded_once():
    asked = []

    def embed(text: str) -> list[int]:
        asked.append(text)
        return {"dog": [127, 0], "hound": [120, 20], "tax": [0, 127]}[text]

    golem = Driver(embed)
    replies = [golem.call("resolve_concept", name=n) for n in ["dog", "hound", "tax"] * 2]

    assert [reply["concept"] for reply in replies] == ["dog", "dog", "tax"] * 2
    assert [reply["cached"] for reply in replies] == [False] * 3 + [True] * 3
    assert asked == ["dog", "hound", "tax"]


def test_a_name_in_use_keeps_what_was_learned_under_it():
    golem = anxious()
    golem.link("dread", "exam")
    golem.call("record_episode", concepts=["exam", "worry"])
    for name in ("dread", "worry"):
        assert golem.call("resolve_concept", name=name, embedding=EAST)["concept"] == name


def test_vectors_that_cannot_be_compared_are_refused():
    golem = Driver(lambda text: [127, 0])
    golem.call("resolve_concept", name="anxiety", embedding=EAST)

    def message(method: str, **params: object) -> str:
        return golem.refused(method, **params)["message"]

    for name in ("new", "anxiety"):
        assert "3 dimensions" in message("resolve_concept", name=name, embedding=[1, 2, 3])
    assert "built-in embedder" in message("resolve_concept", name="new")
    assert "all zeros" in message("resolve_concept", name="new", embedding=[0, 0])
    half = {"name_a": "a", "name_b": "b", "embedding_a": EAST}
    assert "or neither" in message("probe_similarity", **half)
    assert "one model" in message("probe_similarity", **half, embedding_b=[1])


def test_without_a_model_the_error_asks_for_vectors():
    error = Driver(lambda text: None).refused("probe_similarity", name_a="a", name_b="b")
    assert error["code"] == -32001
    assert "pass a vector" in error["message"]


def test_a_full_registry_refuses_until_something_is_forgotten():
    golem = anxious(max_concepts=1, max_aliases=1)
    assert golem.refused("resolve_concept", name="joy", embedding=NORTH)["code"] == -32002
    assert golem.refused("resolve_concept", name="dread", embedding=EAST)["code"] == -32002

    golem.call("forget_concept", concept="unease")

    assert golem.call("resolve_concept", name="dread", embedding=EAST)["concept"] == "anxiety"


def test_a_forgotten_concept_leaves_no_trace():
    golem = anxious()
    golem.link("anxiety", "exam")
    golem.call("record_episode", concepts=["exam", "anxiety", "nap"])
    golem.meet("anxiety", hops=0)

    golem.call("forget_concept", concept="anxiety")

    assert golem.tables.dump() == {}


def test_numpy_is_not_imported_without_vectors():
    script = (
        "import sys; from daimon.processors.retrieval.associations import Associations;"
        "from daimon.processors.fold.tables import Tables;"
        "Associations(Tables(), print).learn_outcome('g', ['a', 'b'], 1);"
        "sys.exit('numpy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
