"""The `events` table: each accepted event once, embedded and on Kafka."""

import json
import shutil
from random import Random

from daimon import Daimon
from daimon.state.warehouse.writer import warehouse_of
from tests.driver import HOUR, busy_fleet, event, outcome, position, price
from tests.stack import Fleet

NO_MODEL = {"memory": {"model": "none"}}
EVERYTHING = "SELECT golem, clade, id, epoch_ms(ts), type, payload FROM events ORDER BY ALL"

ALARM = event("market.anomaly", 2 * HOUR, kind="exploit", id="hack")
ACCEPTED = [
    position(golem="alpha/x"),
    position(golem="delta/y"),
    price(100, HOUR),
    price(5, HOUR, asset="UNWATCHED"),
    price(7, HOUR, asset="OWN", clade="alpha"),
    ALARM,
    ALARM | {"id": "own", "golem": "delta/y"},
    *(event("market.anomaly", 3 * HOUR, kind=kind) for kind in ("gas", "depeg")),
    outcome(-3, 4 * HOUR, "alpha/x", id=7, venue='it\'s "A"\n', fills=[{"qty": 1.5}]),
    outcome(-3, 4 * HOUR, "delta/y", id=7),
    *[outcome(1, 5 * HOUR, "loner")] * 2,
    event("mortality.died", 6 * HOUR, golem="loner"),
]
IGNORED = [
    price(100, HOUR),
    ALARM,
    ALARM | {"ts": ALARM["ts"] - 1},
    ALARM | {"id": "own", "golem": "delta/y"},
    outcome(-9, 7 * HOUR, "alpha/x", id=7),
    outcome(1, 7 * HOUR, "loner"),
    outcome("lots", 7 * HOUR, "alpha/x"),
]


def canonical(events):
    return sorted(json.dumps(each, sort_keys=True) for each in events)


def payloads(daimon):
    return canonical(
        json.loads(text) for (text,) in daimon.sql("SELECT payload FROM events").fetchall()
    )


def test_it_has_each_accepted_event_once_and_joins_the_log(embedded):
    embedded.publish(ACCEPTED + IGNORED)
    embedded.gut("alpha/x", ["anything"])

    assert payloads(embedded) == canonical(ACCEPTED)
    joined = """SELECT e.clade, payload->>'venue', (payload->>'$.fills[0].qty')::DOUBLE, cause
                FROM events e JOIN emotion_log l ON e.golem = l.golem AND e.id = l.event_id
                WHERE id = '7' ORDER BY ALL"""
    assert embedded.sql(joined).fetchall() == [
        ("alpha", 'it\'s "A"\n', 1.5, "-3% of capital"),
        ("delta", None, None, "-3% of capital"),
    ]
    scopes = "SELECT golem, clade FROM events WHERE type = 'market.price' ORDER BY clade"
    assert embedded.sql(scopes).fetchall() == [(None, "alpha"), (None, None), (None, None)]


def test_a_memory_leaves_no_text_or_vector_in_it(tmp_path):
    written = '{"type": "memory.remember", "golem": "g", "te\\u0078t": "secret", "desk": [1e999]}'
    with Daimon.open(tmp_path, settings=NO_MODEL) as daimon:
        daimon.publish(written)
        daimon.remember("h", "secret", vector=[0.5, 1.0], kind="note")
        found = daimon.sql(
            "SELECT json_keys(payload), payload FROM events ORDER BY golem"
        ).fetchall()
    assert found[0][0] == ["type", "golem", "desk"]
    assert "kind" in found[1][0]
    assert not any("secret" in text or "vector" in text for _, text in found)


def test_odd_bytes_in_fields_of_ones_own_break_no_query(embedded):
    head = b'{"type": "strategy.outcome", "golem": "g", "pnl_pct": 1, '
    tails = (
        b'"venue": "a\xff"}',
        b'\n"venue": "b\\u0000", "n": 1e999}',
        b'"n": 1%s}' % (b"0" * 99),
    )
    embedded.publish([head + tail for tail in tails] + [b"\xef\xbb\xbf" + head + b'"venue": "c"}'])
    venues = embedded.sql("SELECT payload->>'venue' FROM events ORDER BY ALL").fetchall()
    assert venues == [("a\ufffd",), ("b\0",), ("c",), (None,)]


def test_a_rebuild_gives_the_same(tmp_path):
    with Daimon.open(tmp_path) as daimon:
        for each in ACCEPTED + IGNORED:
            daimon.publish(each)
        before = daimon.sql(EVERYTHING).fetchall()
    shutil.rmtree(warehouse_of(tmp_path))
    with Daimon.open(tmp_path) as daimon:
        assert daimon.sql(EVERYTHING).fetchall() == before


def test_kafka_gives_the_same_also_after_a_rebuild(stack, tmp_path):
    bulk = [
        each | {"note": Random(n).randbytes(400).hex()}
        for n, each in enumerate(busy_fleet(2_000, seed=1))
    ]
    last = [price(101, 9 * HOUR)]
    with (
        Fleet(stack, tmp_path / "fleet", DAIMON_MEMORY_MODEL="none") as fleet,
        fleet.connect() as daimon,
        Daimon.open(tmp_path / "embedded", settings=NO_MODEL) as embedded,
    ):
        fleet.start("affect", "materializer")
        for events in (ACCEPTED + IGNORED, bulk):
            daimon.publish(events)
            embedded.publish(events)
            daimon.flush()
            assert daimon.sql(EVERYTHING).fetchall() == embedded.sql(EVERYTHING).fetchall()

        fleet.cli("replay", "log")
        daimon.publish(last)
        embedded.publish(last)
        daimon.flush()
        assert daimon.sql(EVERYTHING).fetchall() == embedded.sql(EVERYTHING).fetchall()
