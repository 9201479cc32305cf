"""Partitions joined into one sequence must split into the same partitions again."""

import json

from hypothesis import given
from hypothesis import strategies as st

from daimon.processors.intake.admit import route
from daimon.schemas.records import Heartbeat, JournalEntry, SettingsChanged
from daimon.schemas.settings import MoodSettings, Settings
from daimon.streams.journal.merge import merge_partitions
from tests.driver import homed
from tests.operations.support import CLADES, outcome


def item(number, kind):
    if kind == "heartbeat":
        return Heartbeat(number)
    if kind == "settings":
        return SettingsChanged(Settings(mood=MoodSettings(half_life_hours=number + 1.0)))
    price = {"type": "market.price", "asset": "BTC", "price": 1}
    event = price if kind == "price" else outcome(f"{kind}/scout", 1)
    return JournalEntry("topic/0", number, number, json.dumps(event).encode())


def split(items, count):
    routed = route(homed(items), count)
    return [routed.get(partition, []) for partition in range(count)]


def joined(partitions):
    return list(merge_partitions([[(0, [item]) for item in items] for items in partitions]))


def entries(partitions):
    return [[item for item in items if isinstance(item, JournalEntry)] for items in partitions]


KINDS = st.sampled_from([*CLADES, "price", "heartbeat", "settings"])
journals = st.lists(KINDS, max_size=30).map(lambda kinds: [item(*k) for k in enumerate(kinds)])
counts = st.integers(1, 4)


@given(journals, counts)
def test_every_partition_keeps_its_order(journal, count):
    partitions = split(journal, count)
    assert split(joined(partitions), count) == partitions


@given(journals, counts, st.randoms(use_true_random=False))
def test_heartbeats_and_settings_that_a_crash_left_out_reorder_no_event(journal, count, rng):
    partitions = [
        [item for item in items if isinstance(item, JournalEntry) or rng.random() < 0.7]
        for items in split(journal, count)
    ]
    assert entries(split(joined(partitions), count)) == entries(partitions)


@given(journals, counts, st.integers(0, 30))
def test_a_copy_of_a_growing_journal_has_no_hole(journal, count, first_read_at):
    early, late = split(journal[:first_read_at], count), split(journal, count)
    copied = entries(split(joined([early[0], *late[1:]]), count))
    for found, least, most in zip(copied, entries(early), entries(late), strict=True):
        assert found == most[: max(len(found), len(least))]


def test_prices_in_two_orders_are_each_kept_once_with_a_warning(caplog):
    first, second = (JournalEntry(f"topic/{n}", 0, 0, item(0, "price").payload) for n in range(2))
    own = [item(number, clade) for number, clade in enumerate(CLADES, 1)]
    partitions = [split([first, second, *own], 2)[0], split([second, first, *own], 2)[1]]
    found = joined(partitions)
    assert found[:2] == [first, second]
    assert sorted(found[2:], key=lambda entry: entry.offset) == own
    assert "partitions differ" in caplog.text
