"""Record what this checkout stores, for every later release to be held to.

    python -m tests.releases.freeze

Run it once for each version, as the last step before its release. It never overwrites one.
Each store is recorded twice: stopped cleanly, and then killed under further load.
"""

import json
import lzma
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import AdminClient
from msgspec import msgpack

from daimon import Daimon
from daimon.schemas.versions import FORMAT_VERSION
from tests.alerts.receiver import receiver
from tests.faults import workload
from tests.operations.support import write_events
from tests.paths import ROOT
from tests.releases import scenario
from tests.releases.frozen import CLUSTER_ID, GROUP, OUTPUTS_HEARD, PREFIX
from tests.releases.interrupted import CUT
from tests.stack import Fleet, Stack, cli, cli_json, environment, eventually

_SOURCE = ("daimon", "schemas", "processors", "state", "streams", "examples", "docs", "README.md")
_INTERRUPTED = ["env", f"PYTHONPATH={ROOT}", sys.executable, "-m", "tests.releases.interrupted"]


def load(first, last):
    return [record for n in range(first, last) for record in workload.batch(0, n).records]


def fan_out():
    """One price for eight clades of ten, whose crash spreads by contagion too."""
    event = {"ts": "2022-01-01", "asset": "WIDE"}
    holders = (f"wide-{number // 10}/g{number}" for number in range(80))
    events = [event | {"type": "strategy.position", "golem": g, "exposure": 1} for g in holders]
    price = event | {"type": "market.price"}
    events += [price | {"price": 100 + n % 2, "ts": f"2022-01-{n:02}"} for n in range(2, 8)]
    events.append(price | {"price": 70, "ts": "2022-01-08", "id": CUT})
    return [json.dumps(each).encode() for each in events]


def hear_some(daimon):
    with daimon.subscribe(group=GROUP, from_start=True, timeout=60) as outputs:
        assert len(list(islice(outputs, OUTPUTS_HEARD))) == OUTPUTS_HEARD


def pack(data, target):
    # views.sql names this machine's folders, and a writer makes it again.
    unwanted = shutil.ignore_patterns("views.sql", "lock", "*.lock", "vectors.sqlite*", "*-shm")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(data, Path(folder, "data"), ignore=unwanted)
        for path in Path(folder).rglob("manifest.json"):  # Replaced parts are only clutter.
            for file in json.loads(path.read_text())["retired"]:
                (path.parent.parent / file).unlink(missing_ok=True)
        shutil.make_archive(target, "xztar", folder, "data")


def freeze_embedded(target, scratch, webhook):
    data, toml = scratch / "embedded", scratch / "daimon.toml"
    posting = {"webhook": webhook.url, "webhook_format": "alertmanager"}
    Daimon.open(data).close()
    for offset, stage in enumerate(scenario.QUARANTINED):
        cli("quarantine", stage, f"local/2@{offset}", "--data", data)
    for settings, records in scenario.stretches():
        toml.write_text(settings)
        with Daimon.open(data, settings=toml, **posting) as daimon:
            daimon.publish(records)
    with Daimon.open(data, settings=toml) as daimon:
        hear_some(daimon)
    env = environment(**{f"DAIMON_{key.upper()}": value for key, value in posting.items()})
    options = {"env": env, "cwd": scratch}  # A file is stored under the name that it is given.
    cli("run", write_events(scratch / "calm.jsonl", load(0, 20)).name, "--data", data, **options)
    cli("dead-letters", "resend", "--reason", "is dead", "--data", data, **options)
    cli("export", target / "export.jsonl.gz", "--data", data)
    with closing(sqlite3.connect(data / "daimon.sqlite")) as store:
        store.execute("VACUUM")
    pack(data, target / "embedded")

    webhook.statuses += [503] * 1_000
    file = write_events(scratch / "load.jsonl", [*load(20, 40), *fan_out(), *load(40, 50)])
    killed = subprocess.run([*_INTERRUPTED, "run", file.name, "--data", data], **options)
    assert killed.returncode == -signal.SIGKILL
    pack(data, target / "embedded-killed")
    cli("export", target / "export-killed.jsonl.gz", "--data", data)
    webhook.statuses.clear()


def freeze_fleet(target, scratch, stack, webhook):
    variables = {
        "DAIMON_PREFIX": PREFIX,
        "DAIMON_HEARTBEAT_INTERVAL": 2,
        "DAIMON_HELD_INTERVAL": 0.5,
        "DAIMON_WEBHOOK": webhook.url,
        "DAIMON_WEBHOOK_FORMAT": "alertmanager",
    }
    with Fleet(stack, scratch / "fleet", **variables) as fleet, fleet.connect() as daimon:
        for offset, stage in enumerate(scenario.QUARANTINED):
            fleet.cli("quarantine", stage, f"{fleet.prefix}.memory/0@{offset}")
        for settings, records in scenario.stretches():
            (fleet.folder / "daimon.toml").write_text(settings)
            worker = fleet.start("all")
            daimon.publish(records)
            _drain(fleet, worker)
        worker = fleet.start("all")
        fleet.cli("publish", write_events(fleet.folder / "calm.jsonl", load(0, 20)).name)
        daimon.flush()
        fleet.cli("dead-letters", "resend", "--reason", "is dead")
        hear_some(daimon)
        eventually(lambda: daimon.sql("FROM alerts WHERE cause = 'stale_feed'").fetchall())
        eventually(lambda: daimon.sql("FROM memories WHERE clade = 'alpha'").fetchall())
        _drain(fleet, worker)
        _dump(fleet, target / "fleet")

        _kill_under_load(fleet, daimon, webhook)
        _dump(fleet, target / "fleet-killed")


def _lags(fleet):
    return {lag["stage"]: lag["lag"] for lag in cli_json("status", env=fleet.env)}


def _drain(fleet, worker):
    eventually(lambda: not any(_lags(fleet).values()))
    worker.terminate()
    assert worker.wait() == 0


def _kill_under_load(fleet, daimon, webhook):
    """The last roles die first, so each is behind the one before it."""
    readers = fleet.start("materializer", "retrieval", "notifier")
    affect = fleet.start("affect", launcher=_INTERRUPTED)
    daimon.publish(load(20, 30))
    daimon.flush(120)
    webhook.statuses += [503] * 1_000
    daimon.publish(load(30, 35))
    readers.kill()
    daimon.publish([*load(35, 40), *fan_out()])
    assert affect.wait(120) == -signal.SIGKILL
    daimon.publish(load(40, 50))
    assert all(_lags(fleet)[task] for task in ("intake", "materializer", "retrieval"))


def _dump(fleet, stem):
    admin = AdminClient({"bootstrap.servers": fleet.stack.kafka})
    group = f"{PREFIX}.subscribers.{GROUP}"
    (found,) = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]).values()
    places = [(p.topic, p.partition, p.offset) for p in found.result().topic_partitions]
    stored = {"topics": _topics(fleet, admin), "redis": _redis(fleet), "groups": {group: places}}
    stem.with_suffix(".msgpack.xz").write_bytes(lzma.compress(msgpack.encode(stored)))
    pack(fleet.data, stem.with_name(f"{stem.name}-data"))


def _topics(fleet, admin):
    """By topic and partition: each record's offset, time, key, value and headers."""
    listed = admin.list_topics(timeout=60).topics
    return {
        name.removeprefix(f"{PREFIX}."): [_records(fleet, name, p) for p in sorted(t.partitions)]
        for name, t in sorted(listed.items())
        if name.startswith(PREFIX)
    }


def _records(fleet, topic, number):
    options = {"group.id": "reader", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
    with closing(Consumer({"bootstrap.servers": fleet.stack.kafka, **options})) as consumer:
        partition = TopicPartition(topic, number, OFFSET_BEGINNING)
        start, end = consumer.get_watermark_offsets(partition)
        consumer.assign([partition])
        messages = [consumer.poll(60) for _ in range(end - start)]
    return [(m.offset(), m.timestamp()[1], m.key(), m.value(), m.headers() or []) for m in messages]


def _redis(fleet):
    stored = {}
    with fleet.stack.open_redis() as redis:
        for key in sorted(redis.keys(f"{PREFIX}:*")):
            name = key.decode().partition(":")[2]
            if redis.type(key) == b"hash":
                stored[name] = {k.decode(): v for k, v in redis.hgetall(key).items()}
                if "folder" in stored[name]:  # They name this machine.
                    del stored[name]["folder"], stored[name]["host"]
            else:
                stored[name] = redis.get(key)
    return stored


def freeze_source(target):
    """A copy, so that the tests can run this release in a checkout that has no history."""
    pages = (*_SOURCE, ":!docs/images")
    archive = subprocess.check_output(["git", "archive", "HEAD", *pages], cwd=ROOT)
    (target / "source.tar.xz").write_bytes(lzma.compress(archive))


def main():
    target = Path(__file__).with_name(f"v{FORMAT_VERSION}")
    if target.exists():
        raise SystemExit(f"{target} is frozen, and is never made again")
    with tempfile.TemporaryDirectory() as name, receiver() as webhook:
        scratch = Path(name)
        (made := scratch / "made").mkdir()
        freeze_source(made)
        freeze_embedded(made, scratch, webhook)
        stack = Stack(scratch / "stack")
        stack.folder.mkdir()
        (stack.folder / "cluster-id").write_text(CLUSTER_ID)
        try:
            freeze_fleet(made, scratch, stack.up(), webhook)
        finally:
            stack.down()
        shutil.copytree(made, target)


if __name__ == "__main__":
    main()
