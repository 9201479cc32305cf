"""What ten times the assets, deaths or newcomers cost, as a ratio of CPU time in one run,
and what the dead leave in memory.

python -m benchmarks.scaling
"""

import gc
import time
from collections.abc import Callable, Iterator

from tests.dead import generations, held_bytes, short_lives
from tests.driver import HOUR, Driver, event, outcome, position, price

Events = Iterator[dict]

_TARGET = 12
_RUNS = 5


def watched_assets(count: int) -> Events:
    for bar in range(2):
        for number in range(count):
            yield price(100 + bar, bar * HOUR, f"A{number}", golem="a/g")


def held_assets(count: int) -> Events:
    for number in range(count):
        yield position("a/g", 1 / count, f"A{number}")
    yield from watched_assets(count)


def deaths(count: int) -> Events:
    for kind in ("mortality.born", "mortality.died"):
        for number in range(count):
            yield event(kind, golem=f"a/{number}")


def newcomers(count: int) -> Events:
    for number in range(count):
        yield outcome(-20, golem=f"a/{number}")


#: The larger size of each is ten times this.
CASES: dict[Callable[[int], Events], int] = {
    watched_assets: 200,
    held_assets: 200,
    deaths: 1_000,
    newcomers: 500,
}


def seconds(events: Events) -> float:
    driver = Driver()
    entries = list(driver.entries(events))
    gc.collect()
    started_s = time.process_time()
    driver.fold(entries)
    spent_s = time.process_time() - started_s
    assert not driver.reasons, driver.reasons[0]
    return spent_s


def main() -> None:
    gc.disable()
    print(f"| Case | Sizes | Seconds | Ratio, target {_TARGET} or less |\n|---|---|---|---|")
    for case, size in CASES.items():
        runs = [(seconds(case(size)), seconds(case(10 * size))) for _ in range(_RUNS)]
        small, large = map(min, zip(*runs, strict=True))
        name = case.__name__.replace("_", " ")
        print(
            f"| {name} | {size:,}, {10 * size:,} | {small:.3f}, {large:.3f} | {large / small:.1f} |"
        )
    gc.enable()
    print("\n| Case | Sizes | MB that the stages hold | MB if the dead stayed |\n|---|---|---|---|")
    for case, size in ((short_lives, 1_000), (generations, 5)):
        held, kept = (
            ", ".join(f"{held_bytes(case(n), spill=spill) / 1e6:.1f}" for n in (size, 10 * size))
            for spill in (True, False)
        )
        print(f"| {case.__name__.replace('_', ' ')} | {size:,}, {10 * size:,} | {held} | {kept} |")


if __name__ == "__main__":
    main()
