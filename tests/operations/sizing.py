"""Measure the memory and storage figures of docs/operations.md.

python -m tests.operations.sizing
"""

import random
import tempfile
from pathlib import Path

from redis import Redis

from daimon.cli.scenario import at
from daimon.state.warehouse.manifest import Manifest
from daimon.state.warehouse.writer import warehouse_of
from daimon.streams.topology import ROLES
from tests.operations.support import messages_of, outcome, select
from tests.stack import Fleet, Stack, cli_json, eventually

GOLEMS, CLADES, HOURS = 500, 25, 40


def events():
    rng = random.Random(1)
    golems = [f"clade{number % CLADES}/golem{number}" for number in range(GOLEMS)]
    for golem in golems:
        yield {
            "type": "strategy.position",
            "golem": golem,
            "asset": "BTC",
            "exposure": 1,
            "ts": at(0),
        }
    for hour in range(1, HOURS + 1):
        yield {"type": "market.price", "asset": "BTC", "price": rng.gauss(100, 0.5), "ts": at(hour)}
        for golem in golems:
            fields = {"id": rng.randbytes(8).hex(), "situation": [f"pool:{rng.randrange(10)}"]}
            yield outcome(golem, round(rng.gauss(0, 1), 2), ts=at(hour), **fields)


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1_024


def measure(fleet):
    workers = {role: fleet.start(role) for role in ROLES}
    with fleet.connect(request_timeout=300) as daimon:
        daimon.publish(sent := list(events()))
        daimon.flush()
    eventually(lambda: not any(row["lag"] for row in cli_json("status", env=fleet.env)))
    ((rows,),) = select(fleet.data, "SELECT count(*) FROM emotion_log")
    print(f"{GOLEMS:,} golems, {len(sent):,} events, {rows:,} rows")
    print("peak MB:", {role: peak_mb(worker) for role, worker in workers.items()})
    for topic in ("journal", "appraised", "felt", "log", "appraisals"):
        size = sum(len(value) for _, value in messages_of(fleet, topic))
        print(f"{topic}: {size / len(sent):.0f} bytes an event, {size / rows:.0f} a row")
    root = warehouse_of(fleet.data)
    parts = (part for manifest in Manifest.read_all(root).values() for part in manifest.parts)
    print(f"warehouse: {sum((root / p.file).stat().st_size for p in parts) / rows:.0f} bytes a row")
    with Redis.from_url(fleet.stack.redis) as redis:
        size = sum(redis.memory_usage(key, samples=0) for key in redis.scan_iter())
    print(f"Redis: {size / GOLEMS / 1_000:.0f} kB a golem")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(Path(folder, "stack"))
        try:
            with Fleet(
                stack.up(), folder, DAIMON_PARTITIONS=4, DAIMON_MEMORY_MODEL="none"
            ) as fleet:
                measure(fleet)
        finally:
            stack.down()
