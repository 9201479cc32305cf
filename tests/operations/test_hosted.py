"""A broker whose defaults are unsafe, and which refuses some settings as a hosted one does."""

from confluent_kafka.admin import AdminClient, ConfigResource

from tests.operations.acls import grant
from tests.operations.secured import fleet_on
from tests.operations.support import logged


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
        worker = fleet.start("mood")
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
