"""Bounding the warehouse, compressing the topics, and seeing how large each is."""

import hashlib
import shutil

import pytest

from daimon import Daimon
from daimon.schemas.times import DAY_MS
from daimon.state.warehouse import writer
from daimon.streams.journal import wire
from daimon.streams.journal.preset import PRESET
from tests.driver import HOUR, T0, outcome
from tests.operations.support import messages_of, select

DAYS = 40
BY_DAY = """SELECT * REPLACE (round(pleasure, 9) AS pleasure, round(arousal, 9) AS arousal,
            round(dominance, 9) AS dominance) FROM mood_by_{} ORDER BY ALL"""
AGE = (
    f"SELECT ({T0 + DAYS * DAY_MS} - epoch_ms(min(ts))) / {DAY_MS} FROM {{}} WHERE golem = 'a/busy'"
)


def history():
    """Two days at a time, each with an event that is a month late."""
    yield [outcome(-5, n * HOUR, "b/quiet") for n in range(3)]
    for day in range(0, DAYS, 2):
        busy = [outcome(n % 5 - 2, day * DAY_MS + n * HOUR, "a/busy") for n in range(1, 49)]
        yield [*busy, outcome(1, (day - 30) * DAY_MS, "c/late"), b"refused"]


def live(daimon):
    for events in history():
        daimon.publish(events)
        daimon.flush()


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    with Daimon.open(folder := tmp_path_factory.mktemp("whole"), settings={}) as daimon:
        live(daimon)
    return folder


def assert_bounded(data, whole):
    for table in ("emotion_log", "events"):
        ((days,),) = select(data, AGE.format(table))
        assert 8 <= days <= 8 + 1 + 1 / 24
    for query in (
        BY_DAY.format("hour"),
        BY_DAY.format("day"),
        "FROM golems ORDER BY golem",
        "SELECT count(*) FROM dead_letters",
    ):
        assert select(data, query) == select(whole, query)


def test_old_rows_go_while_aggregates_latest_rows_and_the_journal_stay(
    run, whole, tmp_path, monkeypatch
):
    monkeypatch.setattr(writer, "GRACE_S", 0)
    monkeypatch.setattr(writer, "_SWEEP_EVERY_S", 0)
    data = tmp_path / "daimon-data"
    with Daimon.open(data, settings={"keep_rows_days": 8}) as daimon:
        live(daimon)
        with Daimon.open(whole, settings={}) as unbounded:
            edge = T0 + (DAYS - 8) * DAY_MS
            assert daimon.advise("a/busy", at=edge) == unbounded.advise("a/busy", at=edge)
        gone = daimon.advise("a/busy", at=T0 + DAY_MS)
        assert (gone.status, "keep_rows_days" in gone.reasons[0]) == ("unavailable", True)
    assert_bounded(data, whole)
    on_disk = f"SELECT count(*) FROM '{data}/warehouse/p0/emotion_log-*.parquet'"
    assert select(data, on_disk) == select(data, "SELECT count(*) FROM emotion_log")

    assert {row["rows_differing"] for row in run("replay", "--into", "again").rows} == {0}
    run("replay", "log")  # Without the setting, so every row comes back.
    for table in ("emotion_log", "events"):
        assert select(data, f"FROM {table} ORDER BY ALL") == select(
            whole, f"FROM {table} ORDER BY ALL"
        )


def test_the_bound_applies_to_rows_from_before_it_was_set(whole, tmp_path):
    data = shutil.copytree(whole, tmp_path / "data")
    with Daimon.open(data, settings={"keep_rows_days": 8}) as daimon:
        daimon.gut("b/quiet", ["anything"])
    assert_bounded(data, whole)


def test_on_kafka_rows_expire_topics_are_compressed_and_status_gives_sizes(run, fleet, whole):
    fleet.start("all", DAIMON_KEEP_ROWS_DAYS=8, DAIMON_MEMORY_MODEL="none")
    with fleet.connect() as daimon:
        daimon.publish(event for events in history() for event in events)
        daimon.flush()
    assert select(fleet.data, BY_DAY.format("day")) == select(whole, BY_DAY.format("day"))
    assert select(fleet.data, AGE.format("emotion_log"))[0][0] <= 8 + 1 + 1 / 24

    stages = {row["stage"]: row for row in run("status", fleet=fleet).rows}
    assert {row["rules_version"] for row in stages.values()} == {3}
    for topic in ("strategy", "appraisals"):
        sent = sum(len(value) for _, value in messages_of(fleet, topic))
        assert 0 < fleet.bytes_by_topic()[topic] < sent / 2
    assert stages["materializer"]["bytes"]["warehouse"] > 0 < stages["affect"]["bytes"]["redis"]
    assert "rules version 3" in fleet.cli("status").stdout


def test_rows_that_come_after_their_time_has_passed_expire_too(tmp_path):
    with Daimon.open(tmp_path, settings={}, keep_rows_days=8) as daimon:
        daimon.publish(outcome(1, DAYS * DAY_MS, "a/ahead"))
        daimon.flush()
        daimon.publish([outcome(1, day * DAY_MS, "a/busy") for day in range(DAYS)])
        daimon.flush()
    assert select(tmp_path, AGE.format("emotion_log")) == [(9,)]  # With its last old row.
    assert (
        select(tmp_path, "SELECT sum(ticks) FROM mood_by_day WHERE golem = 'a/busy'")[0][0] >= DAYS
    )


def test_embedded_status_gives_sizes_and_the_rules_in_force(run, tmp_path):
    data = tmp_path / "daimon-data"
    with Daimon.open(data) as daimon:
        daimon.publish(outcome(1))
    (row,) = run("status").rows
    files = (path for path in (data / "warehouse").rglob("*") if path.is_file())
    assert row["bytes"]["warehouse"] == sum(path.stat().st_size for path in files)
    assert row["bytes"]["daimon.sqlite"] >= (data / "daimon.sqlite").stat().st_size
    assert row["rules_version"] == 3


@pytest.mark.parametrize("size", [0, 1, 900, 1_020, 1_021, 5_000])
def test_a_record_of_any_size_is_read_back(size):
    value = hashlib.shake_128(b"").digest(size)
    assert wire.Reader(bytes).read(wire.envelope(wire.seal(value), "here")) == value


def test_what_stored_records_were_compressed_against_has_not_changed():
    assert hashlib.sha256(PRESET).hexdigest()[:16] == "05bfc9905fc778e3"
