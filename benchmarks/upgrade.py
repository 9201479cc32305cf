"""How long does an upgrade take, and does its memory grow with the history?

Release 0.2's own code writes two embedded stores, one ten times the other, and this checkout
upgrades each in a process of its own. Exits with 1 if the larger takes over twelve times as long,
or over a fifth more memory.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random
from time import monotonic
from typing import Any

from tests.operations.support import select
from tests.releases import frozen
from tests.releases.release import Release
from tests.stack import DAIMON, environment

ALLOWED_TIME_RATIO = 12.0
ALLOWED_MEMORY_RATIO = 1.2
GOLEMS = [f"clade-{clade}/golem-{number}" for clade in range(4) for number in range(5)]


def history(count: int) -> Iterator[dict[str, Any]]:
    """Outcomes and calls of twenty golems, and now and then a price that reaches them all."""
    random, price = Random(0), 100.0
    for golem in GOLEMS:
        yield {"type": "strategy.position", "golem": golem, "asset": "X", "exposure": 1, "ts": 1e9}
    for number in range(count):
        event = {"ts": 1e9 + 60 * number, "id": number}
        if number % 20 == 0:
            price *= 1 + random.gauss(0, 0.003)
            yield event | {"type": "market.price", "asset": "X", "price": price}
            continue
        event["golem"] = random.choice(GOLEMS)
        if number % 2:
            yield event | {"type": "strategy.outcome", "pnl_pct": round(random.gauss(0, 1), 2)}
        else:
            yield event | {"type": "strategy.call", "tool": "swap", "ok": random.random() > 0.1}


def measure(release: Release, folder: Path, count: int) -> tuple[float, float]:
    """The seconds and the peak megabytes of one upgrade."""
    events, data = folder / f"{count}.jsonl", folder / str(count)
    with events.open("w") as file:  # Line by line: a child's peak starts from its parent's.
        file.writelines(f"{json.dumps(event)}\n" for event in history(count))
    subprocess.run(
        [*release.launcher, "run", events, "--data", data],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    ((rows,),) = select(data, "SELECT count(*) FROM emotion_log")

    started_s = monotonic()
    command = [*DAIMON, "replay", "state", "--data", data]
    upgrade = subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(upgrade.pid, 0)
    took_s, peak_mb = monotonic() - started_s, usage.ru_maxrss / 1_024
    assert status == 0
    print(
        f"{count:>9,} events, {rows:>9,} rows: {took_s:6.1f} s, {rows / took_s:7,.0f} rows a "
        f"second, {peak_mb:4.0f} MB"
    )
    return took_s, peak_mb


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000, help="in the smaller store")
    count = parser.parse_args().events
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        release = Release.frozen(frozen.V2, folder / "release", rules_version=2)
        small, large = (measure(release, folder, each) for each in (count, 10 * count))
    time_ratio, memory_ratio = large[0] / small[0], large[1] / small[1]
    print(f"ten times the history: {time_ratio:.1f} times as long, {memory_ratio:.2f} the memory")
    return time_ratio > ALLOWED_TIME_RATIO or memory_ratio > ALLOWED_MEMORY_RATIO


if __name__ == "__main__":
    sys.exit(main())
