"""A broker whose defaults are unsafe, and which refuses some settings as a hosted one does."""

import json
from base64 import b64decode, b64encode
from random import Random

import pytest
from aiokafka import TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource

from daimon.streams.kafka.chunking import split
from tests.faults import faults
from tests.faults.audit import Findings
from tests.faults.failover import MovingAddress
from tests.faults.rig import Rig
from tests.operations.acls import grant
from tests.operations.secured import fleet_on
from tests.operations.support import logged, set_config


def journal_configs(fleet):
    admin = AdminClient({"bootstrap.servers": fleet.stack.kafka})
    resource = ConfigResource("topic", f"{fleet.env['DAIMON_PREFIX']}.journal")
    entries = admin.describe_configs([resource])[resource].result()
    return {key: entry.value for key, entry in entries.items()}


def test_new_topics_do_not_take_the_brokers_unsafe_defaults(run, secured, tmp_path):
    fleet = fleet_on(secured, tmp_path)
    run("status", fleet=fleet)

    configs = journal_configs(fleet)
    assert configs["unclean.leader.election.enable"] == "false"
    assert configs["min.insync.replicas"] == "1"


def test_a_refused_setting_is_left_out_and_the_clusters_own_value_is_checked(secured, tmp_path):
    with fleet_on(secured, tmp_path, PREFIX="hosted-unclean") as fleet:
        worker = fleet.start("affect")
        assert worker.wait(120) == 2

    assert "set unclean.leader.election.enable=false" in logged(worker)[-1]["message"]
    configs = journal_configs(fleet)
    assert (configs["min.insync.replicas"], configs["retention.ms"]) == ("1", "-1")


def test_topics_wait_for_as_many_brokers_as_they_need_replicas(secured, tmp_path):
    """This user may not read the broker's settings, so nothing shows that one broker is all."""
    fleet = fleet_on(secured, tmp_path, mechanism="PLAIN", KAFKA_USERNAME="worker")
    grant(fleet, "worker", "worker")

    said = fleet.cli("status", check=False).stderr
    assert "with 3 replicas yet" in said
    assert "set `replication`" in said


@pytest.fixture
def rig(secured, tmp_path):
    """On topics that take 1,000,000 bytes a message, and with a Redis that it may empty."""
    setting = (secured.kafka, "broker", "1", "unclean.leader.election.enable")
    before = set_config(*setting, "false")
    try:
        with (
            MovingAddress(secured, tmp_path / "redis") as servers,
            Rig(servers, tmp_path, DAIMON_PREFIX="hosted-small") as rig,
        ):
            yield rig
    finally:
        set_config(*setting, before)


def test_what_is_larger_than_a_message_passes_through_every_topic(rig):
    random = Random(0)  # Random bytes, since compression must not make them fit.
    texts = [b64encode(random.randbytes(24_000)).decode() for _ in range(100)]
    remember = {"type": "memory.remember", "golem": "large"}
    memories = [remember | {"id": f"m{number}", "text": text} for number, text in enumerate(texts)]
    garbage = random.randbytes(1_000_000)
    faults.kill_all(rig)  # So that intake finds a backlog, and makes its largest batches.
    rig.publish([garbage, *(json.dumps(memory).encode() for memory in memories)])
    rig.recover()

    assert [memory.text for memory in rig.client.memories("large")] == texts
    letter = json.loads(max((record.value for record in rig.read("dead-letters")), key=len))
    kept = b64decode(letter["payload_base64"])
    assert len(kept) > 990_000
    assert garbage.startswith(kept)

    # A rebuild from snapshots, after writers died half way through a record in each topic.
    faults.drain(rig)
    for topic in ("journal", "log", "snapshots.affect", "snapshots.retrieval"):
        for partition in (0, 1):
            abandoned = list(split((None, bytes(20_000), []), 1_000))[:-1]
            place = (TopicPartition(f"{rig.fleet.prefix}.{topic}", partition), abandoned)
            rig.on_cluster(lambda cluster, place=place: cluster.send(*place))
    faults.empty_redis(rig)
    rig.recover()

    assert [memory.text for memory in rig.client.memories("large")] == texts
    assert rig.audit() == Findings()
    for topic in ("journal", "log", "replies", "dead-letters"):
        whole = rig.read(topic) + (rig.read(topic, 1) if topic in ("journal", "log") else [])
        assert max(len(record.value) for record in whole) > 999_500, topic
