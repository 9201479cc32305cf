"""A worker with no settings of its own, and a file whose sending was interrupted."""

import json

import pytest

from daimon.cli import main
from daimon.streams.kafka.cluster import Cluster
from tests.driver import event, outcome

SETTINGS = """
[advice]
drawdown_limit = 10

[[rules]]
type = "strategy.tests"
emotion = "joy"
"""


def test_a_worker_with_no_settings_keeps_the_journalled_ones(fleet, stack, tmp_path):
    (tmp_path / "own.toml").write_text(SETTINGS)
    with fleet.connect() as client:
        for start, flags in enumerate([["--config", tmp_path / "own.toml"], [], []]):
            worker = fleet.start("affect", "materializer", *flags)
            client.publish([event("strategy.tests", golem="g"), outcome(-12)])
            client.flush(120)
            assert client.advise("g").risk_scale == pytest.approx(0.1)
            assert client.cortical("g").tick == 2 * (start + 1)
            worker.terminate()
            worker.wait()
            if start:  # The last start has only the journal to go by.
                with stack.open_redis() as redis:
                    redis.delete(*redis.keys(f"{fleet.prefix}:*"))


def test_rows_that_were_sent_but_not_noted_are_not_sent_again(fleet, tmp_path, monkeypatch):
    note = event("memory.remember", golem="g", text="a note")
    rows = [
        outcome(-1),
        outcome(-1),
        note,
        event("strategy.call", golem="g", tool="t", ok=True, args=[1]),
    ]
    path = tmp_path / "events.jsonl"
    path.write_text("\n".join(map(json.dumps, rows * 2)))
    fleet.start("all")
    real_note = Cluster.append_to_ledger

    async def killed(cluster, notes):
        if any(key.startswith("file:") for key, _ in notes):
            raise RuntimeError("killed")
        await real_note(cluster, notes)

    with monkeypatch.context() as patch:
        for name, value in fleet.env.items():
            patch.setenv(name, value)
        patch.setattr(Cluster, "append_to_ledger", killed)
        patch.setattr("daimon.cli.file_sending._CHUNK_EVENTS", 5)
        with pytest.raises(RuntimeError, match="killed"):
            main(["publish", str(path)])
    for _ in range(2):
        fleet.cli("publish", path)
    with fleet.connect() as client:
        client.flush()
        assert client.cortical("g").tick == 8
