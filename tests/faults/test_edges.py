"""Rare sequences that the load would seldom meet by chance, each set up on purpose."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from daimon.schemas.errors import Fenced, StageFailed
from daimon.state.warehouse.manifest import Manifest
from daimon.state.warehouse.writer import Warehouse, warehouse_of
from tests.faults import faults
from tests.stack import Fleet, eventually


def outcome(day):
    return {"type": "strategy.outcome", "golem": "ann", "pnl_pct": -5, "ts": f"2020-01-{day:02}"}


@pytest.fixture
def fleet(own_stack, tmp_path):
    with Fleet(own_stack.up(), tmp_path / "fleet", DAIMON_MEMORY_MODEL="none") as fleet:
        yield fleet


def test_past_advice_is_unavailable_while_the_log_is_behind(fleet, tmp_path):
    fleet.start("all")
    with fleet.connect() as client:
        for day in (1, 5):
            client.publish([outcome(day), outcome(day + 2)])
            client.flush()
            if day == 1:  # As a rebuild leaves it when it has got this far.
                shutil.copytree(
                    warehouse_of(fleet.data),
                    tmp_path / "behind",
                    ignore=shutil.ignore_patterns("*.tmp"),
                )
        assert client.advise("ann", at="2020-01-06").tick == 3
    fleet.stop()
    shutil.rmtree(warehouse_of(fleet.data))
    shutil.move(tmp_path / "behind", warehouse_of(fleet.data))

    with fleet.connect() as client:
        assert client.advise("ann", at="2020-01-06").status == "unavailable"
        assert client.advise("ann", at="2020-01-02").tick == 1


def test_a_slow_read_on_another_thread_is_not_taken_for_a_rollback(embedded, monkeypatch):
    embedded.publish(outcome(1))
    read, has_read, overtaken = embedded._backend.advice_views, Event(), Event()

    def slow_once(*args, **options):
        found = read(*args, **options)
        if not has_read.is_set():
            has_read.set()
            overtaken.wait()
        return found

    monkeypatch.setattr(embedded._backend, "advice_views", slow_once)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(embedded.cortical, "ann")
        has_read.wait()
        embedded.publish(outcome(2))
        fast = embedded.cortical("ann")
        overtaken.set()

        assert (fast.tick, slow.result().tick) == (2, 2)


def test_a_writer_that_stalls_just_before_its_rename_blocks_nobody(tmp_path, monkeypatch):
    stalled, heirs = Warehouse(tmp_path, 0, "history"), []
    check = stalled._check_stamp

    def check_and_stall():
        check()
        if any(stalled._staging.iterdir()):
            heirs.append(Warehouse(tmp_path, 0, "history"))

    monkeypatch.setattr(stalled, "_check_stamp", check_and_stall)
    with pytest.raises(Fenced):
        stalled.commit({"log": 1})

    assert Manifest.read(stalled.folder) == heirs[0].manifest


def test_retrieval_sends_a_dead_letter_however_late_it_is(fleet):
    late = (
        "import sys; from daimon.cli import main; "
        "from daimon.streams.kafka.roles import retrieval; "
        "retrieval._AWAITED_MS = -10**9; sys.exit(main())"
    )
    fleet.cli("quarantine", "retrieval", f"{fleet.prefix}.memory/0@0")
    fleet.start("all", launcher=[sys.executable, "-c", late])
    with fleet.connect() as client:
        backend = client._backend
        listener = backend.call(lambda link: link.listen(["dead-letters"], True))
        client.publish({"type": "memory.remember", "golem": "ann", "text": "a pill"})

        letter, *_ = eventually(lambda: backend.call(lambda _: listener.poll(0.2)), 180)

    assert b"quarantined at the retrieval stage" in letter.value


def test_a_journal_with_its_start_deleted_is_not_exported(rig):
    faults.kill_all(rig)
    rig.expire("affect")

    with pytest.raises(StageFailed, match="part of the journal has been deleted"):
        next(rig.backend.journal()[0])
