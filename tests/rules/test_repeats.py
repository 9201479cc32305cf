"""Sending a batch again is safe."""

import pytest

from daimon.processors.fold.dedup import DedupCache, id_hash
from daimon.processors.fold.tables import Tables
from daimon.schemas.limits import REPEAT_WINDOW, SHARED_REPEAT_WINDOW
from tests.driver import MINUTE, Driver, event, position, price

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("golems", [["solo"], [f"a/{n}" for n in range(7)]], ids=["lone", "clade"])
def test_twenty_thousand_events_with_ids_sent_twice_count_once(golems):
    batch = [
        event(
            "strategy.decision",
            n,
            golem=golems[n % len(golems)],
            id=n,
            with_advice=1,
            without_advice=1,
        )
        for n in range(20_000)
    ]
    driver = Driver()
    assert len(driver.send(*batch)) == 20_000
    assert driver.send(*batch) == []


@pytest.mark.parametrize("scope", [{}, {"clade": "a"}, {"golem": "a/1"}], ids=str)
def test_prices_sent_again_make_no_row(scope):
    batch = [price(100 + n % 7, n * MINUTE, **scope) for n in range(2_500)]
    driver = Driver()
    driver.send(position("a/1"), *batch)
    assert driver.send(*batch) == []


def test_a_price_with_an_id_and_no_time_is_known_by_them_when_it_arrives_later():
    driver = Driver()
    driver.send(position())
    quotes = [{"type": "market.price", "asset": "X", "id": "bar", "price": p} for p in (5, 5, 6)]
    entries = list(driver.entries(quotes))
    for number, entry in enumerate(entries):
        entry.at_ms += number * MINUTE
    driver.fold(entries)
    assert [row.price for row in driver.rows()[1:]] == [5, 6]


def test_a_busy_sibling_never_pushes_out_a_golems_own_last_ids_and_memory_is_bounded():
    tables = Tables()
    window = DedupCache(tables, "ids")
    count = 3 * SHARED_REPEAT_WINDOW
    for owner, ids in (("a/quiet", 2 * REPEAT_WINDOW), ("a/busy", count)):
        for number in range(ids):
            window.add(owner, "a", id_hash(number))

    window = DedupCache(Tables(tables.dump()), "ids")
    assert [window.has("a/quiet", id_hash(n)) for n in (REPEAT_WINDOW - 1, REPEAT_WINDOW)] == [
        False,
        True,
    ]
    assert window.has("a/busy", id_hash(count - SHARED_REPEAT_WINDOW))
    assert not window.has("a/busy", id_hash(count - SHARED_REPEAT_WINDOW - 2 * REPEAT_WINDOW))
    assert sum(map(len, tables.dump().values())) < 9 * (SHARED_REPEAT_WINDOW + 2 * REPEAT_WINDOW)
