"""History on Kafka: moving there and back, and rebuilding each projection in place."""

import shutil

import pytest
from redis import Redis

from daimon.cli import scenario
from daimon.schemas.events import partition_of
from daimon.state.redis.keys import Keys
from tests.operations.support import CLADES, log_of, messages_of, outcome, select
from tests.stack import Fleet, eventually

PARTITIONS = 3
WAIT = ("status", "--wait", "--timeout", 120)


@pytest.fixture(scope="module")
def moved(stack, original, tmp_path_factory):
    """The original, imported into a fleet. No test adds events to it."""
    assert len({partition_of(clade, PARTITIONS) for clade in CLADES}) > 1
    folder = tmp_path_factory.mktemp("moved")
    patient = {"DAIMON_TIMEOUT": 10, "DAIMON_REQUEST_TIMEOUT": 120, "DAIMON_HEARTBEAT_INTERVAL": 2}
    with Fleet(stack, folder, DAIMON_PARTITIONS=PARTITIONS, **patient) as fleet:
        fleet.cli("import", original.export)
        fleet.start("all")
        fleet.cli(*WAIT)
        yield fleet


def test_to_kafka_and_back_gives_the_same_log(run, moved, original, tmp_path):
    assert log_of(moved.data) == log_of(original.data)
    alerts = "FROM alerts ORDER BY id"
    stale = "SELECT count(*) FROM alerts WHERE cause = 'stale_feed'"
    eventually(lambda: select(moved.data, stale) == [(len(CLADES),)])

    run("export", "back.jsonl.gz", fleet=moved)
    run("import", "back.jsonl.gz", "--data", "back")
    assert log_of(tmp_path / "back") == log_of(moved.data)
    assert select(tmp_path / "back", alerts) == select(moved.data, alerts)


def test_the_past_reads_as_it_did_embedded(run, moved, original):
    at = scenario.at(scenario.CRASH_HOUR + 5)
    for verb in ("advise", "why"):
        ask = (verb, "gamma/long", "--at", at)
        assert run(*ask, fleet=moved).rows == run(*ask, "--data", original.data).rows != []


def test_a_what_if_compares_as_it_does_embedded(run, moved, data):
    ask = ("replay", "--set", "mood.pull=0.3")
    found = run(*ask, fleet=moved).rows
    assert found == [pytest.approx(row) for row in run(*ask).rows]
    assert "no log to compare" in run(*ask, "--data", "elsewhere", fleet=moved, code=2).error


def test_replay_rebuilds_the_log_and_the_state_and_announces_nothing_again(run, moved, original):
    def announced():
        return messages_of(moved, "mood-updates")

    keys = Keys(moved.prefix)
    with Redis.from_url(moved.stack.redis) as redis:
        cortical = redis.get(keys.cortical("gamma/long"))
        redis.set(keys.cortical("gamma/long"), b"rot")
        for part in moved.data.glob("warehouse/p*/emotion_log-*.parquet"):
            part.write_bytes(b"rot")

        run("replay", fleet=moved)
        run(*WAIT, fleet=moved)
        eventually(lambda: redis.get(keys.cortical("gamma/long")) == cortical)
    assert log_of(moved.data) == log_of(original.data)
    assert announced() == []  # An import announces nothing either.


def test_a_second_fleet_on_the_cluster_mends_its_dead_letters_alone(run, moved, fleet):
    worker = fleet.start("all")
    with fleet.connect() as daimon:
        daimon.publish([outcome("alpha/long", -5), outcome("scout", 1, type="strategy.audit")])
        daimon.flush()
    (letter,) = run("dead-letters", fleet=fleet).rows
    assert "strategy.audit" in letter["reason"]
    before = log_of(fleet.data)

    worker.terminate()
    assert worker.wait(60) == 0
    (fleet.folder / "daimon.toml").write_text(
        '[mood]\npull = 0.9\n[[rules]]\ntype = "strategy.audit"\nemotion = "joy"\n'
    )
    shutil.rmtree(fleet.data)
    fleet.start("all")
    run(*WAIT, fleet=fleet)
    assert log_of(fleet.data) == before
    assert [run("dead-letters", "resend", fleet=fleet).rows[0]["resent"] for _ in "12"] == [1, 0]
    run(*WAIT, fleet=fleet)

    rows = "SELECT golem, trigger FROM emotion_log WHERE year(ts) > 2024 ORDER BY golem"
    assert select(fleet.data, rows) == [
        ("alpha/long", "strategy.outcome"),
        ("scout", "strategy.audit"),
    ]
    assert select(moved.data, rows) == []


def test_a_mistyped_prefix_is_not_backed_up(run, fleet, tmp_path):
    error = run("export", "backup", fleet=fleet, code=2).error
    assert f"under the prefix {fleet.prefix} is empty" in error
    assert not (tmp_path / "backup").exists()
