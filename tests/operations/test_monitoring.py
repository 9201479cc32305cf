"""Metrics, probes and logs of a real worker."""

import re
import socket
import sys

import pytest
from prometheus_client import REGISTRY

from daimon.state.redis.keys import Keys
from daimon.streams.kafka.worker import health, metrics  # noqa: F401
from daimon.streams.topology import TASKS
from tests.operations.support import free_ports, get, logged, outcome, total
from tests.paths import ROOT
from tests.stack import cli, eventually


def test_a_worker_counts_what_it_does_and_logs_json(fleet):
    (port,) = free_ports(1)
    worker = fleet.start("all", "--http", port)
    with fleet.connect() as daimon:
        daimon.publish([*(outcome(f"scout{n}", 1) for n in range(7)), outcome("scout", "much")])
        daimon.flush()
    eventually(lambda: get(port, "/readyz") == (200, "ok\n"))
    assert get(port, "/healthz")[0] == 200
    assert get(port, "/")[0] == 404
    assert total(port, "daimon_items_total", role="intake") == 8
    assert total(port, "daimon_dead_letters_total") == 1
    assert total(port, "daimon_restores_total", role="affect") >= 2
    eventually(lambda: total(port, "daimon_latency_seconds_count", role="affect") > 0)
    eventually(lambda: total(port, "daimon_lag_records") == 0)

    worker.terminate()
    assert worker.wait(60) == 0
    entries = logged(worker)
    assert all({"ts", "level", "logger", "message"} <= entry.keys() for entry in entries)
    assert {entry["role"] for entry in entries if "role" in entry} == set(TASKS)


def test_a_worker_without_its_servers_is_alive_but_not_ready(fleet):
    port, closed = free_ports(2)
    worker = fleet.start("affect", "--http", port, DAIMON_REDIS=f"redis://127.0.0.1:{closed}")
    eventually(lambda: "waiting for Kafka and Redis" in worker.log.read_text())
    assert get(port, "/readyz") == (503, "waiting for affect\n")
    assert get(port, "/healthz")[0] == 200
    worker.terminate()
    assert worker.wait(60) == 0


def test_a_spare_worker_with_no_partition_is_ready(fleet):
    ports = free_ports(2)
    for port in ports:
        fleet.start("notifier", "--http", port)
    eventually(lambda: [get(port, "/readyz")[0] for port in ports] == [200, 200])


def test_a_port_in_use_is_refused(fleet):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        worker = fleet.start("affect", "--http", taken.getsockname()[1])
        assert worker.wait(60) == 2
    assert "cannot serve metrics" in logged(worker)[-1]["message"]


def test_liveness_follows_progress():
    (port,), found = free_ports(1), health.Health(("retrieval", "affect"))
    with health.serve(found, str(port)):
        assert get(port, "/healthz")[0] == 200
        found.progressed_s["affect"] -= health.STALL_S + 1
        assert get(port, "/healthz") == (503, "waiting for affect\n")


def test_a_worker_whose_partition_cannot_load_is_not_alive_until_it_can(fleet):
    impatient = (
        "import sys; from daimon.cli import main; from daimon.streams.kafka.worker import health; "
        "health.STALL_S = 5; sys.exit(main())"
    )
    (port,), key = free_ports(1), Keys(fleet.prefix).task("affect", 1)
    with fleet.stack.open_redis() as redis:
        redis.set(key, "not a hash")
        fleet.start("affect", "--http", port, launcher=[sys.executable, "-c", impatient])
        eventually(lambda: total(port, "daimon_restores_total") == 2)
        eventually(lambda: get(port, "/healthz")[0] == 503)
        assert get(port, "/readyz")[0] == 503
        redis.delete(key)
    eventually(lambda: get(port, "/healthz")[0] == get(port, "/readyz")[0] == 200)


@pytest.mark.parametrize("role", ["intake", "appraisal", "contagion", "mood"])
def test_a_role_that_was_merged_names_its_replacement(role):
    done = cli("worker", role, check=False)
    assert (done.returncode, "part of the role `affect`" in done.stderr) == (2, True)


def test_the_docs_list_exactly_the_metrics_there_are():
    page = (ROOT / "docs/operations.md").read_text()
    documented = set(re.findall(r"^\| `(daimon_\w+)` \| (\w+) \|", page, re.MULTILINE))
    assert documented == {
        (family.name + "_total" * (family.type == "counter"), family.type)
        for family in REGISTRY.collect()
        if family.name.startswith("daimon_")
    }
