"""A life's older stretches are kept apart from its newest, which must change nothing in it."""

import pytest

from daimon.processors.mood.life import story
from daimon.processors.mood.life.packing import EMPTY
from daimon.processors.mood.life.story import Life, Stretch
from daimon.schemas.pad import Pad


def live(life, ticks):
    older = EMPTY
    for tick in ticks:
        if life.add(Stretch(tick, tick, count=1, pad=Pad(tick % 7 / 10))):
            older = life.join(older)
    return older


@pytest.mark.parametrize("stored_together", [0, 1, 17, 62, 63])
def test_a_life_that_was_stored_in_one_piece_goes_on_the_same(monkeypatch, stored_together):
    # Given a life as release 0.1 kept it, with every stretch among the newest
    life = Life(born_ms=0)
    with monkeypatch.context() as patched:
        patched.setattr(story, "_NEWEST_STRETCHES", 1_000)
        assert live(life, range(stored_together)) == EMPTY
        whole = Life(born_ms=0)
        expected = whole.story(live(whole, range(150)), Stretch())

    older = live(life, range(stored_together, 150))

    assert life.story(older, Stretch()) == expected
    assert (life.stride, len(expected)) == (8, 54)
    assert len(life.stretches) < len(whole.stretches)
