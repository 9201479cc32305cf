"""Golems whose lives are written event by event, through the public client."""

from daimon import SomaticMarkerFired
from daimon.schemas.times import MINUTE_MS, to_ms

START_MS = to_ms("2024-01-01T00:00:00Z")
TRAP, SAFE = ["pool:new", "leveraged"], ["pool:old", "spot"]


class Golem:
    """Keeps its own clock. Any verb of the client can be called without the golem's name."""

    def __init__(self, daimon, name="g", gap_ms=MINUTE_MS, now_ms=START_MS):
        self.daimon, self.name, self.gap_ms, self.now_ms = daimon, name, gap_ms, now_ms

    def __getattr__(self, verb):
        return lambda *args, **options: getattr(self.daimon, verb)(self.name, *args, **options)

    def event(self, type, **fields):
        self.now_ms += self.gap_ms
        return {"type": type, "golem": self.name, "ts": self.now_ms, **fields}

    def send(self, type, times=1, **fields):
        self.daimon.publish([self.event(type, **fields) for _ in range(times)])
        return self

    def trade(self, pnls, situation=None, **fields):
        outcomes = [
            self.event("strategy.outcome", pnl_pct=pnl, situation=situation, **fields)
            for pnl in pnls
        ]
        self.daimon.publish(outcomes)
        return self

    def vitals(self, economic, epistemic=0.9, **fields):
        return self.send("mortality.vitals", economic=economic, epistemic=epistemic, **fields)

    def note(self, text, id=None, **fields):
        return self.remember(text, id=id, ts=self.now_ms, **fields)

    def die(self, cause="liquidated"):
        return self.send("mortality.died", cause=cause)

    def heir(self, name):
        return Golem(self.daimon, name, self.gap_ms, self.now_ms).send(
            "mortality.born", parent=self.name
        )

    @property
    def advice(self):
        return self.daimon.cortical(self.name).advice

    def log(self, columns, where="true"):
        query = f"select {columns} from emotion_log where golem = ? and {where} order by tick"
        return self.daimon.sql(query, [self.name]).fetchall()

    def fired(self):
        options = {"types": [SomaticMarkerFired], "from_start": True, "timeout": 0.1}
        return list(self.daimon.subscribe(self.name, **options))


def refusals(daimon):
    return [reason for (reason,) in daimon.sql("select reason from dead_letters").fetchall()]


def ids(found):
    return [each.id for each in found]


def call(method, **params):
    return {"method": method, "params": params}
