"""Write what this release stores, for later releases to open.

    python -m tests.operations.make_fixtures

Run it when a format version is new. Once that version is released, its folder never changes.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from msgspec import msgpack
from redis import Redis

from daimon import Daimon
from daimon.scenario import at
from daimon.schemas.records import FORMAT_VERSION
from daimon.state.redis_keys import Keys
from daimon.streams.kafka.topics import ROLES
from tests.operations.stored import FIXTURES, ROWS, SETTINGS, TOPICS, open_stages
from tests.operations.support import messages_of, select
from tests.stack import Fleet, Stack, cli, cli_json, eventually

A, B, HEIR = "alpha/scout", "alpha/twin", "alpha/heir"
POOL = ["pool:USDX"]
#: Enough for a repeat window to have an older part.
REPEATS = 41


def event(kind, hour, /, **fields):
    return {"type": kind, "ts": at(hour), **fields}


def events():
    yield event("mortality.born", 0, golem=B, personality="eros")
    yield event("strategy.position", 0, golem=A, asset="BTC", exposure=1)
    yield event("market.regime", 0, regime="bull")
    for hour, price in enumerate((100, 101, 99, 80, 70), 1):
        yield event("market.price", hour, asset="BTC", price=price)
    yield event("market.anomaly", 5, kind="exploit", asset="BTC")
    yield event("strategy.knowledge", 6, golem=B, valence=-0.8, situation=POOL)
    for step in range(3):
        yield event("strategy.outcome", 7, golem=A, id=f"t{step}", pnl_pct=-20, situation=POOL)
    yield event("strategy.reflection", 7, golem=A, reply="no block here")
    yield event("strategy.decision", 7, golem=A, with_advice="sell", without_advice="hold")
    yield event("strategy.prediction", 8, golem=A, correct=False, source=B)
    yield event("strategy.interaction", 8, golem=A, object="bridge", effects={"harm": 1})
    yield event("strategy.audit", 8, golem=A)
    yield event("mortality.vitals", 8, golem=A, economic=0.4, epistemic=0.7)
    for step in range(12):
        yield event("strategy.knowledge", 9 + step / 4, golem=A, valence=-1)
    for name in ("m1", "m2"):
        yield event("memory.remember", 12, golem=A, id=name, text="the stablecoin lost its peg")
    yield event("memory.remember", 12, golem=B, id="v", text="a vector", vector=[1, 0, 1])
    yield event("strategy.unknown", 12, golem=A)
    for step in range(REPEATS):
        yield event("market.price", 12 + step / 100, golem=B, asset="ETH", price=10)
        yield event("strategy.prediction", 12, golem=B, id=step, correct=True)


def live(daimon):
    def call(method, **params):
        return {"method": method, "params": params}

    daimon.publish(events())
    daimon.recall(A, "peg")
    daimon.feedback(A, "m1")
    for _ in range(REPEATS):
        daimon.gut(A, POOL)
    calls = [
        call("reinforce_association", src="dog", tgt="fear", valence=-1),
        call("propagate_activation", concept="dog"),
        call("record_episode", concepts=["dog", "fear"]),
        call("resolve_concept", name="dog", embedding=[1, 0]),
        call("resolve_concept", name="hound", embedding=[1, 0.1]),
    ]
    daimon.rpc(A, calls)
    belief = {"text": "bridges break", "evidence_event_ids": ["t0", "t1", "t2"], "traits": POOL}
    daimon.propose(A, {"beliefs": [belief], "memory_append": "be careful"}, ts=at(12))
    daimon.propose("alpha/unborn", {"memory_append": "not yet"}, ts=at(12))
    daimon.consolidate(A)
    daimon.publish(event("mortality.born", 13, golem=HEIR, parent=A))
    daimon.publish(event("mortality.born", 13, golem="alpha/mayfly"))
    daimon.publish(event("mortality.died", 14, golem="alpha/mayfly", cause="age"))
    daimon.flush()


def embedded(target, scratch):
    data = scratch / "embedded"
    with Daimon.open(data, settings=scratch / "daimon.toml") as daimon:
        live(daimon)
    (scratch / "fills.jsonl").write_text(json.dumps(event("strategy.audit", 15, golem=B)))
    cli("run", "fills.jsonl", "--data", data, cwd=scratch)
    cli("export", target / "export.jsonl.gz", "--data", data)
    with closing(sqlite3.connect(data / "daimon.sqlite")) as store:
        store.execute("VACUUM")
    # views.sql names this machine's folders, and a writer makes it again.
    unwanted = shutil.ignore_patterns("views.sql", "lock", "vectors.sqlite*", "*-wal", "*-shm")
    shutil.copytree(data, target / "data", ignore=unwanted)
    (target / "rows.json").write_text(json.dumps(select(data, ROWS)).replace("], ", "],\n") + "\n")


def on_kafka(target, scratch, stack):
    with Fleet(stack, scratch, DAIMON_PARTITIONS=1, DAIMON_HEARTBEAT_INTERVAL=2) as fleet:
        worker = fleet.start("all")
        with fleet.connect() as daimon:
            live(daimon)
            eventually(lambda: daimon.sql("FROM alerts WHERE cause = 'stale_feed'").fetchall())
            eventually(lambda: not any(lag["lag"] for lag in cli_json("status", env=fleet.env)))
        worker.terminate()
        worker.wait()
    keys = Keys(fleet.prefix)
    with Redis.from_url(stack.redis) as redis:
        checkpoints = {
            role: {
                "position": redis.hget(keys.lane(role, 0), "position"),
                "tables": {k.decode(): v for k, v in redis.hgetall(keys.tables(role, 0)).items()},
            }
            for role in ROLES
        }
        cortical = redis.get(keys.cortical(A))
    stages = open_stages({role: saved["tables"] for role, saved in checkpoints.items()})
    empty = [n for stage in stages for n, table in stage.tables.opened.items() if not table]
    assert not empty, f"give the fixtures some state in {empty}"
    topics = {short: messages_of(fleet, short) for short in TOPICS}
    raw = {"topics": topics, "checkpoints": checkpoints, "cortical": cortical}
    (target / "kafka.msgpack").write_bytes(msgpack.encode(raw))


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch, stack = Path(name), Stack(Path(name, "stack"))
        (made := scratch / "made").mkdir()
        (scratch / "daimon.toml").write_text(SETTINGS)
        embedded(made, scratch)
        try:
            on_kafka(made, scratch, stack.up())
        finally:
            stack.down()
        for path in made.rglob("*.*"):
            assert name.encode() not in path.read_bytes(), f"{path} names this machine's folder"
        shutil.rmtree(target := FIXTURES / f"v{FORMAT_VERSION}", ignore_errors=True)
        shutil.copytree(made, target)


if __name__ == "__main__":
    main()
