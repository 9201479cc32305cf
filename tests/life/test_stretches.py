"""A life's older stretches are kept apart from its newest, which must change nothing in it."""

import pytest

from daimon.processors.mood.life.packing import EMPTY
from daimon.processors.mood.life.story import STRETCHES, Life, Stretch
from daimon.schemas.pad import Pad


def live(life, ticks, most_newest):
    older = EMPTY
    for tick in ticks:
        if life.add(Stretch(tick, tick, count=1, pad=Pad(tick % 7 / 10)), most_newest):
            older = life.join(older, most_newest) or older
    return older


@pytest.mark.parametrize("before_the_upgrade", [0, 1, 17, 62, 63, 70])
def test_a_life_that_was_stored_in_one_piece_goes_on_the_same(before_the_upgrade):
    whole = Life(born_ms=0)
    assert live(whole, range(150), STRETCHES) == EMPTY
    life = Life(born_ms=0)
    live(life, range(before_the_upgrade), STRETCHES)

    older = live(life, range(before_the_upgrade, 150), most_newest=16)

    story = life.story(older, Stretch())
    assert story == whole.story(EMPTY, Stretch())
    assert (life.stride, len(story)) == (8, 54)
    assert len(life.stretches) < len(whole.stretches)
