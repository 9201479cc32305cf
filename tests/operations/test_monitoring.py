"""Metrics, probes and logs of a real worker."""

import re
import socket

from prometheus_client.parser import text_string_to_metric_families

from daimon.streams.kafka.worker import health, metrics
from daimon.streams.topology import ROLES
from tests.operations.support import free_ports, get, logged, outcome
from tests.paths import ROOT
from tests.stack import eventually


def total(port, name, **labels):
    families = text_string_to_metric_families(get(port, "/metrics")[1])
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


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
    assert total(port, "daimon_restores_total", role="mood") >= 2
    eventually(lambda: total(port, "daimon_latency_seconds_count", role="mood") > 0)
    eventually(lambda: total(port, "daimon_lag_records") == 0)

    worker.terminate()
    assert worker.wait(60) == 0
    entries = logged(worker)
    assert all({"ts", "level", "logger", "message"} <= entry.keys() for entry in entries)
    assert {entry["role"] for entry in entries if "role" in entry} == set(ROLES)


def test_a_worker_without_its_servers_is_alive_but_not_ready(fleet):
    port, closed = free_ports(2)
    worker = fleet.start("mood", "--http", port, DAIMON_REDIS=f"redis://127.0.0.1:{closed}")
    eventually(lambda: "waiting for Kafka and Redis" in worker.log.read_text())
    assert get(port, "/readyz") == (503, "waiting for mood\n")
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
        worker = fleet.start("mood", "--http", taken.getsockname()[1])
        assert worker.wait(60) == 2
    assert "cannot serve metrics" in logged(worker)[-1]["message"]


def test_liveness_follows_progress():
    (port,), found = free_ports(1), metrics.Metrics()
    for role in ("intake", "mood"):
        found.progress(role)
    found.progressed_s["mood"] -= metrics.STALL_S + 1
    with health.serve(found, str(port)):
        assert get(port, "/healthz") == (503, "waiting for mood\n")
        found.meter("mood", 0).progress()
        assert get(port, "/healthz")[0] == 200


def test_the_docs_list_exactly_the_metrics_there_are():
    page = (ROOT / "docs/operations.md").read_text()
    documented = set(re.findall(r"^\| `(daimon_\w+)` \| (\w+) \|", page, re.MULTILINE))
    assert documented == {
        (family.name + "_total" * (family.type == "counter"), family.type)
        for family in metrics.Metrics().registry.collect()
        if family.name.startswith("daimon_")
    }
