"""How soon is a killed worker replaced, and does a restart cost more as the journal grows?

Real workers and a real broker, both with default timeouts. "Served" means that an event which
was published after the fault has reached the log, and retrieval has answered, in every
partition. Exits with 1 if a takeover takes over 15 s, or a restart doubles with 10x the journal.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path
from random import Random
from statistics import median
from time import monotonic
from typing import Any

from daimon import Daimon
from daimon.schemas.config import DEFAULT_PARTITIONS
from daimon.schemas.events import partition_of
from tests.stack import Fleet, Stack, environment, eventually

TARGET_S = 15.0
ALLOWED_RATIO = 2.0
#: One in each partition.
CLADES = [
    next(name for n in count() if partition_of(name := f"clade-{n}", DEFAULT_PARTITIONS) == p)
    for p in range(DEFAULT_PARTITIONS)
]
GOLEMS = [f"{clade}/golem-{n}" for clade in CLADES for n in range(5)]

#: Opens the store, has one event felt and logged, and is killed with more not yet checkpointed.
EMBEDDED_RUN = """
import os, sys, time
from daimon import Daimon
started_s = time.monotonic()
daimon = Daimon.open(sys.argv[1])
event = {"type": "strategy.outcome", "golem": sys.argv[2], "pnl_pct": 0.1}
daimon.publish(event)
daimon.flush()
print(time.monotonic() - started_s, flush=True)
daimon.publish([event] * 100)
os.kill(os.getpid(), 9)
"""


def history() -> Iterator[dict[str, Any]]:
    random, price = Random(0), 100.0
    for golem in GOLEMS:
        yield {
            "type": "strategy.position",
            "golem": golem,
            "asset": "BTC",
            "exposure": 1,
            "ts": 1e9,
        }
    for ts in count(10**9, 60):
        if random.random() < 0.1:
            price *= 1 + random.gauss(0, 0.003)
            yield {"type": "market.price", "asset": "BTC", "price": price, "ts": ts}
        else:
            outcome = {"golem": random.choice(GOLEMS), "pnl_pct": random.gauss(0, 0.5), "ts": ts}
            yield {"type": "strategy.outcome", "id": ts, **outcome}


def default_broker(stack: Stack) -> Stack:
    """Without the local stack's shortcuts: a new group waits 3 s, and a session lasts 6 or more."""
    stack.up().down()
    path = stack.folder / "kafka.properties"
    path.write_text(re.sub(r"(?m)^group\..*\n", "", path.read_text()))
    return stack.up()


def until_served(client: Daimon, fault: Callable[[], object]) -> float:
    started_s = monotonic()
    fault()
    client.publish(
        [{"type": "strategy.outcome", "golem": f"{c}/probe", "pnl_pct": 0} for c in CLADES]
    )
    client.flush()
    for clade in CLADES:
        client.learned(f"{clade}/probe")
    return monotonic() - started_s


def takeovers(fleet: Fleet, client: Daimon, trials: int) -> dict[str, list[float]]:
    def replace() -> None:
        fleet.stop()
        fleet.start("all")

    times: dict[str, list[float]] = {"by a running worker": [], "by a new process": []}
    for _ in range(trials):
        times["by a new process"].append(until_served(client, replace))
        second = fleet.start("all")
        eventually(lambda: re.search(r"affect partition \d+ is served", second.log.read_text()))  # noqa: B023
        until_served(client, lambda: None)
        times["by a running worker"].append(until_served(client, second.kill))
    return times


def restart(fleet: Fleet, client: Daimon) -> float:
    """After a drain, so that the time is the restart's and not a session's."""
    for worker in fleet.workers:
        worker.terminate()
        worker.wait()
    return until_served(client, lambda: fleet.start("all"))


def restart_embedded(data: Path) -> float:
    command = [sys.executable, "-c", EMBEDDED_RUN, str(data), GOLEMS[0]]
    env = environment(DAIMON_MEMORY_MODEL="none")
    return float(subprocess.run(command, env=env, capture_output=True, check=False).stdout)


def measure(stack: Stack, folder: Path, events: int, trials: int) -> dict[str, list[float]]:
    fleet = Fleet(
        stack, folder / "fleet", DAIMON_PARTITIONS=DEFAULT_PARTITIONS, DAIMON_MEMORY_MODEL="none"
    )
    times, stream, embedded = {}, history(), folder / "embedded"
    with fleet, fleet.connect(request_timeout=600) as client:
        fleet.start("all")
        for length, more in (("1x", events), ("10x", 9 * events)):
            batch = list(islice(stream, more))
            client.publish(batch)
            until_served(client, lambda: None)
            times[f"restart {length}"] = [restart(fleet, client) for _ in range(trials)]
            with Daimon.open(embedded, settings={"memory": {"model": "none"}}) as daimon:
                daimon.publish(batch)
            restart_embedded(embedded)  # Leaves a crash for the next to recover from.
            times[f"embedded restart {length}"] = [
                restart_embedded(embedded) for _ in range(3 * trials)
            ]
        return times | {f"takeover {k}": v for k, v in takeovers(fleet, client, trials).items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000, help="in the journal at 1x")
    parser.add_argument("--trials", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        stack = Stack(Path(name).resolve() / "stack")
        try:
            times = measure(default_broker(stack), Path(name), args.events, args.trials)
        finally:
            stack.down()
    for what, seconds in sorted(times.items()):
        print(f"{what:32} median {median(seconds):5.2f} s, worst {max(seconds):5.2f} s")
    print(f"load average {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")
    slow = any(max(times[what]) > TARGET_S for what in times if what.startswith("takeover"))
    grows = any(
        median(times[f"{what} 10x"]) > ALLOWED_RATIO * median(times[f"{what} 1x"])
        for what in ("restart", "embedded restart")
    )
    return int(slow or grows)


if __name__ == "__main__":
    sys.exit(main())
