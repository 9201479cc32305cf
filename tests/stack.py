"""Real Kafka and Redis on loopback, and fleets of real worker processes on them."""

import io
import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from daimon import Daimon
from daimon.cli import main
from tests.paths import ROOT

DAIMON = [sys.executable, "-m", "daimon"]


def environment(**variables):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("DAIMON_")}
    return clean | {name: str(value) for name, value in variables.items()}


def cli(*args, env=None, check=True, stdin=None, cwd=None):
    """Run the `daimon` command as a user would."""
    done = subprocess.run(
        [*DAIMON, *map(str, args)],
        env=env or environment(),
        input=stdin,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def cli_json(*args, **options):
    return [json.loads(line) for line in cli(*args, "--json", **options).stdout.splitlines()]


def invoke(*args, env=None, check=True, cwd="."):
    """As `cli`, but in this process, which saves starting an interpreter.

    Use `cli` if the test is about a second process, a signal, a pipe or what is logged.
    """
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with patch.dict(os.environ, env or {}), chdir(cwd), redirect_stdout(out), redirect_stderr(err):
        code = main([*map(str, args)])
    stdout, stderr = (stream.buffer.getvalue().decode() for stream in (out, err))
    assert not check or code == 0, stderr
    return subprocess.CompletedProcess(args, code, stdout, stderr)


def invoke_json(*args, **options):
    return [json.loads(line) for line in invoke(*args, "--json", **options).stdout.splitlines()]


def eventually(probe, timeout=60, every_s=0.1):
    deadline = time.monotonic() + timeout
    while not (found := probe()):
        assert time.monotonic() < deadline, f"still not true after {timeout} s"
        time.sleep(every_s)
    return found


class Stack:
    def __init__(self, folder):
        self.folder = Path(folder)

    def up(self):
        """Start whichever of Kafka and Redis is not running."""
        done = subprocess.run(
            [ROOT / "deploy/local/up", self.folder], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        found = dict(line.split("=", 1) for line in done.stdout.splitlines())
        self.kafka, self.redis = found["DAIMON_KAFKA"], found["DAIMON_REDIS"]
        return self

    def down(self):
        subprocess.run([ROOT / "deploy/local/down", self.folder], check=True)

    def open_redis(self):
        return Redis.from_url(self.redis, retry=Retry(NoBackoff(), 1))

    def pid(self, service):
        return int((self.folder / f"{service}.pid").read_text())


class Fleet:
    """One prefix on a stack, with its data folder and workers."""

    def __init__(self, stack, folder, **variables):
        self.stack, self.folder = stack, Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.prefix = variables.pop("DAIMON_PREFIX", f"t{uuid4().hex[:8]}")
        self.data = self.folder / "data"
        self.env = environment(
            DAIMON_KAFKA=stack.kafka,
            DAIMON_REDIS=stack.redis,
            DAIMON_PREFIX=self.prefix,
            DAIMON_DATA=self.data,
            # A loaded test machine must not look like a worker that is behind.
            **{"DAIMON_PARTITIONS": 2, "DAIMON_MAX_LAG": 60, **variables},
        )
        self.workers = []

    def start(self, *args, launcher=DAIMON, **variables):
        log = self.folder / f"worker-{len(self.workers)}.log"
        with log.open("w") as file:
            worker = subprocess.Popen(
                [*launcher, "worker", *map(str, args)],
                env=self.env | {name: str(value) for name, value in variables.items()},
                cwd=self.folder,
                stdout=file,
                stderr=file,
            )
        worker.log = log
        self.workers.append(worker)
        return worker

    def bytes_by_topic(self):
        """As the broker has them on its disk, by their names after the prefix."""
        sizes = Counter()
        for segment in self.stack.folder.glob(f"kafka-data/{self.prefix}.*/*.log"):
            topic = segment.parent.name.rpartition("-")[0].removeprefix(f"{self.prefix}.")
            sizes[topic] += segment.stat().st_size
        return sizes

    def cli(self, *args, **options):
        return cli(*args, env=self.env, cwd=self.folder, **options)

    def options(self):
        """A client's."""
        return {
            "kafka": self.stack.kafka,
            "redis": self.stack.redis,
            "prefix": self.prefix,
            "data": self.data,
            "partitions": int(self.env["DAIMON_PARTITIONS"]),
            # A loaded test machine must not look like an outage.
            "timeout": 10,
            "request_timeout": 120,
        }

    def connect(self, **options):
        return Daimon.connect(**self.options() | options)

    def stop(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
