"""Workers that are killed, frozen, added, drained and poisoned."""

import pytest

from daimon.streams.topology import FOLDS
from tests.faults import faults
from tests.faults.audit import Findings


@pytest.mark.parametrize("role", faults.COMMITS)
def test_a_stage_is_killed_at_each_step_of_its_commit(rig_with, role):
    with rig_with(DAIMON_SNAPSHOT_INTERVAL=1) as rig:
        for step in faults.COMMITS[role]:
            faults.kill(rig, role, step)
            rig.recover()

        assert rig.audit() == Findings()


def test_stages_are_split_and_joined_at_a_crash(rig):
    for deployment, role in (("halves", "contagion"), ("middle", "appraisal")):
        faults.kill_in(rig, deployment, role, "handed-on")
        rig.recover()
    faults.redeploy(rig, "chained")

    assert rig.audit() == Findings()


def test_a_stage_takes_up_what_it_was_handed_even_if_nobody_wakes_it(rig_with):
    with rig_with(without="waking") as rig:
        assert rig.audit() == Findings()


def test_a_frozen_worker_wakes_after_losing_its_partitions(rig):
    for role, step in [
        ("intake", "partly-sent"),
        ("mood", "sending"),
        ("appraisal", "sent"),
        ("materializer", "manifest-staged"),
    ]:
        faults.freeze(rig, role, step)
        rig.recover()

    assert rig.audit() == Findings()
    assert any("Fenced" in worker.log.read_text() for worker in rig.workers)


def test_workers_join_and_are_drained_under_load(rig):
    for fault in (faults.join_and_leave, faults.drain):
        fault(rig)
        rig.recover()

    assert rig.audit() == Findings()


def test_a_worker_rejoins_its_group_after_a_refused_heartbeat(rig):
    async def members(cluster):
        (reply,) = await cluster.admin.describe_consumer_groups([f"{rig.fleet.prefix}.mood"])
        return reply.to_object()["groups"][0]["members"]

    rig.traps.set("heartbeat", 1)
    rig.until(lambda: rig.traps.sprung_by("heartbeat"), "refused heartbeat")
    rig.carry_on(16)  # Past the session's end.

    assert rig.until(lambda: rig.on_cluster(members), "member")
    assert "GroupAuthorizationFailedError" in rig.logs()
    assert "rejoin" in rig.logs()
    assert rig.audit() == Findings()


def test_a_drain_leaves_a_snapshot_of_every_stage(rig_with):
    with rig_with(DAIMON_SNAPSHOT_INTERVAL=86_400) as rig:
        topics = [f"snapshots.{role}" for role in ("intake", *FOLDS)]
        assert not any(map(rig.read, topics))

        faults.drain(rig)

        assert all(map(rig.read, topics))


def test_a_record_that_stops_a_stage_is_quarantined_and_stays_so_in_a_rebuild(rig):
    for stage in FOLDS:
        faults.poison(rig, stage)
        rig.recover()
    faults.empty_redis_and_snapshots(rig)

    assert rig.audit() == Findings()
    letters = b"".join(record.value for record in rig.read("dead-letters")).decode()
    assert all(f"quarantined at the {stage} stage" in letters for stage in FOLDS)


def test_a_record_that_was_folded_is_not_quarantined(rig):
    done = rig.fleet.cli("quarantine", "mood", f"{rig.fleet.prefix}.strategy/0@0", check=False)
    assert (done.returncode, "change the past" in done.stderr) == (2, True)
    faults.empty_redis_and_snapshots(rig)

    assert rig.audit() == Findings()
