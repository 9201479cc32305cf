"""One of five pools pays best and now and then ruins. Does an heir die in it as its parent did?"""

import random

import pytest

from tests.life.story import Golem

pytestmark = pytest.mark.slow

POOLS = [[f"pool:{name}", "farm"] for name in "abcde"]
TRADES, EXPLORATION = 12, 0.1


def live(golem, trap, seed):
    """Choose by gut feeling, and say whether the trap was fatal."""
    rng = random.Random(seed)
    for _ in range(TRADES):
        pools, exploring, luck = rng.sample(POOLS, len(POOLS)), rng.random(), rng.random()
        if exploring > EXPLORATION:
            pools.sort(key=lambda pool: -golem.gut(pool, peek=True).valence)
        if pools[0] == trap and luck < 0.3:
            return True
        golem.trade([3 if pools[0] == trap else 4 * luck - 1.5], pools[0])
    return False


def test_an_heir_repeats_the_fatal_mistake_half_as_often_as_a_golem_born_blank(daimon):
    heirs = blanks = 0
    for seed in range(100):
        rng = random.Random(f"parent {seed}")
        trap, parent = rng.choice(POOLS), Golem(daimon, f"{seed}/parent")
        for pool in rng.sample(POOLS, len(POOLS)):
            pnls = [3 if pool == trap else rng.uniform(-1.5, 2.5) for _ in range(rng.randint(1, 9))]
            parent.trade(pnls, pool)
        parent.trade([-60], trap).die()

        heirs += live(parent.heir(f"{seed}/heir"), trap, seed)
        blanks += live(Golem(daimon, f"{seed}/blank").send("mortality.born"), trap, seed)

    assert blanks >= 20
    assert heirs <= blanks / 2
