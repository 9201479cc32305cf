"""Bounding the warehouse, compressing the topics, and seeing how large each is."""

import hashlib
import shutil

import pytest

from daimon import Daimon
from daimon.schemas.times import DAY_MS
from daimon.server.groups import open_group
from daimon.server.keys import Key
from daimon.state.bookmarks import Bookmark
from daimon.state.warehouse import expiry, queries, writer
from daimon.state.warehouse.manifest import Manifest
from daimon.streams.journal import wire
from daimon.streams.journal.preset import PRESET
from tests.driver import HOUR, T0, event, outcome, price
from tests.operations.support import messages_of, select, set_days_ahead
from tests.server.serving import NO_MODEL, Site
from tests.stack import eventually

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
        assert_only_its_own_events_age_a_backtest(daimon, fleet.data)

        group = open_group(daimon._backend, fleet.data, Key("bot", None, "read", None, ""), "g")
        group.write(Bookmark("", {}))  # As a stream does that begins at the start.
        daimon.publish(backtest("unheard/x", 100, DAY_MS))
        daimon.flush()
        assert count(fleet.data, "events", "unheard/x") == 100
    assert select(fleet.data, AGE.format("emotion_log"))[0][0] <= 8 + 1 + 1 / 24

    stages = {row["stage"]: row for row in run("status", fleet=fleet).rows}
    assert {row["rules_version"] for row in stages.values()} == {3}
    for topic in ("strategy", "appraisals"):
        sent = sum(len(value) for _, value in messages_of(fleet, topic))
        assert 0 < fleet.bytes_by_topic()[topic] < sent / 2
    assert stages["materializer"]["bytes"]["warehouse"] > 0 < stages["affect"]["bytes"]["redis"]
    assert "rules version 3" in fleet.cli("status").stdout


def test_events_that_come_after_their_time_has_passed_expire_too(tmp_path):
    with Daimon.open(tmp_path, settings={}, keep_rows_days=8) as daimon:
        daimon.publish(outcome(1, DAYS * DAY_MS, "a/busy"))
        daimon.flush()
        daimon.publish([outcome(1, day * DAY_MS, "a/busy") for day in range(DAYS)])
        daimon.flush()
    assert select(tmp_path, AGE.format("events")) == [(8,)]
    assert (
        select(tmp_path, "SELECT sum(ticks) FROM mood_by_day WHERE golem = 'a/busy'")[0][0] >= DAYS
    )


def backtest(golem, length, every=HOUR):
    return [outcome((-1) ** n * 3, n * every, golem) for n in range(length)]


def count(data, table, golem=None):
    where = f"golem = '{golem}'" if golem else "true"
    return select(data, f"SELECT count(*) FROM {table} WHERE {where}")[0][0]


def assert_only_its_own_events_age_a_backtest(daimon, data):
    daimon.publish(backtest("bt/x", 100))
    daimon.flush()
    daimon.publish(
        [
            *({"type": "strategy.outcome", "golem": g, "pnl_pct": -20} for g in ("o/y", "bt/y")),
            {"type": "market.regime", "regime": "volatile"},
            {"type": "memory.remember", "golem": "bt/x", "text": "stamped today"},
            outcome(1, 1_000 * 365 * DAY_MS, "bt/x"),
        ]
    )
    daimon.flush()
    own = "(FROM emotion_log WHERE trigger = 'strategy.outcome')"
    assert (count(data, own, "bt/x"), count(data, "events", "bt/x")) == (100, 101)


def test_only_its_own_events_age_a_backtest(tmp_path):
    with Daimon.open(tmp_path, settings=NO_MODEL, keep_rows_days=8) as daimon:
        assert_only_its_own_events_age_a_backtest(daimon, tmp_path)


def test_rows_wait_for_a_group_that_is_away_and_then_expire(tmp_path):
    def listen():
        return daimon.subscribe(group="g", timeout=0, types="DaimonAppraisal")

    with Daimon.open(tmp_path, settings=NO_MODEL, keep_rows_days=8) as daimon:
        listen().close()
        daimon.publish(backtest("bt/x", 100, DAY_MS))
        daimon.flush()
        with listen() as outputs:
            assert len(outputs.poll(5)) == 100
        daimon.publish(outcome(1))
    assert count(tmp_path, "emotion_log", "bt/x") == 10  # With its last old row.


@pytest.mark.usefixtures("starts_server")
def test_rows_wait_for_a_streams_group(tmp_path):
    def heard():
        query = "group=g&follow=false&types=DaimonAppraisal"
        return site.http.get(f"/v1/stream?{query}").text.count("event: DaimonAppraisal")

    with Site(tmp_path, NO_MODEL | {"keep_rows_days": 8}) as site:
        site.daimon.publish(backtest("bt/earlier", 20))
        site.daimon.flush()
        assert heard() == 0
        site.daimon.publish(backtest("bt/x", 100, DAY_MS))
        site.daimon.flush()
        assert heard() == 100


def test_whatever_was_stored_long_ago_expires_but_each_golems_last_row(tmp_path, monkeypatch):
    tables = ("emotion_log", "events", "calls", "dead_letters")
    call = event("strategy.call", golem="a/idle", tool="t", ok=True)

    def counts_on(day, *events):
        set_days_ahead(monkeypatch, day)
        with Daimon.open(tmp_path, settings=NO_MODEL, keep_rows_days=8) as daimon:
            daimon.subscribe(group="abandoned").close()
            daimon.publish(events)
        return [count(tmp_path, table) for table in tables]

    assert counts_on(0, *backtest("a/idle", 5), call, price(1, 0), b"refused") == [6, 7, 1, 1]
    assert counts_on(6.9, *backtest("b/idle", 2), b"refused") == [8, 9, 1, 2]
    assert counts_on(8.1, outcome(1, 0, "c/x")) == [4, 3, 0, 1]
    assert counts_on(-1_000, outcome(1, 1, "c/x")) == [5, 4, 0, 1]  # A clock that is wrong.
    for part in tmp_path.glob("warehouse/p0/emotion_log-*.parquet"):
        part.unlink()  # It is rebuilt, and what had expired does not come back.
    assert counts_on(15, outcome(1, 2, "c/x")) == [5, 3, 0, 0]
    assert select(tmp_path, "SELECT sum(ticks) FROM mood_by_day") == [(11,)]


def test_the_time_index_stays_short(monkeypatch):
    retention, index = expiry.Retention(8), []
    for hour in range(1_000):
        set_days_ahead(monkeypatch, hour / 24)
        index = retention.extend_index(index, hour + 1)
        assert len(index) <= 10
        cutoffs = retention.cutoffs(index, hour + 1, [], 0)
        if cutoffs:
            assert 8 * 24 <= hour + 1 - cutoffs.stored_end <= 9 * 24
    assert 1_000 - index[0].end <= 9 * 24 + 1


def test_a_backtest_and_late_events_rewrite_no_part_of_a_live_golem(tmp_path):
    def files():
        parts = Manifest.read(tmp_path / "warehouse" / "p0").parts
        return {part.file for part in parts if part.table in expiry.EVENT_TIME_COLUMNS}

    start = 300 * DAY_MS
    with Daimon.open(tmp_path, settings=NO_MODEL, keep_rows_days=8) as daimon:
        daimon.publish([outcome(1, start + n * HOUR, "live") for n in range(8 * 24 + 1)])
        daimon.flush()
        before = files()
        daimon.publish([outcome(1, start + 8 * DAY_MS + 2 * HOUR, "live"), outcome(1, 0, "live")])
        daimon.flush()
        daimon.publish(outcome(1, start + 8 * DAY_MS + 12 * HOUR, "live"))
        daimon.publish(backtest("bt/x", 100, DAY_MS))
    assert before <= files()
    assert (count(tmp_path, "events", "bt/x"), count(tmp_path, "events", "live")) == (9, 195)


def test_on_kafka_an_idle_materializer_expires_rows_and_dead_letters(fleet):
    fleet.start("affect", "materializer", DAIMON_KEEP_ROWS_DAYS=1 / 86_400)
    with fleet.connect() as daimon:
        daimon.publish([*(outcome(1, 0, "a/x", id=str(n)) for n in range(5)), b"refused"])
    ticks = "SELECT sum(ticks) FROM mood_by_day"
    eventually(lambda: select(fleet.data, ticks) == [(5,)])
    eventually(lambda: queries.expired_refusals(fleet.data / "warehouse"))
    tables = ("emotion_log", "events", "dead_letters")
    eventually(lambda: [count(fleet.data, table) for table in tables] == [1, 0, 0])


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
    assert wire.BodyDecoder(bytes).read(wire.envelope(wire.serialize(value), "here")) == value


def test_what_stored_records_were_compressed_against_has_not_changed():
    assert hashlib.sha256(PRESET).hexdigest()[:16] == "05bfc9905fc778e3"
