"""TLS and passwords, against servers that insist on them."""

import logging

import pytest
from redis import Redis

from daimon.cli import logs
from daimon.schemas.config import Config
from tests.operations.secured import fleet_on, redis_url
from tests.operations.support import logged, outcome, select, write_events

#: Every password here, right or wrong, has this in it.
SECRET = "s3cret"


def test_a_fleet_runs_over_tls_with_passwords_and_logs_none(run, secured, tmp_path):
    with fleet_on(secured, tmp_path, TIMEOUT=10) as fleet:
        worker = fleet.start("all")
        run("publish", write_events(tmp_path / "e.jsonl", [outcome("scout", -5)]), fleet=fleet)
        run("status", "--wait", "--timeout", 120, fleet=fleet)
        assert run("advise", "scout", fleet=fleet).rows[0]["tick"] == 1
        assert select(fleet.data, "SELECT golem FROM emotion_log") == [("scout",)]
        worker.terminate()
        assert worker.wait(60) == 0
    assert any(entry["message"].startswith("running affect") for entry in logged(worker))
    assert SECRET not in worker.log.read_text()


@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [("SSL", None), ("SASL_SSL", "PLAIN"), ("SASL_PLAINTEXT", "SCRAM-SHA-256")],
)
def test_each_way_to_sign_in_can_publish(run, secured, tmp_path, protocol, mechanism):
    fleet = fleet_on(secured, tmp_path, protocol, mechanism)
    run("publish", write_events(tmp_path / "e.jsonl", [outcome("scout", 1)]), fleet=fleet)
    assert run("status", fleet=fleet).rows[0]["lag"] == 1


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"KAFKA_PASSWORD": "wrong-s3cret"}, "invalid credentials"),
        ({"KAFKA_PASSWORD": "wrong-s3cret", "KAFKA_SASL": "PLAIN"}, "Invalid username or password"),
        ({"KAFKA_CA_FILE": ""}, "certificate verify failed"),
        ({"KAFKA_CA_FILE": "absent.pem"}, "cannot load the files for Kafka's TLS"),
        ({"REDIS": "redis://:un/escaped-s3cret@127.0.0.1"}, "must be a URL"),
        ({"WEBHOOK": "127.0.0.1/s3cret"}, "DAIMON_WEBHOOK"),
    ],
)
def test_a_command_says_why_it_cannot_connect(secured, tmp_path, changes, complaint):
    done = fleet_on(secured, tmp_path, **changes).cli("status", check=False)
    assert done.returncode != 0
    assert complaint in done.stderr
    assert SECRET not in done.stderr
    assert "Traceback" not in done.stderr


def test_a_worker_says_which_password_is_wrong(secured, tmp_path):
    with fleet_on(secured, tmp_path) as fleet:
        kafka = fleet.start("affect", DAIMON_KAFKA_PASSWORD="wrong-s3cret")
        redis = fleet.start("affect", DAIMON_REDIS=redis_url(secured, "wrong-s3cret"))
        assert kafka.wait(120) == redis.wait(120) == 2
    assert "invalid credentials" in logged(kafka)[-1]["message"]
    assert "invalid username-password" in logged(redis)[-1]["message"]
    assert SECRET not in kafka.log.read_text() + redis.log.read_text()


def test_a_redis_that_may_evict_is_refused(secured, tmp_path):
    """Here, since this Redis is the only one that a test may reconfigure."""
    with Redis.from_url(redis_url(secured)) as redis, fleet_on(secured, tmp_path) as fleet:
        redis.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
        try:
            assert (worker := fleet.start("affect")).wait(120) == 2
        finally:
            redis.config_set("maxmemory", 0)
    assert "set it to noeviction" in logged(worker)[-1]["message"]


@pytest.mark.parametrize("as_json", [True, False])
def test_a_secret_in_a_librarys_error_is_taken_out(as_json):
    config = Config(
        redis="redis://:a%2Fs3cret@127.0.0.1",
        kafka_password='b"s3cret\\',
        webhook="http://127.0.0.1/hooks/s3cret?token=s3cret2",
    )
    secrets = ("a/s3cret", config.redis, config.kafka_password, config.webhook)
    error = OSError(*secrets, "/hooks/s3cret?token=s3cret2", config)
    fields = {"msg": "failed: %s", "args": (" ".join(secrets),), "exc_info": (OSError, error, None)}
    text = logs.Formatter(config, as_json=as_json).format(logging.makeLogRecord(fields))
    assert "failed: ***" in text
    assert SECRET not in text


def test_both_passwords_of_a_sentinel_url_are_taken_out():
    url = "redis+sentinel://:a-s3cret@127.0.0.1,[::1]:26379/fleet?sentinel_password=b-s3cret"
    record = logging.makeLogRecord({"msg": "a-s3cret, b-s3cret"})

    assert logs.Formatter(Config(redis=url), as_json=False).format(record).endswith("***, ***")
