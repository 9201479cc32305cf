"""The Iowa Gambling Task, played by gut feeling through the public API.

    python -m benchmarks.gambling FOLDER

FOLDER holds payoff_schedule.csv, the forty cards of each deck in Bechara et al. (1994).
"""

import csv
import random
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from daimon import Daimon

DECKS, GOOD = "ABCD", "CD"
DRAWS, BLOCK, EXPLORATION = 100, 20, 0.1


def read_decks(folder):
    decks = defaultdict(list)
    with (Path(folder) / "payoff_schedule.csv").open() as file:
        for card in csv.DictReader(file):
            decks[card["deck"]].append(float(card["win"]) - abs(float(card["loss"])))
    return decks


class ByGut:
    def __init__(self, daimon, golem, capital):
        self.daimon, self.golem, self.capital = daimon, golem, capital

    def value(self, deck):
        return self.daimon.gut(self.golem, [f"deck:{deck}"], peek=True).valence

    def learn(self, deck, net):
        outcome = {"pnl_pct": 100 * net / self.capital, "situation": [f"deck:{deck}"]}
        self.daimon.publish({"type": "strategy.outcome", "golem": self.golem, **outcome})


class ByRunningMean:
    def __init__(self):
        self.seen = defaultdict(list)

    def value(self, deck):
        return fmean(self.seen[deck] or [0])

    def learn(self, deck, net):
        self.seen[deck].append(net)


def play(player, decks, seed, shuffled):
    """The share of good decks in each block of draws."""
    rng = random.Random(seed)
    cards = {d: rng.sample(decks[d], len(decks[d])) if shuffled else decks[d] for d in DECKS}
    drawn, good = dict.fromkeys(DECKS, 0), []
    for _ in range(DRAWS):
        choices = rng.sample(DECKS, len(DECKS))
        deck = choices[0] if rng.random() < EXPLORATION else max(choices, key=player.value)
        player.learn(deck, cards[deck][drawn[deck] % len(cards[deck])])
        drawn[deck] += 1
        good.append(deck in GOOD)
    return [fmean(good[first : first + BLOCK]) for first in range(0, DRAWS, BLOCK)]


def curve(make_player, decks, shuffled, seeds=100):
    games = [play(make_player(seed), decks, seed, shuffled) for seed in range(seeds)]
    return [fmean(block) for block in zip(*games, strict=True)]


def gut_curve(decks, shuffled, capital, seeds=100, **markers):
    with (
        tempfile.TemporaryDirectory() as folder,
        Daimon.open(folder, settings={"markers": markers}) as daimon,
    ):
        return curve(lambda seed: ByGut(daimon, f"p{seed}", capital), decks, shuffled, seeds)


def main(folder):
    decks = read_decks(folder)
    for shuffled in (False, True):
        for name, blocks in (
            ("gut, $2,000", gut_curve(decks, shuffled, 2_000)),
            ("gut, $10,000", gut_curve(decks, shuffled, 10_000)),
            ("markers off", gut_curve(decks, shuffled, 2_000, enabled=False)),
            ("running mean", curve(lambda _: ByRunningMean(), decks, shuffled)),
        ):
            order = "shuffled" if shuffled else "fixed"
            print(f"{order:9}{name:14}", *(f"{share:4.0%}" for share in blocks), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
