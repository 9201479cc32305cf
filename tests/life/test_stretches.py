"""A life's older stretches are kept apart from its newest, which must change nothing in it."""

from daimon.processors.mood.life import story
from daimon.processors.mood.life.packing import EMPTY
from daimon.processors.mood.life.story import STRETCHES, Life, Stretch
from daimon.schemas.pad import Pad


def lived():
    life, older = Life(born_ms=0), EMPTY
    for tick in range(150):
        if life.add(Stretch(tick, tick, count=1, pad=Pad(tick % 7 / 10))):
            older = life.join(older) or older
    return life, older


def test_a_life_reads_as_it_would_in_one_piece(monkeypatch):
    life, older = lived()
    monkeypatch.setattr(story, "_NEWEST_STRETCHES", STRETCHES)
    whole, nothing = lived()

    told = life.story(older, Stretch())
    assert (told, nothing) == (whole.story(EMPTY, Stretch()), EMPTY)
    assert (life.stride, len(told)) == (8, 54)
    assert len(life.stretches) < len(whole.stretches)
