"""What holds after any history. Limits are tiny, so that histories run into them."""

import json
from math import nan
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from daimon.schemas.associations import AssociationSettings
from tests.associations.driver import GOLEM, Driver

pytestmark = pytest.mark.slow

LIMITS = {"synapses": 12, "active": 5, "transitions": 6, "concepts": 3, "aliases": 2}
SETTINGS = {f"max_{name}": limit for name, limit in LIMITS.items()}
NAMES = ["a", "b", "c", "d", "e", "f", "gain", "é:/"]

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**32)


def embed(text: str) -> list[int]:
    return [ord(text[0]) % 3, 1]


def history(seed: int, length: int = 150) -> list[dict]:
    """Requests and outcomes, rich in ties and extremes; some of them are invalid."""
    rng = Random(seed)

    def name() -> str:
        return rng.choice(NAMES)

    def unit() -> float:
        return rng.choice([0.0, 5e-324, 0.5, 0.5, 1.0, nan, *(rng.random() for _ in range(9))])

    def signed() -> float:
        return unit() * rng.choice([1, 1, -1])

    def step() -> dict:
        vector = [rng.randint(-1, 1) for _ in range(rng.choice([2, 2, 2, 3]))]
        method, params = rng.choice(
            [
                *[("reinforce_association", [name(), name(), signed(), signed()])] * 8,
                *[("propagate_activation", [name(), unit(), rng.randint(0, 9)])] * 3,
                *[("resolve_concept", [name(), rng.choice([vector, None])])] * 2,
                *[("outcome", [rng.sample(NAMES, 3), rng.uniform(-1, 1)])] * 2,
                ("record_episode", [[name() for _ in range(rng.randint(1, 5))]]),
                ("apply_lateral_inhibition", [unit()]),
                ("decay_activations", [unit()]),
                ("apply_forgetting", [unit()]),
                ("apply_homeostasis", [unit()]),
                ("forget_concept", [name()]),
            ]
        )
        return {"method": method, "params": params}

    return [step() for _ in range(length)]


def play(driver: Driver, step: dict, golem: str = GOLEM) -> list[dict]:
    if step["method"] == "outcome":
        driver.network.learn_outcome(golem, *step["params"])
        return []
    return driver.network.rpc(golem, step)


def observe(driver: Driver) -> str:
    """Everything that can be read, as text, so that order and the last bit both count."""
    reads = [{"method": m} for m in ("get_activations", "hedonic_state", "network_size")]
    reads += [
        {"method": m, "params": [n]} for m in ("get_associations", "predict_next") for n in NAMES
    ]
    return json.dumps(
        [driver.rpc(reads), driver.network.active_concepts(GOLEM, 3)], allow_nan=False
    )


@quick
@given(seeds)
def test_values_and_sizes_stay_in_bounds(seed):
    golem = Driver(embed, **SETTINGS)
    for step in history(seed):
        play(golem, step)
        assert all(size <= LIMITS[name] for name, size in golem.call("network_size").items())
        assert all(abs(level) <= 1 for level in golem.call("get_activations").values())
        assert abs(golem.call("hedonic_state")) <= 1
        for synapse in golem.call("get_associations", concept="a"):
            assert abs(synapse["weight"]) <= 1
            assert abs(synapse["valence"]) <= 1
            assert 1 <= synapse["stability"] <= AssociationSettings().max_stability


@quick
@given(seeds)
def test_restarting_from_checkpoints_changes_no_answer_and_no_state(seed):
    steady, restarted = Driver(embed, **SETTINGS), Driver(embed, **SETTINGS)
    store: dict[str, bytes] = {}
    for n, step in enumerate(history(seed)):
        assert play(steady, step) == play(restarted, step)
        if n % 5 == 0:
            changed = store | restarted.tables.take_changes()
            store = {key: value for key, value in changed.items() if value is not None}
            assert store == steady.tables.dump()
            restarted = Driver(embed, store, **SETTINGS)
            assert observe(restarted) == observe(steady)


@quick
@given(seeds)
def test_neighbours_in_the_partition_make_no_difference(seed):
    alone, shared = Driver(embed, **SETTINGS), Driver(embed, **SETTINGS)
    for own, other in zip(history(seed), history(seed + 1), strict=True):
        play(shared, other, golem=f"{GOLEM}2")
        assert play(alone, own) == play(shared, own)
    assert observe(alone) == observe(shared)


@quick
@given(seeds)
def test_an_error_changes_nothing(seed):
    golem, spared = Driver(embed, **SETTINGS), Driver(embed, **SETTINGS)
    errors = 0
    for step in history(seed):
        replies = play(golem, step)
        changes = golem.tables.take_changes()
        if replies and "error" in replies[0]:
            errors += 1
            assert changes == {}
        else:
            assert play(spared, step) == replies
    assert errors
    assert observe(golem) == observe(spared)
