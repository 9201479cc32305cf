"""When a worker's partitions do the work that they do only now and then."""

from types import SimpleNamespace

import pytest

from daimon.streams.kafka.worker import timing
from daimon.streams.kafka.worker.timing import Pause, Turns


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now_s=100.0)
    monkeypatch.setattr(timing, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    return clock


def test_partitions_that_book_together_get_turns_apart(clock):
    turns = Turns()

    booked = [turns.book(3, soonest_s=2, latest_s=10) for _ in range(5)]

    assert booked == [102, 105, 108, 110, 110]


def test_a_busy_past_does_not_delay_a_turn_after_a_rest(clock):
    turns = Turns()
    for _ in range(100):
        turns.book(3, soonest_s=2, latest_s=10)

    clock.now_s += 20

    assert turns.book(3, soonest_s=2, latest_s=10) == clock.now_s + 2


def test_a_slow_batch_is_no_pause(clock):
    pause = Pause(1)

    with pause.put_off():
        clock.now_s += 5
        assert not pause.has_come(fed=False)
    assert not pause.has_come(fed=False)

    clock.now_s += 1
    assert pause.has_come(fed=False)


def test_a_batch_that_fails_does_not_put_the_pause_off_for_ever(clock):
    pause = Pause(1)
    with pytest.raises(OSError, match="lost"), pause.put_off():
        raise OSError("lost")

    clock.now_s += 1

    assert pause.has_come(fed=False)
