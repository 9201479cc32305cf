"""Each kind of process, with exactly the ACLs that docs/operations.md gives it."""

import pytest

from daimon import Daimon
from daimon.schemas.errors import Unavailable
from daimon.server.groups import open_group
from daimon.server.keys import Key
from daimon.state.bookmarks import Bookmark
from tests.operations.acls import grant
from tests.operations.secured import KAFKA_PASSWORD, fleet_on, redis_url
from tests.operations.support import logged, messages_of, outcome, write_events
from tests.stack import eventually


def connect(fleet, user):
    return Daimon.connect(
        fleet.env["DAIMON_KAFKA"],
        redis_url(fleet.stack),
        prefix=fleet.prefix,
        data=fleet.data,
        timeout=10,
        request_timeout=120,
        kafka_sasl="PLAIN",
        kafka_username=user,
        kafka_password=KAFKA_PASSWORD,
    )


@pytest.fixture
def fleet(secured, tmp_path):
    settings = {"KAFKA_USERNAME": "worker", "REPLICATION": 1, "MEMORY_MODEL": "none"}
    with fleet_on(secured, tmp_path, "SASL_PLAINTEXT", "PLAIN", **settings) as fleet:
        yield fleet


def test_the_documented_acls_are_enough_and_a_client_can_do_no_more(run, fleet, tmp_path):
    for user in ("worker", "publisher", "subscriber"):
        grant(fleet, user, user)
    worker = fleet.start("all", DAIMON_SNAPSHOT_INTERVAL=0.5)
    eventually(lambda: "running affect" in worker.log.read_text(), 120)

    with connect(fleet, "publisher") as publisher, connect(fleet, "subscriber") as subscriber:
        outputs = subscriber.subscribe("scout", timeout=120)
        subscriber.subscribe("scout", group="desk").close()
        publisher.publish([outcome("scout", -5), {"type": "unknown"}])
        assert next(outputs).golem == "scout"
        assert next(subscriber.subscribe("scout", group="desk", timeout=120)).golem == "scout"

        with pytest.raises(Unavailable, match=r"neither see nor create .*\.strategy.* ACLs"):
            subscriber.publish(outcome("scout", 1))
        with pytest.raises(Unavailable, match=r"neither see nor create .*\.mood-updates.* ACLs"):
            publisher.subscribe("scout")
        for purpose, verb in (("flush", publisher.flush), ("ask", lambda: publisher.gut("a", "b"))):
            with pytest.raises(Unavailable, match="ACLs"):
                verb()
            grant(fleet, "publisher", purpose)
            verb()

        grant(fleet, "publisher", "serve stream groups")
        key = Key("bot", None, "read", None, "")
        group = open_group(publisher._backend, fleet.data, key, "desk")
        group.write(Bookmark("history", {"p0": 8}))
        assert group.read() == Bookmark("history", {"p0": 8})

        grant(fleet, "publisher", "publish files")
        fleet.env["DAIMON_KAFKA_USERNAME"] = "publisher"
        run("publish", write_events(tmp_path / "e.jsonl", [outcome("scout", 1)]), fleet=fleet)
        publisher.flush()
        assert publisher.advise("scout").tick == 2

    worker.terminate()  # A last snapshot, which deletes those before it.
    assert worker.wait(60) == 0
    assert [entry for entry in logged(worker) if "uthoriz" in entry["message"]] == []


def test_a_client_that_sees_a_topic_and_may_not_use_it_is_told_so(fleet):
    with connect(fleet, "daimon") as owner:
        owner.publish(outcome("scout", 1))
    grant(fleet, "stranger", "worker")  # It reads what a publisher writes, and the other way round.

    with connect(fleet, "stranger") as stranger:
        with pytest.raises(Unavailable, match=r"denied access to a topic .*\.strategy.* ACLs"):
            stranger.publish(outcome("scout", 1))
        with pytest.raises(Unavailable, match=r"denied access to a topic .* ACLs"):
            next(stranger.subscribe("scout", timeout=120))

        grant(fleet, "stranger", "publisher")
        stranger.publish(outcome("scout", 1))
    assert len(messages_of(fleet, "strategy")) == 2


def test_a_subscriber_that_may_not_join_its_group_is_told_so(fleet):
    with connect(fleet, "daimon") as owner:
        owner.publish(outcome("scout", 1))
    grant(fleet, "stranger", "subscriber", kinds=["topic"])

    with connect(fleet, "stranger") as stranger:
        stranger.subscribe().close()
        with pytest.raises(Unavailable, match=r"denied access to a consumer group .* ACLs"):
            stranger.subscribe(group="desk")


def test_a_worker_without_acls_says_so(fleet):
    worker = fleet.start("affect")

    assert worker.wait(120) == 2
    assert "lists the ACLs" in logged(worker)[-1]["message"]
