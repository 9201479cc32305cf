"""What a crash or a backlog must not change: the model's answers, and a worker's memory."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from random import Random
from time import sleep

from daimon.schemas.memory import MemorySettings
from tests.faults import faults
from tests.stack import Fleet

MEMORIES = [
    "The stablecoin slipped off its dollar anchor overnight",
    "Network fees spiked and the swap was too dear",
    "A bridge was drained by an attacker",
]
QUESTIONS = ["depeg", "expensive gas", "hack"]


def test_retrieval_gives_the_same_answers_with_the_real_model_after_a_kill(rig_with):
    with rig_with(DAIMON_MEMORY_MODEL=MemorySettings().model) as rig:
        for number, text in enumerate(MEMORIES):
            rig.client.remember("reader", text, id=f"m{number}", ts="2020-01-01")

        def answers():
            return [rig.client.recall("reader", q, at="2020-01-02") for q in QUESTIONS]

        before = answers()
        faults.kill(rig, "retrieval", "checkpointing")
        for cache in rig.fleet.data.glob("vectors.sqlite*"):
            cache.unlink()
        rig.recover(load=False)

        assert answers() == before
        # A note would say that the search fell back on words alone.
        assert all(len(hits) == len(MEMORIES) and not hits.notes for hits in before)


def peak_megabytes(stack, folder, prices):
    """Of one worker that starts behind `prices` records of 40 kB, each felt by 40 golems."""
    random = Random(0)
    with Fleet(stack, folder, DAIMON_MEMORY_MODEL="none") as fleet, fleet.connect() as client:
        position = {"type": "strategy.position", "ts": "2020-01-01", "asset": "BTC", "exposure": 1}
        client.publish([position | {"golem": f"alpha/{n}"} for n in range(40)])
        for n in range(0, prices, 100):
            quotes = [
                {"type": "market.price", "ts": 1.6e9 + 60 * k, "asset": "BTC", "price": 100 + k % 7}
                for k in range(n, n + 100)
            ]
            # Random, so that compression does not hide it from the later topics.
            padded = (quote | {"padding": random.randbytes(20_000).hex()} for quote in quotes)
            client._backend.publish([(json.dumps(quote).encode(), "") for quote in padded])
        ps, peak_kb = ["ps", "-o", "rss=", "-p", str(fleet.start("all").pid)], 0
        with ThreadPoolExecutor(1) as pool:
            flushed = pool.submit(client.flush, 300)
            while not flushed.done():
                peak_kb = max(peak_kb, int(subprocess.check_output(ps)))
                sleep(0.2)
            flushed.result()
        assert client.sql("SELECT count(*) FROM emotion_log").fetchone() == (40 * (prices + 1),)
    return peak_kb / 1_000


def test_a_backlog_does_not_grow_a_workers_memory(own_stack, tmp_path):
    short, long = (peak_megabytes(own_stack.up(), tmp_path / str(n), n) for n in (2_500, 7_500))

    print(f"peak memory: {short:.0f} MB behind 100 MB, and {long:.0f} MB behind 300 MB")
    assert long - short < 100  # Holding the longer backlog even once would add 200.
