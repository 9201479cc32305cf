"""How often an operator is paged: 36 made-up bots over a month of real hourly prices.

    python -m benchmarks.pages FOLDER [--show]

FOLDER has the CSV files that are named in `MONTHS`, with the columns `timestamp` and `close`.
"""

import argparse
import csv
import os
import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from daimon import Daimon
from daimon.schemas.times import DAY_MS, HOUR_MS, to_ms

_MAJORS = {"BTC": "btcusdt_1h_2019_2023.csv", "ETH": "ethusdt_1h_2019_2023.csv"}
_TERRA = {"BTC": _MAJORS["BTC"], "LUNA": "lunausdt_1h_2022_terra.csv"}
#: The first day, and the assets. Each is preceded by a month of prices alone.
MONTHS = {
    "March 2020": ("2020-03-01", _MAJORS),
    "May 2022": ("2022-05-01", _TERRA),
    "July 2023": ("2023-07-01", _MAJORS),
}
#: Each clade has six bots, with exposures from half of this to all of it.
CLADES = {"holders": 1.0, "levered": 3.0, "small": 0.2, "shorts": -0.5, "swing": 1.0, "flat": 0.0}


def _closes(path: Path) -> dict[int, float]:
    with path.open() as file:
        return {to_ms(r["timestamp"]) + HOUR_MS: float(r["close"]) for r in csv.DictReader(file)}


def month(closes: dict[str, dict[int, float]], start_ms: int) -> Iterator[dict[str, Any]]:
    """No bot follows advice. Each books its profit at random, about every eight hours."""
    rng = random.Random(1)
    assets = list(closes)
    bots = {
        f"{clade}/{n}": (assets[n % 2], size * (0.5 + n / 10))
        for clade, size in CLADES.items()
        for n in range(6)
    }
    capital = dict.fromkeys(bots, 1.0)
    held: dict[str, tuple[float, float]] = {}
    for ts in range(start_ms - 30 * DAY_MS, start_ms + 30 * DAY_MS, HOUR_MS):
        for asset in assets:
            if ts in closes[asset]:
                yield {"type": "market.price", "ts": ts, "asset": asset, "price": closes[asset][ts]}
        for golem, (asset, size) in list(bots.items()):
            price = closes[asset].get(ts)
            if ts < start_ms or price is None or (golem in held and rng.random() > 1 / 8):
                continue
            about = {"ts": ts, "golem": golem}
            exposure, bought = held.get(golem, (0.0, price))
            if exposure:
                gain = max(-1.0, exposure * (price / bought - 1))
                capital[golem] *= 1 + gain
                yield {"type": "strategy.outcome", "pnl_pct": 100 * gain, **about}
            funds = min(1.0, capital[golem])
            yield {"type": "mortality.vitals", "economic": funds, "epistemic": 1.0, **about}
            if funds < 0.05:
                del bots[golem]
                yield {"type": "mortality.died", "cause": "ruin", **about}
                continue
            exposure = size * (rng.choice((-1, 0, 1)) if golem.startswith("swing") else 1)
            held[golem] = (exposure, price)
            yield {"type": "strategy.position", "asset": asset, "exposure": exposure, **about}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--show", action="store_true", help="print each post")
    args = parser.parse_args()
    os.environ.pop("DAIMON_WEBHOOK", None)
    for name, (first, files) in MONTHS.items():
        closes = {asset: _closes(args.folder / file) for asset, file in files.items()}
        with tempfile.TemporaryDirectory() as folder, Daimon.open(folder, settings={}) as daimon:
            daimon.publish(month(closes, to_ms(first)))
            query = "SELECT ts, clade, state, severity, cause, message FROM alerts WHERE post"
            posts = daimon.sql(f"{query} ORDER BY clade, ts").fetchall()
        print(name, dict(Counter(post[2] for post in posts)))
        for clade in CLADES:
            print(f"  {clade}", dict(Counter(post[2] for post in posts if post[1] == clade)))
        for post in posts if args.show else ():
            print("   ", *post)


if __name__ == "__main__":
    main()
