"""This release's workers take over from earlier releases', on real Kafka and Redis."""

import json
import signal
from collections import Counter

import pytest
from redis import Redis

from tests.driver import busy_fleet
from tests.faults import workload
from tests.faults.audit import MARKS
from tests.operations.support import log_of, logged, messages_of, outcome, select
from tests.releases import frozen
from tests.releases.frozen import difference
from tests.stack import Fleet, cli_json, eventually

LOSER = "a/loser"
EVENTS = list(busy_fleet(1_500, seed=3))
BEFORE, DURING, AFTER = EVENTS[:500], EVENTS[500:1_000], EVENTS[1_000:]
SETTINGS = {"DAIMON_SESSION_TIMEOUT": 2, "DAIMON_MEMORY_MODEL": "none"}

OLD_ROLES = ("intake", "appraisal", "contagion", "mood", "materializer", "retrieval", "notifier")
OLD_CLIENT = """
from daimon import Daimon
with Daimon.connect(timeout=10, request_timeout=120) as daimon:
    moods = daimon.subscribe("z/old-client", timeout=120)
    daimon.publish({"type": "strategy.outcome", "golem": "z/old-client", "pnl_pct": -60})
    print(next(moods).golem)
"""
GAPS = """SELECT golem FROM emotion_log GROUP BY golem
          HAVING list(tick ORDER BY tick) <> range(1, count(*) + 1)"""


@pytest.fixture
def fleet(stack, tmp_path):
    with Fleet(stack, tmp_path / "fleet", **SETTINGS) as fleet:
        yield fleet


def losses(start):
    return [
        outcome(LOSER, -2, ts=1_600_000_000 + 3_600 * hour) for hour in range(start, start + 100)
    ]


def stop(worker):
    worker.terminate()
    assert worker.wait(60) == 0, worker.log.read_text()


def redis_contents(fleet):
    """Less the stamps, which any worker that claims a partition replaces."""
    with Redis.from_url(fleet.stack.redis) as redis:
        return {
            key: redis.hgetall(key) | {b"stamp": None}
            if redis.type(key) == b"hash"
            else redis.get(key)
            for key in redis.keys(f"{fleet.prefix}:*")
            if b":current:" not in key  # A lease expires by itself.
        }


def empty_redis(fleet):
    with Redis.from_url(fleet.stack.redis) as redis:
        redis.delete(*redis.keys(f"{fleet.prefix}:*"))


def wait_for_every_role(fleet):
    def is_idle():
        return not any(s["lag"] or s["unclaimed"] for s in cli_json("status", env=fleet.env))

    eventually(is_idle, 180)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["drained", "killed"])
def test_a_takeover_changes_no_past_row_and_survives_an_emptied_redis(
    run, fleet, released, tmp_path, ending
):
    old = fleet.start("all", launcher=released.launcher)
    eventually(lambda: "is served" in old.log.read_text())  # It has made its own topics.
    with fleet.connect() as daimon:
        daimon.publish([*losses(0), *BEFORE])
        assert released.cli("status", "--wait", env=fleet.env).returncode == 0
        assert daimon.advise(LOSER).risk_scale == 1
        rows_before = len(log_of(fleet.data))
        # In pieces, so that the old worker is stopped with work in hand at several stages.
        for first in range(0, len(DURING), 25):
            daimon.publish(DURING[first : first + 25])
            if first == 400:
                old.send_signal(ending)
        old.wait(60)
        past = log_of(fleet.data)
        assert len(past) >= rows_before > 500

        new = fleet.start("all")
        daimon.publish(losses(100))
        daimon.flush()
        assert daimon.advise(LOSER).risk_scale <= 0.3
        upgraded = log_of(fleet.data)
        assert [row for row in past if row not in upgraded] == []

        new.kill()
        new.wait()
        empty_redis(fleet)
        fleet.start("all")
        daimon.publish(AFTER)
        daimon.flush()
        assert daimon.advise(LOSER).risk_scale <= 0.3

    final = log_of(fleet.data)
    assert [row for row in upgraded if row not in final] == []
    assert select(fleet.data, GAPS) == []

    # Every event once, each under the rules that the journal gives it.
    run("export", "backup.jsonl", fleet=fleet)
    run("import", "backup.jsonl", "--data", "refolded")
    assert final == log_of(tmp_path / "refolded")
    events = "FROM events ORDER BY ALL"
    assert select(fleet.data, events) == select(tmp_path / "refolded", events)
    lines = map(json.loads, (tmp_path / "backup.jsonl").read_text().splitlines())
    assert sum(line["kind"] == "event" for line in lines) == len(EVENTS) + 200


@pytest.mark.parametrize("name", ["fleet", "fleet-killed"])
def test_a_fleet_of_the_second_release_is_taken_over_whole(run, tmp_path, second_release, name):
    with frozen.restored_fleet(name, tmp_path, **SETTINGS) as fleet:
        past = log_of(fleet.data)
        announced = Counter(messages_of(fleet, "appraisals"))
        new = fleet.start("all")
        with fleet.connect() as daimon:
            daimon.flush()
            assert daimon.advise("alpha/ann").tick == max(
                r[2] for r in log_of(fleet.data) if r[0] == "alpha/ann"
            )
        wait_for_every_role(fleet)
        final = log_of(fleet.data)
        assert len(past) > 3_000
        assert set(map(repr, past)) <= set(map(repr, final))
        assert select(fleet.data, GAPS) == []

        # Every event once, by what the load says and by an embedded run of the same journal.
        batches = range(50 if name == "fleet-killed" else 20)
        marks = [mark for number in batches for mark in workload.batch(0, number).marks]
        found = Counter(select(fleet.data, MARKS))
        assert [mark for mark in marks if found[mark] != 1] == []
        run("export", "backup.jsonl", fleet=fleet)
        run("import", "backup.jsonl", "--data", "refolded")
        for query in ("FROM emotion_log ORDER BY golem, tick", "FROM events ORDER BY ALL"):
            assert select(fleet.data, query) == select(tmp_path / "refolded", query)
        heard = Counter(messages_of(fleet, "appraisals"))
        felt = select(fleet.data, "SELECT count_if(intensity > 0) FROM emotion_log")
        assert [(len(heard),)] == felt
        # An output comes again only if the old worker was killed before it could log the row.
        repeats = (json.loads(value) for _, value in (heard - announced).keys() & announced.keys())
        logged = {(row[0], row[2]) for row in past}
        assert [each for each in repeats if (each["golem"], each["tick"]) in logged] == []

        assert second_release.python(OLD_CLIENT, fleet.env) == "z/old-client\n"
        wait_for_every_role(fleet)
        new.kill()  # With no last snapshot, so only the takeover itself has marked the fleet.
        new.wait()
        assert_old_workers_change_nothing(fleet, second_release, OLD_ROLES[name == "fleet" :: 2])


def assert_old_workers_change_nothing(fleet, release, roles):
    with fleet.connect() as daimon:
        daimon.publish(outcome("z/waiting", 1))

    def stored():
        topics = ("journal", "log", "snapshots.intake", "snapshots.retrieval", "appraisals")
        return log_of(fleet.data), [sorted(map(repr, messages_of(fleet, t))) for t in topics]

    def assert_refused(role):
        worker = fleet.start(role, launcher=release.launcher)
        assert worker.wait(120) == 2, worker.log.read_text()
        assert any("version 3" in entry["message"] for entry in logged(worker))

    before, redis_before = stored(), redis_contents(fleet)
    for role in roles:
        assert_refused(role)
    assert redis_contents(fleet) == redis_before
    empty_redis(fleet)
    assert_refused("all")
    assert stored() == before

    fleet.start("all")
    with fleet.connect() as daimon:
        daimon.flush()
        assert daimon.advise("z/waiting").tick == 1


def test_workers_of_the_second_release_that_are_left_running_are_stopped(fleet, second_release):
    old = fleet.start("appraisal", "contagion", "mood", launcher=second_release.launcher)
    eventually(lambda: old.log.read_text().count("is served") == 6)
    fleet.start("all")
    assert old.wait(120) == 2
    with fleet.connect() as daimon:
        daimon.publish(outcome("scout", 1))
        daimon.flush()
        assert daimon.advise("scout").tick == 1


def test_a_pin_holds_until_intake_restarts_without_it_and_cannot_come_back(fleet):
    fleet.start("materializer")
    scales = []
    with fleet.connect() as daimon:
        for number, pin in enumerate(
            ({"DAIMON_RULES_VERSION": 1}, {}, {"DAIMON_RULES_VERSION": 1})
        ):
            affect = fleet.start("affect", **pin)
            daimon.publish(outcome(f"g{number}", -60))
            daimon.flush()
            scales.append(daimon.advise(f"g{number}").risk_scale)
            stop(affect)
    assert scales == [1, 0.1, 0.1]
    assert "already under version 2" in affect.log.read_text()


def test_an_old_export_keeps_its_rules_in_a_fleet_that_is_already_running(run, fleet, tmp_path):
    fleet.start("all")
    wait_for_every_role(fleet)
    run("import", frozen.V1 / "export.jsonl.gz", fleet=fleet)
    with fleet.connect() as daimon:
        daimon.flush()
        ours = log_of(fleet.data)
        daimon.publish(outcome("imported-into", -60))
        daimon.flush()
        assert daimon.advise("imported-into").risk_scale == 0.1
    assert difference(log_of(frozen.unpack("embedded", tmp_path) / "data"), ours) is None


def test_a_fleet_from_a_later_release_is_refused_untouched(run, fleet):
    worker = fleet.start("all")
    with fleet.connect() as daimon:
        daimon.publish(outcome("scout", 1))
        daimon.flush()
    stop(worker)
    with Redis.from_url(fleet.stack.redis) as redis:
        key = f"{fleet.prefix}:lane:affect:0"
        later = json.loads(redis.hget(key, "position")) | {"rules_version": 3}
        redis.hset(key, "position", json.dumps(later))
    before = redis_contents(fleet), log_of(fleet.data), messages_of(fleet, "ledger")

    for command in (["replay"], ["quarantine", "mood", "any/0@0"]):
        assert "rules version 3" in run(*command, fleet=fleet, code=2).error
    assert fleet.start("affect").wait(120) == 2
    assert (redis_contents(fleet), log_of(fleet.data), messages_of(fleet, "ledger")) == before
