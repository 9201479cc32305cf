"""A year of one golem by day: from the stored sums, and from the rows.

    nice python -m benchmarks.aggregates [--rows 10000000] [--golems 100] [--folder DIR]

The rows are made up, and go through the warehouse's own writer as a materializer's would: four
partitions, 20,000 to a commit, one in a hundred up to a month late.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from random import Random
from statistics import median

from msgspec.structs import replace

from daimon.schemas.times import DAY_MS
from daimon.state.warehouse import queries
from daimon.state.warehouse.writer import Warehouse
from tests.driver import T0, Driver, outcome

PARTITIONS = 4
COMMIT_ROWS = 20_000
REPEATS = 9
QUERY = "FROM {} WHERE golem = 'clade1/golem1' ORDER BY ts"
SOURCES = {"sums": "mood_by_day", "rows": "mood_windows(INTERVAL 1 DAY)"}


def write(root: Path, rows: int, golems: int) -> None:
    rng = Random(1)
    models = Driver().send(*(outcome(rng.gauss(0, 3), hour * 3_600_000) for hour in range(997)))
    ticks = rows // golems
    for partition in range(PARTITIONS):
        warehouse = Warehouse(root, partition, "benchmark")
        names = [
            (f"clade{n % 20}/golem{n}", f"clade{n % 20}")
            for n in range(partition, golems, PARTITIONS)
        ]
        for tick in range(ticks):
            now_ms = T0 + tick * 365 * DAY_MS // ticks
            made = [
                replace(
                    rng.choice(models),
                    golem=golem,
                    clade=clade,
                    tick=tick + 1,
                    ts=max(T0, now_ms - (rng.random() < 0.01) * rng.randrange(30 * DAY_MS)),
                    as_of=now_ms,
                    pleasure=rng.uniform(-1, 1),
                    arousal=rng.uniform(-1, 1),
                    dominance=rng.uniform(-1, 1),
                )
                for golem, clade in names
            ]
            warehouse.add(warehouse.next_seq, made)
            if warehouse.pending >= COMMIT_ROWS or tick == ticks - 1:
                warehouse.commit({})


def milliseconds(work: Callable[[], object]) -> tuple[float, float]:
    """The medians by the clock, and of CPU time on all threads."""
    took = []
    for _ in range(REPEATS):
        wall_s = time.perf_counter()
        cpu_s = time.process_time()
        work()
        took.append((time.perf_counter() - wall_s, time.process_time() - cpu_s))
    return median(wall for wall, _ in took) * 1_000, median(cpu for _, cpu in took) * 1_000


def measure(root: Path) -> None:
    log = queries.connect(root)
    sums, rows = (log.execute(QUERY.format(source)).fetchall() for source in SOURCES.values())
    assert [day[:4] + day[7:] for day in sums] == [day[:4] + day[7:] for day in rows]
    ((count,),) = log.execute("SELECT count(*) FROM emotion_log").fetchall()
    print(f"{count:,} rows, {len(sums)} days")
    ways = {"on an open connection": lambda: log, "with connecting": lambda: queries.connect(root)}
    for way, connect in ways.items():
        fast, slow = (
            milliseconds(lambda c=connect, s=source: c().execute(QUERY.format(s)).fetchall())
            for source in SOURCES.values()
        )
        for clock, ours, theirs in zip(("clock", "CPU"), fast, slow, strict=True):
            print(f"{way}, {clock}: {ours:.0f} ms against {theirs:.0f}, {theirs / ours:.1f} times")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--golems", type=int, default=100)
    parser.add_argument("--folder", type=Path, help="keep the warehouse here, or use the one there")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = args.folder or Path(scratch, "warehouse")
        if not root.exists():
            write(root, args.rows, args.golems)
        measure(root)


if __name__ == "__main__":
    main()
