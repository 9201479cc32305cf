"""When a worker's partitions do the work that they do only now and then."""

from math import inf
from types import SimpleNamespace

import pytest

from daimon.streams.kafka.worker import timing
from daimon.streams.kafka.worker.timing import LagTracker, StaggeredSchedule


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now_s=100.0)
    monkeypatch.setattr(timing, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    return clock


def test_partitions_that_book_together_get_turns_apart(clock):
    turns = StaggeredSchedule()

    booked = [turns.reserve(3, soonest_s=2, latest_s=10) for _ in range(5)]

    assert booked == [102, 105, 108, 110, 110]


def test_a_busy_past_does_not_delay_a_turn_after_a_rest(clock):
    turns = StaggeredSchedule()
    for _ in range(100):
        turns.reserve(3, soonest_s=2, latest_s=10)

    clock.now_s += 20

    assert turns.reserve(3, soonest_s=2, latest_s=10) == clock.now_s + 2


def test_a_task_is_as_far_behind_as_the_newest_end_that_it_has_reached(clock):
    freshness = LagTracker(["a", "b"])
    freshness.observe_end("a", 5, clock.now_s)
    assert freshness.lag_s({"a": 5, "b": 0}) == inf  # Nothing is known of the other topic.
    for end in (5, 5, 9, 20):
        clock.now_s += 1
        freshness.observe_end("a", end, clock.now_s)
        freshness.observe_end("b", 0, clock.now_s)
    lags = [freshness.lag_s({"a": current_position, "b": 0}) for current_position in (5, 8, 9, 20)]
    assert lags == [2, 2, 1, 0]
    clock.now_s += 7
    assert freshness.lag_s({"a": 20, "b": 0}) == 7
