"""The real stages with no storage, and builders for events."""

import json
import random

from daimon import configuration
from daimon.processors.intake.admit import admit
from daimon.schemas.log import Alert, DeadLetter, Row
from daimon.schemas.parsing import Parser, parser_for
from daimon.schemas.records import InputRecord, JournalEntry, SettingsChanged
from daimon.schemas.times import HOUR_MS, MINUTE_MS, to_ms
from daimon.streams.chain import Chain
from daimon.streams.journal.merge import partition_key_of_entry

T0 = to_ms("2024-01-01T00:00:00Z")
NOW = to_ms("2026-01-01T00:00:00Z")
HOUR, MINUTE = HOUR_MS, MINUTE_MS


def event(kind, at=0, /, **fields):
    """`at` is milliseconds after T0."""
    return {"type": kind, "ts": T0 + at, **fields}


def position(golem="g", exposure=1.0, asset="X", at=0):
    return event("strategy.position", at, golem=golem, asset=asset, exposure=exposure)


def price(value, at, asset="X", **fields):
    return event("market.price", at, asset=asset, price=value, **fields)


def outcome(pnl_pct, at=0, golem="g", **fields):
    return event("strategy.outcome", at, golem=golem, pnl_pct=pnl_pct, **fields)


def walk(count, step=HOUR, start=0, level=100.0, volatility=0.005, drift=0.0, seed=1, **fields):
    rng = random.Random(seed)
    for number in range(1, count + 1):
        level *= 1 + rng.gauss(drift, volatility)
        yield price(level, start + number * step, **fields)


class Driver:
    def __init__(self, **settings):
        self.settings = configuration.load(settings)[1]
        self.chain = Chain()
        self.log, self._offset = [], 0
        self.fold([SettingsChanged(self.settings)])

    def entries(self, events):
        parser = parser_for(self.settings)
        for each in events:
            payload = each if isinstance(each, bytes) else json.dumps(each).encode()
            self._offset += 1
            yield admit(InputRecord("test", self._offset, NOW, payload), parser).entry

    def fold(self, items):
        out = [item for items in self.chain.run(items) for item in items]
        self.log += out
        return out

    def send(self, *events):
        """The rows that these events gave."""
        return [item for item in self.fold(list(self.entries(events))) if type(item) is Row]

    def rows(self, golem=None):
        return [row for row in self.log if type(row) is Row and golem in (None, row.golem)]

    def last(self, golem="g"):
        return self.rows(golem)[-1]

    def cortical(self, golem="g"):
        return self.chain.mood.cortical(golem)

    @property
    def reasons(self):
        return [item.reason for item in self.log if type(item) is DeadLetter]

    @property
    def alerts(self):
        return [item for item in self.log if type(item) is Alert]


def busy_fleet(count, seed):
    """Every kind of event, for clades and lone golems, with ties, late events and bad ones."""
    rng = random.Random(seed)
    golems = [f"{clade}/{name}" for clade in "abcd" for name in "xyz"] + ["solo", "a"]
    levels, at = {"X": 100.0, "Y": 5.0, "USD": 1.0}, 0
    for number in range(count):
        at += rng.choice([0, 0, MINUTE, 7 * MINUTE, HOUR])
        when = at - rng.choice([0] * 12 + [3 * HOUR])
        golem, asset = rng.choice(golems), rng.choice(list(levels))
        scope = rng.choice([{}, {}, {"clade": rng.choice("abcd")}, {"golem": golem}])
        levels[asset] *= 1 + rng.gauss(0, 0.004) + rng.choice([0] * 30 + [-0.2, 0.2])
        quote = price(levels[asset] * rng.choice([1] * 40 + [100]), when, asset, **scope)
        traits = rng.sample(["breakout", "night", "thin", "news"], 2)
        choices = [
            *[quote | ({"peg": 1} if asset == "USD" else {})] * 8,
            position(golem, rng.choice([-1, 0, 0.3, 2]), asset, when),
            outcome(rng.gauss(0, 9), when, golem, situation=traits, params={"size": rng.random()}),
            outcome(-20, when, golem, id=f"fill-{number // 20}"),
            event("strategy.failure", when, golem=golem, action="swap", severity=rng.random()),
            event("strategy.prediction", when, golem=golem, correct=rng.random() < 0.5),
            event("strategy.knowledge", when, golem=golem, valence=rng.choice([None, -0.9, 0.5])),
            event("mortality.vitals", when, golem=golem, economic=rng.random(), epistemic=0.8),
            rng.choice(
                [
                    event("market.regime", when, regime=rng.choice(["bear", "auto"]), **scope),
                    event("market.anomaly", when, kind="exploit", asset=asset, **scope),
                    event("mortality.born", when, golem=f"a/kid{number}", parent="a/x"),
                    event("mortality.died", when, golem=f"b/short-lived{number}"),
                    event("memory.remember", when, golem=golem, text=f"note {number}"),
                    event("market.price", when, asset=asset, price="abc"),
                ]
            ),
        ]
        yield rng.choice(choices)


def homed(items):
    """Journal items with their homes, under the default settings."""
    for item in items:
        yield item, partition_key_of_entry(item, Parser()) if type(item) is JournalEntry else None
