"""A worker refuses what would break the guarantees, and says how to mend it."""

import msgspec
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions, NewTopic
from redis import Redis

from daimon.schemas.checkpoint import StreamPosition
from daimon.schemas.errors import InvalidSettings
from daimon.schemas.times import DAY_MS
from daimon.state.redis.keys import Keys
from daimon.streams.journal import wire
from daimon.streams.kafka.topics import Topics, preferred_configs
from tests.operations.support import logged

SPECS = {spec.name.partition(".")[2]: spec for spec in Topics("fleet").specs(2, 1)}


@pytest.fixture
def admin(stack):
    return AdminClient({"bootstrap.servers": stack.kafka})


def results(futures):
    return {key: future.result() for key, future in futures.items()}


def refusal(fleet, *args):
    worker = fleet.start(*args)
    assert worker.wait(120) == 2, worker.log.read_text()
    (message,) = (e["message"] for e in logged(worker) if e["message"].startswith("refusing"))
    return message


def test_topics_are_created_with_the_retention_they_need(run, fleet, admin):
    run("status", fleet=fleet)
    resources = [ConfigResource("topic", f"{fleet.prefix}.{short}") for short in SPECS]
    found = {
        resource.name.partition(".")[2]: {key: entry.value for key, entry in entries.items()}
        for resource, entries in results(admin.describe_configs(resources)).items()
    }
    for short in ("journal", "log", "ledger", "snapshots.affect"):
        assert found[short]["retention.ms"] == found[short]["retention.bytes"] == "-1"
    assert int(found["market"]["retention.ms"]) == 6 * DAY_MS
    assert found["market"]["message.timestamp.type"] == "LogAppendTime"
    assert {found.pop(short)["cleanup.policy"] for short in ("texts", "bookmarks")} == {"compact"}
    assert {configs["cleanup.policy"] for configs in found.values()} == {"delete"}


def test_a_journal_made_with_kafkas_defaults_and_compacted_is_refused(fleet, admin):
    journal = NewTopic(f"{fleet.prefix}.journal", 2, 1, config={"cleanup.policy": "compact"})
    results(admin.create_topics([journal]))
    message = refusal(fleet, "affect")
    assert f"topic {fleet.prefix}.journal has cleanup.policy=compact, retention.ms=6048" in message
    assert "set cleanup.policy=delete, retention.ms=-1" in message


@pytest.mark.parametrize(
    ("short", "key", "value"),
    [
        ("log", "retention.ms", str(3_650 * DAY_MS)),
        ("journal", "retention.bytes", "1000000000"),
        ("market", "retention.ms", "3600000"),
        ("log", "cleanup.policy", "compact,delete"),
        ("snapshots.affect", "max.message.bytes", "999999"),
        ("ledger", "unclean.leader.election.enable", "true"),
    ],
)
def test_each_unsafe_setting_is_named(short, key, value):
    spec = SPECS[short]
    safe = spec.configs() | preferred_configs(3)
    spec.check(spec.partitions, safe)
    with pytest.raises(InvalidSettings, match=f"{short} has {key}={value}, .* set {key}="):
        spec.check(spec.partitions, safe | {key: value})


@pytest.mark.parametrize(
    ("replicas", "in_sync", "wanted", "complaint"),
    [
        (1, 1, 3, "replication factor of 1, not 3, .* set `replication` to 1"),
        (3, 1, 3, "min.insync.replicas=1, .* set min.insync.replicas=2"),
        (1, 2, 1, "min.insync.replicas=2, .* cannot meet"),
    ],
)
def test_too_few_replicas_are_named(replicas, in_sync, wanted, complaint):
    SPECS["journal"].check_replicas(wanted, preferred_configs(wanted), wanted)
    with pytest.raises(InvalidSettings, match=complaint):
        SPECS["journal"].check_replicas(replicas, {"min.insync.replicas": str(in_sync)}, wanted)


def test_topics_with_fewer_replicas_than_were_asked_for_are_refused(run, fleet):
    run("status", fleet=fleet)
    fleet.env["DAIMON_REPLICATION"] = "3"
    assert "replication factor of 1, not 3" in refusal(fleet, "affect")


def test_another_partition_count_is_refused(run, fleet, admin):
    run("status", fleet=fleet)
    assert "is 5, but this fleet was created with 2" in refusal(fleet, "affect", "--partitions", 5)
    results(admin.create_partitions([NewPartitions(f"{fleet.prefix}.journal", 3)]))
    assert "journal has 3 partitions, but this fleet was created with 2" in refusal(fleet, "affect")


def test_a_checkpoint_of_other_rules_is_refused(fleet):
    position = msgspec.json.encode(StreamPosition("any", rules_version=99))
    with Redis.from_url(fleet.stack.redis) as redis:
        redis.hset(Keys(fleet.prefix).task("affect", 0), "position", position)
    assert "rules version 99" in refusal(fleet, "affect")


def test_a_record_of_a_later_format_is_refused(run, fleet):
    run("status", fleet=fleet)
    _, *rest = msgspec.msgpack.decode(wire.serialize([]))
    producer = Producer({"bootstrap.servers": fleet.stack.kafka})
    producer.produce(f"{fleet.prefix}.journal", msgspec.msgpack.encode([99, *rest]), partition=0)
    assert producer.flush(60) == 0
    assert "format version 99" in refusal(fleet, "affect")
