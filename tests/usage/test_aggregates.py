"""The stored hourly and daily sums, against the rows that they stand for."""

from random import Random

import duckdb
import pytest

from daimon.state.warehouse import parts as making
from daimon.state.warehouse.manifest import Manifest
from tests.driver import HOUR, MINUTE, outcome
from tests.faults.audit import wrong_aggregates

pytestmark = pytest.mark.slow


def late_and_tied(rng, count):
    """In no order of time, and with few sizes, so that the strongest emotion is often a tie."""
    return [
        outcome(rng.choice([-20, -1, 1, 20]), rng.randrange(72 * 60) * MINUTE, golem)
        for golem in rng.choices(["a/x", "a/y", "b/z", "solo"], k=count)
    ]


def test_they_equal_the_rows_through_late_events_and_merges(embedded, tmp_path, monkeypatch):
    monkeypatch.setattr(making, "_ROLLUP_MIN_ROWS", 50)
    monkeypatch.setattr(making, "_ROLLUP_BATCH_ROWS", 55)
    monkeypatch.setattr(making, "_MERGE_WIDTH", 3)
    rng = Random(1)
    for commit in range(16):
        embedded.publish(late_and_tied(rng, rng.choice([3, 60])))
        embedded.flush()
        if commit % 8 == 0:
            assert wrong_aggregates(embedded.sql("SELECT 1")) == []
    embedded.publish(outcome(1, -HOUR, "a/x"))
    embedded.flush()

    root = tmp_path / "embedded/warehouse"
    parts = Manifest.read(root / "p0").parts
    assert max(part.level for part in parts if part.table == "mood_hours") >= 1
    assert wrong_aggregates(duckdb.connect().execute((root / "views.sql").read_text())) == []
    log = embedded.sql("SELECT 1")
    assert wrong_aggregates(log) == []
    for width in ("hour", "day"):
        described = [f"DESC FROM {v}" for v in (f"mood_by_{width}", "mood_by_minute")]
        assert log.execute(described[0]).fetchall() == log.execute(described[1]).fetchall()


def test_they_do_not_read_the_rows_that_are_summed(embedded, tmp_path, monkeypatch):
    monkeypatch.setattr(making, "_ROLLUP_MIN_ROWS", 1)
    embedded.publish(late_and_tied(Random(2), 100))
    log = embedded.sql("SELECT count(*) FROM emotion_log")
    (rows,) = log.fetchone()
    for part in tmp_path.glob("embedded/warehouse/p0/emotion_log-*"):
        part.unlink()
    assert log.execute("SELECT sum(ticks) FROM mood_by_day").fetchone() == (rows,)
