"""A batch has a budget of steps."""

import json

import pytest

from daimon import Daimon
from daimon.processors.retrieval.associations.jsonrpc import LIMIT_REACHED
from daimon.schemas.associations import AssociationSettings
from tests.associations.driver import GOLEM, Driver

SPOKES = 30
WAVE = {"method": "propagate_activation", "params": {"concept": "hub", "hops": 1}}
LINKS = [
    {"method": "reinforce_association", "params": {"src": "hub", "tgt": f"spoke-{n}"}}
    for n in range(SPOKES)
]


@pytest.mark.parametrize(
    "call",
    [
        WAVE,
        {"method": "apply_forgetting"},
        {"method": "apply_homeostasis"},
        {"method": "forget_concept", "params": {"concept": "hub"}},
        {"method": "get_associations", "params": {"concept": "hub"}},
        {"method": "record_episode", "params": {"concepts": ["a", "b"] * SPOKES}},
        {"method": "resolve_concept", "params": {"name": "would need the model"}},
    ],
    ids=lambda call: call["method"],
)
def test_a_call_past_the_budget_is_refused_and_changes_nothing(call):
    driver = Driver()
    driver.rpc(LINKS)
    driver.tables.take_changes()
    driver.network.settings = AssociationSettings(max_steps=SPOKES - 1)
    (reply,) = driver.network.rpc(GOLEM, call)
    assert reply["error"]["code"] == LIMIT_REACHED
    assert "max_steps" in reply["error"]["message"]
    assert driver.tables.take_changes() == {}


def test_the_budget_is_for_one_batch(tmp_path):
    settings = {"associations": {"max_steps": 3 * SPOKES}}
    with Daimon.open(tmp_path, settings=settings) as daimon:
        daimon.rpc(GOLEM, LINKS)
        for _ in range(2):
            replies = daimon.rpc(GOLEM, json.dumps([WAVE] * 5))
            assert ["result" in reply for reply in replies] == [n < 3 for n in range(5)]
