"""Hundreds of faults on one long-lived fleet: `python -m tests.faults.soak`."""

import argparse
import logging
import math
import shutil
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from random import Random

from daimon.streams.topology import TASK_OF_STAGE
from tests.faults import faults
from tests.faults.brokers import Brokers
from tests.faults.failover import Sentinels
from tests.faults.rig import Rig
from tests.stack import Stack

_STEPS = [(role, step) for role, steps in faults.COMMITS.items() for step in steps]
_BEFORE_A_WRITE = (
    *("journalling", "folded", "announcing", "logging", "checkpointing", "replying"),
    *("part-written", "manifest-staged"),
)
#: One round. The faults whose cost grows with the journal, or that restart a JVM, come once.
DECK = [
    *((faults.kill, *step) for step in _STEPS),
    *((faults.freeze, *step) for step in _STEPS if step[1] in _BEFORE_A_WRITE),
    *((faults.kill_in_rebuild, *step) for step in faults.REBUILDS),
    *((faults.poison, stage) for stage in TASK_OF_STAGE),
    *((faults.refuse_writes, topic) for topic in ("journal", "appraisals", "log", "replies")),
    *((faults.fill_disk, room) for room in (0, 3_000)),
    *[(faults.kill_all,), (faults.join_and_leave,), (faults.drain,), (faults.empty_redis,)] * 3,
    *[(faults.restart_redis,), (faults.crash_redis,), (faults.roll_back_redis,)] * 3,
    *[(faults.fill_redis,), (faults.delete_warehouse,)] * 2,
    (faults.empty_redis_and_snapshots,),
    (faults.kill_broker,),
    (faults.restart_broker,),
]
#: For two workers that share the partitions.
MIXED_DECK = [
    *((faults.kill_in, "pair", *step) for step in _STEPS if step[1] != "partly-logged"),
    *((faults.freeze, "affect", step) for step in _BEFORE_A_WRITE[:5]),
]
#: For three brokers, and a Redis with a replica and a Sentinel.
REPLICATED_DECK = [
    (faults.lose_leader, "journal"),
    (faults.lose_leader, "log"),
    (faults.lose_leader, "strategy"),
    (faults.lose_coordinator, "affect"),
    (faults.fail_over_redis,),
    (faults.refuse_writes, "journal"),
]


@contextmanager
def single_servers(folder):
    stack = Stack(folder / "stack")
    try:
        yield stack.up()
    finally:
        stack.down()


@contextmanager
def replicated_servers(folder):
    brokers = Brokers(folder)
    try:
        with Sentinels(brokers.up(), folder / "redis") as servers:
            yield servers
    finally:
        brokers.down()


def deal(deck, seed):
    random = Random(seed)
    while True:
        yield from random.sample(deck, len(deck))


def soak(stack, folder, plan, count, seed, minutes):
    deadline_s, number = time.monotonic() + 60 * minutes, 0
    with Rig(stack, folder, seed=seed, moves=True) as rig:
        for number, (fault, *args) in enumerate(islice(plan, count), 1):
            print(f"{number:4}", fault.__name__, *args, end=" ", flush=True)
            started_s = time.monotonic()
            fault(rig, *args)
            rig.recover()
            print(f"({time.monotonic() - started_s:.1f} s)")
            if time.monotonic() > deadline_s:
                break
        findings = rig.audit()
        (rows,) = rig.client.sql("SELECT count(*) FROM emotion_log").fetchone()
        print(
            f"{number} of {count} faults, {rig.events:,} events, {rig.moved} moves, {rows:,} rows, "
            f"{len(rig.witness.delivered):,} outputs ({rig.witness.repeats:,} repeats dropped)"
        )
        return findings


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    parser.add_argument("--faults", type=int, help="200, or one of each if replicated or mixed")
    parser.add_argument("--replicated", action="store_true", help="three brokers, and Sentinel")
    parser.add_argument("--mixed", action="store_true", help="partitions shared by two workers")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop early, and audit")
    args = parser.parse_args(argv)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # It logs every try at a dead broker.
    folder = Path(tempfile.mkdtemp(prefix="daimon-soak-")).resolve()
    print(f"logs and data are in {folder}, and are kept if anything goes wrong")
    servers, plan, count = single_servers, deal(DECK, args.seed), 200
    if args.replicated:
        servers, plan = replicated_servers, deal(REPLICATED_DECK, args.seed)
        count = len(REPLICATED_DECK)
    elif args.mixed:
        plan, count = cycle(MIXED_DECK), len(MIXED_DECK)  # In order, since a change takes time.
    with servers(folder) as stack:
        findings = soak(
            stack, folder / "fleet", plan, args.faults or count, args.seed, args.minutes
        )
    print(", ".join(f"{count} {kind}" for kind, count in findings.counts().items()))
    if any(findings.counts().values()):
        print(findings)
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
