"""The first release's journal still gives exactly what that release made of it.

If one of these fails, a rule has changed under version 1. Keep the old rule in the stage's
`v1.py`; the fixtures are never made again.
"""

import json
from types import SimpleNamespace

import pytest
from msgspec import to_builtins
from msgspec.json import decode, encode

from daimon.processors.fold.repeats import HighWater
from daimon.processors.fold.tables import Tables
from daimon.processors.intake.admit import admit
from daimon.processors.mood.announce import announce, as_event
from daimon.schemas.log import Alert, DeadLetter, Row
from daimon.schemas.parsing import parser_for
from daimon.schemas.records import AffectItem, Arrival, Configure, Entry, JournalItem, LogItem
from daimon.schemas.requests import Reply
from daimon.schemas.times import to_ms
from daimon.streams.chain import Chain
from daimon.streams.folds import retrieval_for
from daimon.streams.topology import PUBLIC
from tests.releases import frozen
from tests.releases.frozen import difference

FOLDS = ("appraisal", "contagion", "mood", "retrieval")


def open_stages(saved):
    def quarantined(stage):
        ledger = frozen.fleet()["topics"]["ledger"]
        return {origin.decode() for key, origin in ledger if key == f"quarantine:{stage}".encode()}

    retrieval = retrieval_for(Tables(saved("retrieval")), quarantined("retrieval"), "unused")
    return dict(zip(FOLDS, (*Chain(saved, quarantined).stages, retrieval), strict=True))


def refold():
    """Today's stages after the frozen journal, and what each handed on."""
    stages = open_stages(lambda stage: {})
    high_water = HighWater(stages["appraisal"].tables)
    items = [i for batch in frozen.batches("journal", JournalItem) for i in high_water.fresh(batch)]
    outputs, plain = {}, {}
    for name, stage in stages.items():
        items = outputs[name] = [item for some in stage.run(items) for item in some]
        # At once, since the next stage adds to a request in place.
        plain[name] = None if name == "retrieval" else comparable(items)
    return SimpleNamespace(stages=stages, outputs=outputs, plain=plain)


@pytest.fixture(scope="module")
def refolded():
    return refold()


def comparable(items):
    """With a request's answer decoded, so that its floats are compared as floats."""
    return [
        [decode(field) if item[0] == "Asked" and type(field) is bytes else field for field in item]
        for item in to_builtins(items, builtin_types=[bytes])
    ]


@pytest.mark.parametrize(
    ("stage", "topic", "kind"),
    [
        ("appraisal", "appraised", AffectItem),
        ("contagion", "felt", AffectItem),
        ("mood", "log", LogItem),
    ],
)
def test_each_stage_hands_on_the_same_items_in_the_same_order(refolded, stage, topic, kind):
    pinned = comparable(frozen.items(topic, kind))
    assert len(pinned) > 2_000
    assert difference(pinned, refolded.plain[stage]) is None


def test_every_request_gets_the_same_reply(refolded):
    pinned = [json.loads(value) for value in frozen.values("replies")]
    replies = [item for item in refolded.outputs["retrieval"] if type(item) is Reply]
    assert len(pinned) == 226
    assert difference(pinned, json.loads(encode(replies))) is None


@pytest.mark.parametrize("kind", PUBLIC)
def test_subscribers_hear_the_same(refolded, kind):
    rows = (item for item in refolded.outputs["mood"] if type(item) is Row)
    heard = [output for row in rows for output in announce(row) if type(output) is kind]
    pinned = [json.loads(value) for value in frozen.values(PUBLIC[kind])]
    assert pinned
    assert difference(pinned, json.loads(encode(heard))) is None


@pytest.mark.parametrize(("topic", "kind"), [("alerts", Alert), ("dead-letters", DeadLetter)])
def test_operators_hear_the_same(refolded, topic, kind):
    items = (*refolded.outputs["mood"], *refolded.outputs["retrieval"])
    # Two stages write dead letters, so their order is not fixed.
    heard = {item.id: as_event(item) for item in items if type(item) is kind}
    pinned = {event["id"]: event for event in map(json.loads, frozen.values(topic))}
    assert pinned.keys() == heard.keys()
    assert difference(pinned, heard) is None


def test_cortical_state_is_the_same(refolded):
    mood = refolded.stages["mood"]
    pinned = {
        golem: json.loads(frozen.fleet()["redis"][f"cortical:{golem}"]) for golem in mood.minds
    }
    for cortical in pinned.values():
        # That release left it as it was under earlier settings, until the golem's next event.
        del cortical["wants_reflection"]
    found = {golem: json.loads(encode(mood.cortical(golem))) for golem in mood.minds}
    assert difference(pinned, found) is None


@pytest.mark.parametrize("stage", FOLDS)
def test_a_stored_checkpoint_is_the_state_that_a_refold_reaches(refolded, stage):
    """Otherwise what comes next would depend on whether Redis had been emptied."""

    def contents(tables):
        cold = {path: row for path, row in tables.rows() if path.partition(":")[0] in tables.cold}
        return cold | {
            name: sorted(to_builtins(dict(table), order="deterministic").items())
            for name, table in tables.opened.items()
        }

    restored = open_stages(lambda name: frozen.fleet()["redis"][f"tables:{name}:0"])[stage].tables
    HighWater(restored)
    HighWater(refolded.stages[stage].tables)
    stored = {key.partition(":")[0] for key in frozen.fleet()["redis"][f"tables:{stage}:0"]}
    assert stored <= {*restored.opened, *restored.cold}
    assert difference(contents(restored), contents(refolded.stages[stage].tables)) is None


def test_intake_takes_and_refuses_the_same():
    arrived_ms = to_ms("2027-01-01")
    checked = 0
    for item in frozen.items("journal", JournalItem):
        if type(item) is Configure:
            parser = parser_for(item.settings)
        elif type(item) is Entry:
            entry = admit(Arrival("", 0, arrived_ms, item.payload), parser).entry
            assert entry.refused == item.refused
            assert entry.refused or entry.at_ms == item.at_ms
            checked += 1
    assert checked > 2_000
