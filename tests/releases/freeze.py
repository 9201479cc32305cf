"""Record what this checkout stores and offers, for every later release to be held to.

    python -m tests.releases.freeze

Run it once for each version, as the last step before its release. It never overwrites one.
"""

import json
import lzma
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from confluent_kafka.admin import AdminClient
from msgspec import msgpack
from redis import Redis

from daimon import Daimon
from daimon.schemas.events import BUILT_IN
from daimon.schemas.versions import RULES_VERSION
from tests.operations.support import messages_of
from tests.paths import ROOT
from tests.releases import scenario, surface
from tests.stack import Fleet, Stack, cli, cli_json, eventually

_SOURCE = ("daimon", "schemas", "processors", "state", "streams", "examples")
#: The journal has all that these held.
_INPUT_TOPICS = ("market", "strategy", "mortality", "memory")


def freeze_embedded(target, scratch):
    data = scratch / "embedded"
    Daimon.open(data).close()
    for offset, stage in enumerate(scenario.QUARANTINED):
        cli("quarantine", stage, f"local/1@{offset}", "--data", data)
    for settings, records in scenario.stretches():
        (scratch / "daimon.toml").write_text(settings)
        with Daimon.open(data, settings=scratch / "daimon.toml") as daimon:
            daimon.publish(records)
    cli("export", target / "export.jsonl.gz", "--data", data)
    with closing(sqlite3.connect(data / "daimon.sqlite")) as store:
        store.execute("VACUUM")
    # views.sql names this machine's folders, and a writer makes it again.
    unwanted = shutil.ignore_patterns("views.sql", "lock", "vectors.sqlite*", "*-wal", "*-shm")
    shutil.copytree(data, scratch / "clean/data", ignore=unwanted)
    shutil.make_archive(target / "embedded", "xztar", scratch / "clean", "data")


def freeze_fleet(target, scratch, stack):
    with Fleet(stack, scratch / "fleet", DAIMON_PARTITIONS=1, DAIMON_HEARTBEAT_INTERVAL=2) as fleet:
        for offset, stage in enumerate(scenario.QUARANTINED):
            fleet.cli("quarantine", stage, f"{fleet.prefix}.memory/0@{offset}")
        for settings, records in scenario.stretches():
            (fleet.folder / "daimon.toml").write_text(settings)
            _run_fleet(fleet, records)
    stored = {"topics": _topics(fleet), "redis": _redis(fleet)}
    (target / "fleet.msgpack.xz").write_bytes(lzma.compress(msgpack.encode(stored)))


def _run_fleet(fleet, records):
    worker = fleet.start("all")
    with fleet.connect() as daimon:
        daimon.publish(records)
        daimon.flush()
        eventually(lambda: daimon.sql("FROM alerts WHERE cause = 'stale_feed'").fetchall())
    eventually(lambda: not any(lag["lag"] for lag in cli_json("status", env=fleet.env)))
    worker.terminate()
    assert worker.wait() == 0


def _topics(fleet):
    names = AdminClient({"bootstrap.servers": fleet.stack.kafka}).list_topics(timeout=60).topics
    ours = (name.partition(".")[2] for name in sorted(names) if name.startswith(fleet.prefix))
    return {short: messages_of(fleet, short) for short in ours if short not in _INPUT_TOPICS}


def _redis(fleet):
    stored = {}
    with Redis.from_url(fleet.stack.redis) as redis:
        redis.hdel(f"{fleet.prefix}:lane:materializer:0", "host", "folder")
        for key in sorted(redis.keys(f"{fleet.prefix}:*")):
            name = key.decode().partition(":")[2]
            if redis.type(key) == b"hash":
                stored[name] = {k.decode(): v for k, v in redis.hgetall(key).items()}
            else:
                stored[name] = redis.get(key)
    return stored


def freeze_interface(target, scratch):
    facts = sorted(surface.facts(scratch / "empty"))
    (target / "surface.txt").write_text("\n".join(facts) + "\n")
    (target / "events.json").write_text(json.dumps(surface.event_schemas(BUILT_IN)) + "\n")
    # A copy, so that the tests can run this release in a checkout that has no history.
    archive = subprocess.check_output(["git", "archive", "HEAD", *_SOURCE], cwd=ROOT)
    (target / "source.tar.xz").write_bytes(lzma.compress(archive))


def main():
    target = Path(__file__).with_name(f"v{RULES_VERSION}")
    if target.exists():
        raise SystemExit(f"{target} is frozen, and is never made again")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (made := scratch / "made").mkdir()
        freeze_interface(made, scratch)
        freeze_embedded(made, scratch)
        stack = Stack(scratch / "stack")
        try:
            freeze_fleet(made, scratch, stack.up())
        finally:
            stack.down()
        shutil.copytree(made, target)


if __name__ == "__main__":
    main()
