"""Whatever intake accepts, every stage can fold, encode and store."""

import json
from uuid import UUID

import pytest

from daimon import Daimon
from tests import extremes
from tests.stack import Fleet

UUID_ID = UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6").int


@pytest.mark.parametrize("seed", range(6))
def test_extreme_values_pass_through_the_wire_a_reload_and_the_warehouse(seed):
    assert extremes.check(seed) > 200


def ask_at_the_extremes(daimon):
    daimon.publish({"type": "memory.remember", "golem": "a/1", "id": UUID_ID, "text": "a fill"})
    assert [hit.id for hit in daimon.recall("a/1", "fill", until=2**64)] == [str(UUID_ID)]
    assert daimon.recall("a/1", "fill", since=2**64) == []
    assert daimon.propose("a/1", {"size": UUID_ID})[0].outcome == "refused"
    for depth in (300, 980, 50_000):
        deep = '{"method": "hedonic_state", "id": ' + "[" * depth + "]" * depth + "}"
        assert "nested deeper" in daimon.rpc("a/1", deep)[0]["error"]["message"]
    assert (
        daimon.rpc("a/1", json.dumps({"method": "hedonic_state", "id": UUID_ID}))[0]["id"]
        == UUID_ID
    )


def test_huge_integers_and_deep_rpc_embedded(tmp_path):
    with Daimon.open(tmp_path, settings={"memory": {"model": "none"}}) as daimon:
        ask_at_the_extremes(daimon)


def test_huge_integers_and_deep_rpc_stop_no_worker(stack, tmp_path):
    with Fleet(stack, tmp_path, DAIMON_MEMORY_MODEL="none") as fleet, fleet.connect() as daimon:
        worker = fleet.start("all")
        ask_at_the_extremes(daimon)
        assert worker.poll() is None
