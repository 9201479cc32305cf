"""A history to operate on, and ways to look at what came of it."""

import json
import socket
import time
from contextlib import closing
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, build_opener

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource
from prometheus_client.parser import text_string_to_metric_families

from daimon.cli import scenario
from daimon.state.warehouse import expiry, queries
from daimon.state.warehouse.writer import warehouse_of
from tests.stack import eventually

CLADES = ("alpha", "beta", "gamma", "delta")

_ports_given = set()


def history():
    """The demo's crash, lived by four clades, with prices for the whole fleet and two bad lines."""
    start, end = scenario.at(scenario.CRASH_HOUR - 30), scenario.at(scenario.CRASH_HOUR + 80)
    for event in scenario.history(seed=1):
        if event["ts"] == scenario.START_MS or start < event["ts"] < end:
            text = json.dumps(event)
            yield text.encode()
            if "golem" in event:
                yield text.replace("alpha/", "gamma/").replace("beta/", "delta/").encode()
    yield b'{"type": "strategy.outcom", "golem": "alpha/long", "pnl_pct": 1}'
    yield b"\xff not text"


def write_events(path, events):
    lines = (event if isinstance(event, bytes) else json.dumps(event).encode() for event in events)
    path.write_bytes(b"\n".join(lines) + b"\n")
    return path


def select(data, query):
    with queries.connect(warehouse_of(data)) as connection:
        return connection.execute(query).fetchall()


def set_days_ahead(monkeypatch, days):
    """The wall clock by which this process stores and expires rows."""
    monkeypatch.setattr(expiry, "time", lambda: time.time() + days * 86_400)


def log_of(data):
    return select(data, "FROM emotion_log ORDER BY golem, tick")


def messages_of(fleet, short_name):
    """Each key and value that one of a fleet's topics holds, repeats included."""
    topic, found = f"{fleet.prefix}.{short_name}", []
    options = {"group.id": "reader", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
    with closing(Consumer({"bootstrap.servers": fleet.stack.kafka, **options})) as consumer:
        numbers = consumer.list_topics(topic, timeout=60).topics[topic].partitions
        partitions = [TopicPartition(topic, number, OFFSET_BEGINNING) for number in numbers]
        marks = [consumer.get_watermark_offsets(partition) for partition in partitions]
        consumer.assign(partitions)
        for _ in range(sum(end - start for start, end in marks)):
            message = consumer.poll(60)
            found.append((message.key(), message.value()))
    return found


def set_config(kafka, kind, name, key, value):
    """Change one setting of a topic or a broker, and give what it was."""
    admin = AdminClient({"bootstrap.servers": kafka})

    def current():
        (described,) = admin.describe_configs([ConfigResource(kind, name)]).values()
        return described.result()[key].value

    before = current()
    entry = ConfigEntry(key, str(value), incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(kind, name, incremental_configs=[entry])
    admin.incremental_alter_configs([resource])[resource].result()
    eventually(lambda: current() == str(value))
    return before


def free_ports(count):
    """None is given twice, since the first taker may not have bound it yet."""
    ports = set()
    while len(ports) < count:
        with socket.create_server(("127.0.0.1", 0)) as server:
            ports |= {server.getsockname()[1]} - _ports_given
    _ports_given.update(ports)
    return list(ports)


def get(port, path):
    """The status and text of a page on loopback; status 0 while nothing listens."""
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()
    except (URLError, ConnectionError):
        return 0, ""


def logged(worker):
    """Fails unless every whole line is JSON."""
    return [json.loads(line) for line in worker.log.read_text().split("\n")[:-1]]


def outcome(golem, pnl_pct, **fields):
    return {"type": "strategy.outcome", "golem": golem, "pnl_pct": pnl_pct, **fields}


def total(port, name, **labels):
    """The sum of a worker's metric over the series that have these labels."""
    families = text_string_to_metric_families(get(port, "/metrics")[1])
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())
