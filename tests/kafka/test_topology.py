"""The main job on real Kafka and Redis, with each role in a process of its own."""

import json

import pytest
import redis
from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from daimon import AsyncDaimon, Daimon, MoodUpdate, Unavailable
from daimon.streams.topology import ROLES, TASKS
from tests.driver import HOUR, busy_fleet, outcome, position, price
from tests.paths import DATA, needs_data
from tests.stack import Fleet, cli, cli_json, eventually, invoke


@pytest.fixture(scope="module")
def staged(stack, tmp_path_factory):
    with Fleet(stack, tmp_path_factory.mktemp("staged"), DAIMON_PARTITIONS=3) as fleet:
        for role in ROLES:
            fleet.start(role, DAIMON_MEMORY_MODEL="none")
        # An embedded store that gets the same files, since fleet-wide events outlast a test.
        fleet.mirror = fleet.folder / "embedded"
        yield fleet
        assert [worker.poll() for worker in fleet.workers] == [None] * len(ROLES)


def table(data, query):
    return invoke("sql", query, "--data", data, "--json").stdout.splitlines()


def test_published_files_give_the_same_log_as_an_embedded_run(staged, tmp_path):
    history = [json.dumps(event) for event in busy_fleet(3_000, seed=5)]
    files = [tmp_path / "even.jsonl", tmp_path / "odd.jsonl"]
    for parity, file in enumerate(files):
        file.write_text("\n".join([*history[parity::2], "{cut short", "x" * 2_000_000]))
    cli("run", *files, "--data", staged.mirror)
    staged.cli("publish", *files)
    assert "0 events published" in staged.cli("publish", *files).stdout
    lags = [
        json.loads(line) for line in staged.cli("status", "--wait", "--json").stdout.splitlines()
    ]
    assert [lag["stage"] for lag in lags] == list(TASKS)

    for query, least in (
        ("from emotion_log order by golem, tick", 5_000),
        ("select source, reason, md5(payload) from dead_letters order by all", 25),
    ):
        expected = table(staged.mirror, query)
        assert len(expected) > least
        assert table(staged.data, query) == expected
    with staged.connect() as remote, Daimon.open(staged.mirror) as local:
        assert remote.cortical("a/x") == local.cortical("a/x")


@needs_data
def test_real_prices_give_the_same_log_as_an_embedded_run(staged):
    for file, *flags in (
        ("btcusdt_1h_2019_2023.csv", "--golem", "real/btc", "--asset", "BTC"),
        ("usdcusd_implied_1m_2023_03.csv", "--golem", "real/usdc", "--asset", "USDC", "--peg", 1),
    ):
        cli("run", DATA / "prices" / file, *flags, "--data", staged.mirror)
        staged.cli("publish", DATA / "prices" / file, *flags)
    staged.cli("status", "--wait")
    query = "select count(*) n, sum(hash(emotion_log)) from emotion_log where clade = 'real'"
    assert table(staged.data, query) == table(staged.mirror, query)
    assert json.loads(table(staged.mirror, query)[0])["n"] > 60_000


def test_a_client_keeps_its_own_order_across_topics_and_hears_the_result(staged):
    golem = "order/1"
    backwards = [
        event
        for step in range(50)
        for event in (
            position(golem, asset="Z", at=(99 - step) * HOUR),
            price(100 - step, step * HOUR, "Z", golem=golem),
        )
    ]
    with staged.connect() as daimon, daimon.subscribe(golem, types=MoodUpdate, timeout=60) as moods:
        for event in backwards[:10]:
            daimon.publish(event)
        daimon.publish([*backwards[10:], *[outcome(-18, 99 * HOUR, golem)] * 3])
        daimon.flush()
        query = "select trigger from emotion_log where golem = ? and tick <= 100 order by tick"
        assert daimon.sql(query, [golem]).fetchall() == [(e["type"],) for e in backwards]
        assert next(m.mood_trend for m in moods if m.mood_trend != "stable") == "declining"
        assert daimon.advise(golem).tick == 103
        assert daimon.advise("never/seen").status == "warming"
    key = f"{staged.prefix}:cortical:{golem}"
    assert (
        json.loads(redis.Redis.from_url(staged.stack.redis).get(key))["advice"]["emotion"] == "fear"
    )
    (heard,) = cli_json("tail", "--from-start", "--golem", golem, "-n", 1, env=staged.env)
    assert heard["golem"] == golem


async def test_the_async_client_on_kafka(staged):
    options = {"prefix": staged.prefix, "data": staged.data, "timeout": 10, "request_timeout": 120}
    async with (
        AsyncDaimon.connect(staged.stack.kafka, staged.stack.redis, **options) as daimon,
        daimon.subscribe("async/1", timeout=60) as outputs,
    ):
        await daimon.publish(outcome(9, golem="async/1"))
        assert (await anext(outputs)).to_emotion == "joy"
        await daimon.flush()
        assert (await daimon.advise("async/1")).emotion == "joy"


def consume(stack, topic, enough):
    consumer = Consumer(
        {"bootstrap.servers": stack.kafka, "group.id": topic, "auto.offset.reset": "earliest"}
    )
    consumer.subscribe([topic])
    found = []
    try:
        eventually(lambda: found.extend(consumer.consume(500, 0.2)) or enough(found))
    finally:
        consumer.close()
    return [(message.key(), json.loads(message.value())) for message in found]


def test_a_foreign_producer_with_its_own_partitioner_and_a_plain_consumer(fleet):
    servers, topic = {"bootstrap.servers": fleet.stack.kafka}, f"{fleet.prefix}.strategy"
    admin = AdminClient(servers)
    admin.create_topics([NewTopic(topic, 3)])[topic].result()
    producer, used = Producer(servers | {"compression.type": "snappy"}), set()
    for number in range(60):
        value = json.dumps(outcome(-9, golem="a/1"))
        producer.produce(
            topic, value, f"key-{number}", on_delivery=lambda _, m: used.add(m.partition())
        )
    producer.produce(topic, None, headers={"daimon-order": b"\xff"})
    assert (producer.flush(60), used) == (0, {0, 1, 2})

    transactional = Producer(servers | {"transactional.id": fleet.prefix})
    transactional.init_transactions(60)
    for end in (transactional.commit_transaction, transactional.abort_transaction):
        transactional.begin_transaction()
        transactional.produce(topic, json.dumps(outcome(-9, golem="a/1")))
        transactional.flush(60)
        end(60)

    fleet.start("all")
    fleet.start("affect")
    with fleet.connect() as daimon:
        daimon.flush()
        assert daimon.sql("select count(*), max(tick) from emotion_log").fetchone() == (61, 61)
    key, update = consume(fleet.stack, f"{fleet.prefix}.mood-updates", len)[0]
    assert (key, update["type"], update["golem"]) == (b"a/1", "MoodUpdate", "a/1")
    assert {"id", "tick", "ts", "event_id", "pleasure"} <= update.keys()
    ((_, letter),) = consume(fleet.stack, f"{fleet.prefix}.dead-letters", len)
    assert (letter["reason"], letter["source"].startswith(topic)) == ("the record is empty", True)


def test_in_an_outage_advice_is_the_last_one_and_then_the_fallback(staged):
    key, server = f"{staged.prefix}:cortical:outage/1", redis.Redis.from_url(staged.stack.redis)
    with staged.connect() as patient, staged.connect(outage_grace=0) as impatient:
        patient.publish([outcome(3, golem="outage/1") | {"ts": None}] * 12)
        patient.flush()
        assert {d.advise("outage/1").status for d in (patient, impatient)} == {"ok"}
        server.delete(key)
        last, fallback = patient.advise("outage/1"), impatient.advise("outage/1")
    assert (last.status, last.risk_scale, last.emotion) == ("stale", 1, "joy")
    assert (fallback.status, fallback.risk_scale) == ("unavailable", 0.25)


def test_with_no_worker_flush_names_the_stage_and_advice_is_unavailable(fleet):
    with fleet.connect() as daimon:
        daimon.publish(outcome(1))
        with pytest.raises(Unavailable, match="daimon worker affect"):
            daimon.flush(timeout=0.5)
        assert daimon.advise("g").status == "unavailable"


def test_flush_gives_up_wherever_its_timeout_falls(fleet):
    with fleet.connect() as daimon:
        daimon.publish(outcome(1))
        for step in range(300):
            with pytest.raises(Unavailable):
                daimon.flush(timeout=0.003 + step / 20_000)
