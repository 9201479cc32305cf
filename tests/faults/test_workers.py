"""Workers that are killed, frozen, added, drained and poisoned."""

import re
from collections import Counter, defaultdict

import pytest

from daimon.state.redis.keys import Keys
from daimon.streams.topology import TASK_OF_STAGE
from tests.faults import faults
from tests.faults.audit import Findings
from tests.faults.workload import ELDERS


@pytest.mark.parametrize("role", faults.COMMITS)
def test_a_task_is_killed_at_each_step_of_its_commit(rig_with, role):
    with rig_with(DAIMON_SNAPSHOT_INTERVAL=1) as rig:
        for step in faults.COMMITS[role]:
            faults.kill(rig, role, step)
            rig.recover()

        assert rig.audit() == Findings()


def test_roles_are_split_and_joined_at_a_crash(rig):
    for step in ("journalled", "shown"):
        faults.kill_in(rig, "pair", "affect", step)
        rig.recover()
    faults.redeploy(rig, "single")
    assert rig.audit() == Findings()


def test_a_partition_fetches_what_it_was_not_handed(rig_with):
    with rig_with(without="handing-over") as rig:
        assert rig.audit() == Findings()


@pytest.mark.parametrize(("without", "goes_back"), [(None, False), ("withholding", True)])
def test_a_new_owner_shows_no_state_until_it_has_caught_up(rig_with, without, goes_back):
    """Every write to Redis is watched, since a reader that polls could miss a brief step back."""
    with rig_with(without=without) as rig, rig.redis.monitor() as monitor:
        for _ in range(3):
            faults.kill(rig, "affect", "shown")  # The views are then ahead of the checkpoint.
            rig.recover()
        rig.redis.echo("the end")
        ticks = defaultdict(list)
        while (command := monitor.next_command()["command"]) != "ECHO the end":
            for golem, tick in re.findall(r':cortical:(\S+) \{[^{}]*?"tick":(\d+)', command):
                ticks[golem].append(int(tick))
    assert all(len(ticks[golem]) > 3 for golem in ELDERS)
    assert any(seen != sorted(seen) for seen in ticks.values()) == goes_back


def test_an_error_or_a_rebalance_reloads_only_the_partitions_concerned(rig):
    def served():
        return Counter(re.findall(r"(\w+ partition \d) is served", first.log.read_text()))

    (first,) = rig.workers
    before = served()
    rig.redis.hdel(Keys(rig.fleet.prefix).task("affect", 1), "stamp")
    rig.until(lambda: served() != before, "reload")
    rig.recover()
    assert served() - before == {"affect partition 1": 1}

    before = served()
    second = rig.start("affect")
    rig.until(lambda: re.search(r"affect partition . is served", second.log.read_text()), "join")
    rig.recover()
    assert served() == before
    assert len(re.findall(r"affect partition . is given up", first.log.read_text())) == 1
    assert rig.audit() == Findings()


def test_a_frozen_worker_wakes_after_losing_its_partitions(rig):
    for role, step in [
        ("affect", "partly-journalled"),
        ("affect", "folded"),
        ("affect", "logging"),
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
        (reply,) = await cluster.admin.describe_consumer_groups([f"{rig.fleet.prefix}.affect"])
        return reply.to_object()["groups"][0]["members"]

    rig.traps.set("heartbeat", 1)
    rig.until(lambda: rig.traps.sprung_by("heartbeat"), "refused heartbeat")
    rig.carry_on(16)  # Past the session's end.

    assert rig.until(lambda: rig.on_cluster(members), "member")
    assert "GroupAuthorizationFailedError" in rig.logs()
    assert "rejoin" in rig.logs()
    assert rig.audit() == Findings()


def test_a_drain_leaves_a_snapshot_of_every_task(rig_with):
    with rig_with(DAIMON_SNAPSHOT_INTERVAL=86_400) as rig:
        topics = [f"snapshots.{role}" for role in faults.STATEFUL]
        assert not any(map(rig.read, topics))

        faults.drain(rig)

        assert all(map(rig.read, topics))


def test_a_record_that_stops_a_stage_is_quarantined_and_stays_so_in_a_rebuild(rig):
    for stage in TASK_OF_STAGE:
        faults.poison(rig, stage)
        rig.recover()
    faults.empty_redis_and_snapshots(rig)

    assert rig.audit() == Findings()
    letters = b"".join(record.value for record in rig.read("dead-letters")).decode()
    assert all(f"quarantined at the {stage} stage" in letters for stage in TASK_OF_STAGE)


def test_a_record_that_was_folded_is_not_quarantined(rig):
    done = rig.fleet.cli("quarantine", "mood", f"{rig.fleet.prefix}.strategy/0@0", check=False)
    assert (done.returncode, "change the past" in done.stderr) == (2, True)
    faults.empty_redis_and_snapshots(rig)

    assert rig.audit() == Findings()
