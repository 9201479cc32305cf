"""The embedded engine, killed, short of disk, poisoned and robbed of its warehouse."""

import json
import re
import shutil
import sys
from itertools import count
from signal import SIGKILL

import pytest

from daimon import Daimon
from daimon.cli import main
from daimon.schemas.errors import Unavailable
from daimon.state.warehouse import queries
from daimon.state.warehouse.writer import warehouse_of
from tests.faults import launcher, workload
from tests.faults.audit import Findings, audit
from tests.stack import environment

SETTINGS = {"memory": {"model": "none"}}
STEPS = ("journalled", "part-written", "summed", "merged", "manifest-staged", "manifest-replaced")


def feed(data, most, extra=()):
    """Go on from the journal's last batch, printing each number once it is acknowledged."""
    with Daimon.open(data, settings=SETTINGS) as daimon:
        first = daimon._backend.engine.store.last_number()
        for number in range(first, first + most):
            records = [*workload.batch(0, number).records, *extra]
            daimon._backend.publish([(record, "") for record in records])
            print(f"acknowledged {number}", flush=True)
            if number % 3 == 0:
                daimon.flush()


def feed_onto_a_full_disk(data, traps, room):
    with Daimon.open(data, settings=SETTINGS) as daimon:
        store, refusals = daimon._backend.engine.store, 0
        for _ in range(60):
            if store.last_number() == 5 and not refusals:
                traps.set("disk", room)
            try:
                records = workload.batch(0, store.last_number()).records
                daimon._backend.publish([(record, "") for record in records])
                daimon.flush()
            except Unavailable:
                daimon.advise(workload.ELDERS[0])  # Which must not raise.
                refusals += 1
                if refusals == 3:
                    traps.clear("disk")
                    launcher.limit_files(None)
        assert refusals == 3


def command(data, args):
    sys.exit(main([*args, "--data", str(data)]))


class Bench:
    def __init__(self, folder):
        self.folder, self.data = folder, folder / "data"
        self.traps, self._runs = launcher.Traps(folder / "traps"), count()
        self.acknowledged = 0

    def run(self, target, *args):
        log = self.folder / f"run-{next(self._runs)}.log"
        process = launcher.start(
            target, self.data, *args, env=environment(), log=log, traps=self.traps
        )
        process.join()
        self.acknowledged += log.read_text().count("acknowledged")
        return process.exitcode, log.read_text()

    def audit(self):
        with Daimon.open(self.data, settings=SETTINGS) as daimon:
            batches = daimon._backend.engine.store.last_number()
            assert batches >= max(1, self.acknowledged)
            marks = [mark for n in range(batches) for mark in workload.batch(0, n).marks]
            return audit(Findings(), daimon._backend, marks, self.folder)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def test_it_is_killed_at_each_step_of_its_commit(bench):
    for step in (*STEPS, "checkpointed"):
        assert bench.run(feed, 4)[0] == 0
        bench.traps.set(f"embedded.{step}", SIGKILL)
        assert bench.run(feed, 100)[0] == -SIGKILL

    assert bench.audit() == Findings()


def test_it_is_killed_while_rebuilding_a_deleted_warehouse(bench):
    assert bench.run(feed, 20)[0] == 0
    shutil.rmtree(warehouse_of(bench.data))
    bench.traps.set("embedded.part-written", SIGKILL)
    assert bench.run(feed, 1)[0] == -SIGKILL

    assert bench.audit() == Findings()


def test_a_reader_rebuilds_a_warehouse_that_lacks_a_part(bench):
    assert bench.run(feed, 10)[0] == 0
    next(warehouse_of(bench.data).glob("p0/emotion_log-*.parquet")).unlink()

    assert bench.audit() == Findings()


@pytest.mark.parametrize("room", [0, 3_000, 400_000])
def test_a_full_disk_is_refused_and_then_got_over(bench, room):
    code, said = bench.run(feed_onto_a_full_disk, bench.traps, room)

    assert code == 0, said
    assert bench.audit() == Findings()


def test_a_record_that_stops_it_is_quarantined(bench):
    pill = {"type": "strategy.outcome", "golem": "loner", "id": "poison-mood", "pnl_pct": 1}
    assert bench.run(feed, 5)[0] == 0
    for most, extra in ((1, [json.dumps(pill).encode()]), (5, [])):
        code, said = bench.run(feed, most, extra)
        assert code == 1

    # With the same bug, since the command checks for itself that the record stops the stage.
    suggested = re.search(r"daimon (quarantine mood [\w/]+@\d+)", said)[1].split()
    code, said = bench.run(command, suggested)
    assert code == 0, said

    assert bench.run(feed, 5)[0] == 0
    assert bench.audit() == Findings()
    reasons = queries.connect(warehouse_of(bench.data)).execute("SELECT reason FROM dead_letters")
    assert ("quarantined at the mood stage",) in reasons.fetchall()
