import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from math import inf, log2

import duckdb
import pytest

from daimon import Daimon
from daimon.state.sqlite import SqliteStore
from daimon.streams.embedded import engine
from tests.driver import HOUR, MINUTE, event, outcome
from tests.stack import cli_json, environment, eventually

pytestmark = pytest.mark.slow

_ROWS = "select count(*) from emotion_log"


def test_moods_by_window_and_each_golem_counts_once_in_its_clade(embedded):
    embedded.publish([outcome(-4, n * 20 * MINUTE, "a/fast") for n in range(6)])
    embedded.publish([outcome(4, 0, "a/slow"), outcome(4, 0, "solo")])

    def column(query):
        return [value for (value,) in embedded.sql(query).fetchall()]

    for width, ticks in (("minute", [1] * 6), ("hour", [3, 3]), ("day", [6])):
        assert column(f"select ticks from mood_by_{width} where golem = 'a/fast'") == ticks
    fast, slow = column("select pleasure from mood_by_day where clade = 'a' order by golem")
    assert column("select pleasure from clade_mood_by_day") == [pytest.approx((fast + slow) / 2)]
    assert column("select golems from clade_mood_by_hour order by ts") == [2, 1]
    assert column("select tick from golems order by golem") == [6, 1, 1]


def test_load_helplessness_and_entropy(embedded):
    embedded.publish([outcome(-12, n * MINUTE, "beaten") for n in range(250)])
    missed = event("strategy.prediction", golem="varied", correct=False)
    embedded.publish([outcome(2, 0, "varied"), outcome(-2, 0, "varied"), missed] * 10)

    def latest(view, column):
        query = f"select arg_max({column}, tick) from {view} group by golem order by golem"
        return [value for (value,) in embedded.sql(query).fetchall()]

    assert latest("emotional_load", "load") == pytest.approx([0.7, (0.3 + 0.2 + 0.6) / 3])
    assert latest("helplessness", "helpless") == [True, False]
    assert latest("label_entropy", "bits") == pytest.approx([0, log2(3)])


def test_plain_duckdb_reads_the_log_from_a_folder_with_an_awkward_name(tmp_path):
    folder = tmp_path / "it's [a] year=2024 *"
    with Daimon.open(folder) as daimon:
        for hour in range(20):
            daimon.publish([outcome(1, hour * HOUR), b"\xff bad"])
            daimon.flush()
        plain = duckdb.connect().execute((folder / "warehouse" / "views.sql").read_text())
        for query in (
            "from emotion_log order by tick",
            "from mood_by_hour order by ts",
            "from events order by ts",
            "from alerts",
        ):
            assert plain.execute(query).fetchall() == daimon.sql(query).fetchall()
        assert plain.execute("select distinct bytes from dead_letters").fetchall() == [
            (b"\xff bad",)
        ]
        # Twenty commits to three tables, merged eight at a time, with the sums of two merges.
        # The last is the alert for the dead letters.
        assert plain.execute("select count(*) from daimon_parts").fetchone() == (
            3 * (2 + 4) + 2 + 1 + 1,
        )


def write_outcomes(folder, count):
    with Daimon.open(folder) as daimon:
        daimon.publish([outcome(1, hour * HOUR) for hour in range(count)])
        daimon.flush()
    return folder / "warehouse"


def count_with_plain_duckdb(warehouse, named=None):
    with duckdb.connect() as plain:
        if named:
            plain.execute("SET VARIABLE daimon_warehouse = ?", [str(named)])
        for _ in range(2):  # Reading it again is how a user refreshes.
            plain.execute((warehouse / "views.sql").read_text())
        return plain.execute("select sum(ticks) from mood_by_day").fetchone()[0]


def test_plain_duckdb_reads_a_warehouse_that_is_mounted_elsewhere(tmp_path, monkeypatch):
    mounted = write_outcomes(tmp_path / "data", 3).rename(tmp_path / "it's [a] year=2024 *?")

    with pytest.raises(duckdb.Error, match=r"no warehouse in .*SET VARIABLE daimon_warehouse"):
        count_with_plain_duckdb(mounted)
    assert count_with_plain_duckdb(mounted, named=mounted) == 3
    monkeypatch.chdir(tmp_path)
    assert count_with_plain_duckdb(mounted, named=f"{mounted.name}/") == 3
    monkeypatch.chdir(mounted)
    assert count_with_plain_duckdb(mounted) == 3


def test_a_copy_is_read_rather_than_its_original(tmp_path, monkeypatch):
    original = write_outcomes(tmp_path / "it's data", 3)
    copy = shutil.copytree(original, tmp_path / "copy")
    write_outcomes(original.parent, 2)

    assert count_with_plain_duckdb(original) == 5
    assert count_with_plain_duckdb(copy, named=copy) == 3
    monkeypatch.chdir(copy)
    assert count_with_plain_duckdb(copy) == 3


def test_the_script_does_not_read_another_warehouse_that_duckdb_starts_in(tmp_path, monkeypatch):
    wanted = write_outcomes(tmp_path / "wanted", 3)
    monkeypatch.chdir(write_outcomes(tmp_path / "other", 1))
    assert count_with_plain_duckdb(wanted) == 3

    (tmp_path / "views.sql").write_text("-- café", encoding="latin-1")
    monkeypatch.chdir(tmp_path)
    assert count_with_plain_duckdb(wanted) == 3


WRITER = """
import sys, daimon
with daimon.Daimon.open(sys.argv[1]) as d:
    for _ in range(1_000_000):
        d.publish([{"type": "strategy.outcome", "golem": "g", "pnl_pct": 1}] * 10)
        d.flush()
"""


def test_a_second_process_queries_the_log_while_it_is_written(tmp_path):
    writer = subprocess.Popen([sys.executable, "-c", WRITER, tmp_path], env=environment())
    query = (
        "select count(*) n, count(distinct tick) ticks, coalesce(max(tick), 0) top from emotion_log"
    )
    seen = set()

    def growing():
        (row,) = cli_json("sql", query, "--data", tmp_path)
        assert row["n"] == row["ticks"] == row["top"]
        seen.add(row["n"])
        return len(seen) > 3

    try:
        eventually((tmp_path / "warehouse" / "views.sql").exists)
        eventually(growing)
        assert writer.poll() is None
    finally:
        writer.kill()
        writer.wait()


def test_on_kafka_rows_arrive_while_events_keep_coming(fleet):
    fleet.start("all", DAIMON_MEMORY_MODEL="none")
    with fleet.connect() as daimon, ThreadPoolExecutor(1) as pool:
        daimon.publish(outcome(1, 0, "g"))
        daimon.flush()
        seen = pool.submit(eventually, lambda: daimon.sql(_ROWS).fetchone()[0] > 1)
        while not seen.done():
            daimon.publish(outcome(1, 0, "g"))
        seen.result()


def test_embedded_a_slow_checkpoint_waits_for_a_pause_and_the_journal_does_not(
    tmp_path, monkeypatch
):
    def rows():
        with Daimon.open(tmp_path) as reader:
            return reader.sql(_ROWS).fetchone()[0]

    # Given that every checkpoint counts as slow, and no gap as a pause
    monkeypatch.setattr(engine, "_CHECKPOINT_EVERY_S", 0.01)
    monkeypatch.setattr(engine, "_CHECKPOINT_SHARE", 1e-9)
    monkeypatch.setattr(engine, "_LONGEST_CHECKPOINT_GAP_S", inf)
    monkeypatch.setattr(engine, "_IDLE_AFTER_S", inf)
    with Daimon.open(tmp_path) as writer:
        writer.publish(outcome(1, 0, "g"))
        writer.flush()
        syncs = []
        monkeypatch.setattr(SqliteStore, "sync", lambda store: syncs.append(store))

        writer.publish(outcome(1, HOUR, "g"))

        eventually(lambda: len(syncs) > 2)
        assert rows() == 1
        monkeypatch.setattr(engine, "_IDLE_AFTER_S", 0)
        eventually(lambda: rows() == 2)
