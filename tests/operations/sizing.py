"""Measure the memory and storage figures of docs/operations.md.

python -m tests.operations.sizing
"""

import random
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import islice
from pathlib import Path

from daimon import Daimon
from daimon.cli.scenario import at
from daimon.state.warehouse.manifest import Manifest
from daimon.state.warehouse.writer import warehouse_of
from daimon.streams.topology import ROLES
from tests.operations.support import outcome, select
from tests.stack import Fleet, Stack, cli_json, eventually

GOLEMS, CLADES, HOURS = 500, 25, 40
#: Sent in one call, and then one at a time.
IN_BULK, SINGLY = 20_000, 2_000
NAMES = [f"clade{number % CLADES}/golem{number}" for number in range(GOLEMS)]
POSITIONS = [
    {"type": "strategy.position", "golem": golem, "asset": "BTC", "exposure": 1, "ts": at(0)}
    for golem in NAMES
]


def outcomes():
    """Each makes one row, and is about 150 bytes of JSON."""
    rng = random.Random(1)
    for number in range(IN_BULK + SINGLY):
        fields = {"id": rng.randbytes(8).hex(), "situation": [f"pool:{rng.randrange(10)}"]}
        ts = at(HOURS * number / IN_BULK) + rng.randrange(1_000)
        yield outcome(rng.choice(NAMES), round(rng.gauss(0, 1), 2), ts=ts, **fields)


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1_024


def stored(daimon, data, topics):
    """Bytes by topic, file and table. Topics are as the broker has them on its disk."""
    daimon.flush()
    sizes = Counter(topics())
    for stage, own in daimon._backend.sizes().items():
        sizes.update({f"{stage} {name}": size for name, size in own.items()})
    if (path := data / "daimon.sqlite").exists():
        with closing(sqlite3.connect(path)) as store:
            query = "SELECT sum(pgsize) FROM dbstat WHERE name = 'journal'"
            ((sizes["journal"],),) = store.execute(query)
    root = warehouse_of(data)
    for manifest in Manifest.read_all(root).values():
        for part in manifest.parts:
            sizes[f"table {part.table}"] += (root / part.file).stat().st_size
    return sizes


def send_alone(daimon, event):
    """Wait for its advice, so that it shares no record with the next at any stage."""
    tick = daimon.advise(event["golem"]).tick
    daimon.publish(event)
    while daimon.advise(event["golem"]).tick == tick:
        time.sleep(0.002)


def measure(daimon, data, topics=dict):
    events = outcomes()
    daimon.publish(POSITIONS)
    start = stored(daimon, data, topics)
    daimon.publish(islice(events, IN_BULK))
    middle = stored(daimon, data, topics)
    for event in events:
        send_alone(daimon, event)
    end = stored(daimon, data, topics)
    print(f"{select(data, 'SELECT count(*) FROM emotion_log')[0][0]:,} rows")
    print(f"{'bytes an event':<24}{'in bulk':>10}{'singly':>10}{'in all':>12}")
    for name in end:
        bulk = (middle[name] - start[name]) / IN_BULK
        singly = (end[name] - middle[name]) / SINGLY
        print(f"{name:<24}{bulk:>10.0f}{singly:>10.0f}{end[name]:>12,}")


def main(folder):
    with Daimon.open(folder / "embedded", settings={}) as daimon:
        measure(daimon, folder / "embedded")
    stack = Stack(folder / "stack")
    try:
        with Fleet(stack.up(), folder, DAIMON_PARTITIONS=4, DAIMON_MEMORY_MODEL="none") as fleet:
            workers = {role: fleet.start(role) for role in ROLES}
            with fleet.connect(request_timeout=300) as daimon:
                measure(daimon, fleet.data, fleet.bytes_by_topic)
            eventually(lambda: not any(row["lag"] for row in cli_json("status", env=fleet.env)))
            print("peak MB:", {role: peak_mb(worker) for role, worker in workers.items()})
    finally:
        stack.down()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
