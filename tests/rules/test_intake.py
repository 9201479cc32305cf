import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from daimon.processors.fold.dedup import HighWaterMarks
from daimon.processors.fold.tables import Tables
from daimon.processors.intake.admit import Admitted
from daimon.processors.intake.merge import Merger
from daimon.schemas import limits
from daimon.schemas.errors import InvalidInput
from daimon.schemas.log import DeadLetter
from daimon.schemas.parsing import Parser
from daimon.schemas.records import JournalEntry
from tests.driver import Driver, event, outcome, position, price

GOOD = json.dumps(outcome(1)).encode()


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b"", "empty"),
        (b"{not json", "not JSON"),
        (b"\xff\xfe\x00", "not JSON"),
        (b"[1, 2]", "Expected `object`"),
        (b'{"golem": "g"}', "`type`"),
        (outcome(1) | {"type": "strategy.outcom"}, "nearest is 'strategy.outcome'"),
        (outcome(1) | {"type": 7}, "`type`"),
        (event("strategy.outcome", golem="g"), "`pnl_pct`"),
        (outcome(True), "`pnl_pct`"),
        (outcome(1e300), "`pnl_pct`"),
        (outcome(1, params={"size": float("nan")}), "`params.size` is not a finite number"),
        (outcome(1) | {"ts": "yesterday"}, "`ts`"),
        (outcome(1) | {"ts": 10**40}, "`ts`"),
        (outcome(1, golem="a/b/c"), "`golem`: Expected `clade/name`"),
        (outcome(1, golem="a/"), "`golem`"),
        (outcome(1, golem="g\n"), "`golem`"),
        (outcome(1, golem="\ud800"), "not JSON"),
        (outcome(1, golem="g" * 257), "length <= 256"),
        (price(-1, 0), "`price`"),
        (event("mortality.vitals", golem="g", economic=1.5, epistemic=1), "`economic`"),
        (event("mortality.born", golem="a/1", parent="b/1"), "`parent`"),
        (event("mortality.born", golem="g", personality="brave"), "`personality`"),
        (GOOD[:-1] + b', "x": ' + b"[" * 100_000 + b"}", "nested deeper"),
        (outcome(1, note="x" * limits.RECORD_BYTES), "262,144 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_record_is_a_dead_letter_with_its_bytes_and_changes_nothing(record, reason):
    driver = Driver()
    assert driver.send(record, GOOD) == Driver().send(GOOD)
    (letter,) = [item for item in driver.log if type(item) is DeadLetter]
    assert reason in letter.reason
    assert letter.payload == (record if isinstance(record, bytes) else json.dumps(record).encode())


def test_what_is_only_untidy_is_taken():
    untidy = outcome(1, id=17, asset=None, note="[{" * 100, nested={"a": [1]})
    (row,) = Driver().send(b"\xef\xbb\xbf " + json.dumps(untidy).encode() + b"\r\n")
    assert row.event_id == "17"


@given(st.binary(max_size=30), st.integers(0, len(GOOD)))
def test_no_bytes_can_stop_a_stage(junk, at):
    driver = Driver(rules=[{"type": "strategy.own", "emotion": "joy"}])
    rows = driver.send(GOOD[:at] + junk + GOOD[at:])
    assert len(rows) + len(driver.reasons) == 1


def test_a_golem_has_a_limit_of_assets(monkeypatch):
    monkeypatch.setattr(limits, "ASSETS_PER_GOLEM", 3)
    driver = Driver()
    rows = driver.send(*(position(asset=a) for a in "ABCDA"), price(1, 0, "E", golem="g"))
    assert [row.asset for row in rows] == list("ABCA")
    assert driver.reasons == ["`asset`: 'g' is at the limit of 3 assets"] * 2


def test_a_clade_has_a_limit_of_living_members():
    driver = Driver()
    driver.send(*(outcome(0, golem=f"a/{number}") for number in range(limits.CLADE_SIZE + 1)))
    (reason,) = driver.reasons
    assert reason.startswith("`golem`: clade 'a' is at the limit of 10,000 members")
    driver.send(event("mortality.died", golem="a/0"))
    assert len(driver.send(outcome(0, golem="a/new"))) == 1


def record(topic, offset, at_ms=0, client="", number=0):
    return Admitted(JournalEntry(topic, offset, at_ms, b""), "", client, number)


def take(merger, backlogged=(), give_up=False):
    return merger.take(backlogged, max_bytes=10**9, give_up=give_up, now_ms=0)


def test_a_backlog_is_merged_by_event_time_and_an_idle_topic_is_not_waited_for():
    merger = Merger("abc", Tables())
    merger.add("a", [record("a", 0, 1), record("a", 1, 5)])
    assert take(merger, backlogged="b") == []
    merger.add("b", [record("b", 0, 3)])
    assert [r.entry.at_ms for r in take(merger, backlogged="b")] == [1, 3]
    assert [r.entry.at_ms for r in take(merger)] == [5]


def test_a_missing_number_is_waited_for_until_it_is_given_up():
    merger = Merger("ab", Tables())
    merger.add("a", [record("a", 0, client="c", number=1)])
    assert take(merger) == []
    assert len(take(merger, give_up=True)) == 1
    merger.add("a", [record("a", 1, client="c", number=2)])
    assert len(take(merger)) == 1


@given(st.integers(0, 10_000))
def test_crossed_clients_keep_their_order_and_crashes_neither_lose_nor_double(seed):
    rng = random.Random(seed)
    topics = {"a": [], "b": []}
    for first in range(0, 30, 6):
        sends = []
        for client in "xyz":
            chosen = [(rng.choice("ab"), number) for number in range(first, first + 6)]
            sends += [(t, client, [n for topic, n in chosen if topic == t]) for t in topics]
        for topic, client, numbers in rng.sample(sends, len(sends)):
            for number in numbers:
                topics[topic].append(
                    record(topic, len(topics[topic]), rng.randrange(9), client, number)
                )

    high_water, felt = HighWaterMarks(Tables()), []
    saved, committed, merger = {}, dict.fromkeys(topics, 0), None
    while committed != {topic: len(records) for topic, records in topics.items()}:
        if merger is None:
            tables, fetched = Tables(saved), dict(committed)
            merger = Merger(topics, tables)
        topic = rng.choice("ab")
        more = topics[topic][fetched[topic] : fetched[topic] + rng.randrange(9)]
        merger.add(topic, more)
        fetched[topic] += len(more)
        felt += high_water.drop_duplicates([admitted.entry for admitted in take(merger)])
        if rng.random() < 0.1:
            merger = None  # It dies after writing the journal and before its commit.
        else:
            saved, committed = (
                tables.dump(),
                {t: fetched[t] - len(merger.queues[t]) for t in topics},
            )

    sent = [topics[entry.source][entry.offset] for entry in felt]
    for client in "xyz":
        assert [r.number for r in sent if r.client == client] == list(range(30))


@pytest.mark.parametrize(
    ("fields", "invalid"),
    [
        ({"type": "strategy.outcome", "pnl_pct": 1}, {"situation": ["fine", 7]}),
        ({"type": "strategy.position", "asset": "X", "exposure": 1}, {"watch": False}),
        ({"type": "strategy.knowledge"}, {"source": "g"}),
    ],
)
def test_a_journalled_event_loses_only_an_optional_field_that_is_invalid_today(fields, invalid):
    def payload(**more):
        return json.dumps({"golem": "g", **fields, **more}).encode()

    assert Parser().parse_journalled(payload(**invalid)) == Parser().parse(payload())
    with pytest.raises(InvalidInput):
        Parser().parse_journalled(payload(id=[]))
