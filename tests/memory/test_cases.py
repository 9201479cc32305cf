"""Small histories that the first release got wrong, through the public client."""

import json
from pathlib import Path

import pytest

from daimon import Daimon
from daimon.schemas.times import to_ms

CASES = Path(__file__).with_name("cases")


@pytest.fixture(
    scope="module",
    params=[
        pytest.param({}, id="model", marks=pytest.mark.model),
        pytest.param({"model": "none"}, id="no model"),
    ],
)
def daimon(request, tmp_path_factory):
    with Daimon.open(tmp_path_factory.mktemp("cases"), settings={"memory": request.param}) as d:
        yield d


def load(daimon, name):
    """Gives the case to a golem of the same name, and returns its ids."""
    events = [json.loads(line) for line in (CASES / f"{name}.jsonl").read_bytes().splitlines()]
    daimon.publish([{**event, "golem": name} for event in events])
    return [event["id"] for event in events]


@pytest.mark.parametrize("name", ["01a-opposites", "01b-not-english", "01c-long"])
def test_consolidation_keeps_every_memory(daimon, name):
    ids = load(daimon, name)
    assert daimon.consolidate(name).examined == len(ids)
    assert [memory.id for memory in daimon.memories(name)] == ids


def test_what_was_changed_back_is_still_the_latest_statement(daimon):
    golem = "01d-changed-back"
    load(daimon, golem)
    assert daimon.consolidate(golem).merged == {"m0": "m2"}

    bluefin, northgate = daimon.memories(golem)
    assert northgate.text.endswith("Northgate")
    assert northgate.first_ts < bluefin.ts < northgate.ts
    [first] = daimon.recall(golem, "primary venue", at="2024-03-01T12:00Z")
    assert (first.text, first.ts) == (northgate.text, to_ms("2024-03-01T09:00Z"))


@pytest.mark.parametrize(
    ("name", "query", "at", "expected"),
    [
        ("12a-identifiers", "insufficient funds", None, "m8"),
        ("12a-identifiers", "BTC/USDT", None, "m10"),
        ("12b-long", "Lisbon", None, "m8"),
        ("12c-thai", "กาแฟ", None, "m8"),
        ("13-yesterday", "what did we decide yesterday", "2024-04-10T12:00Z", "m2"),
    ],
)
def test_recall_finds_it_first(daimon, name, query, at, expected):
    load(daimon, name)
    assert daimon.recall(name, query, at=at)[0].id == expected
    assert daimon.recall(name, query, at=at, on_topic=True)[0].id == expected
