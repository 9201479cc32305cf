"""A folder and an export that the first release made, opened by this one."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from msgspec import field

from daimon import Daimon
from daimon.schemas.held import HELD_TABLES
from daimon.schemas.log import TABLES, Row
from daimon.state.warehouse import queries, tables
from daimon.state.warehouse.manifest import Manifest
from daimon.state.warehouse.writer import warehouse_of
from tests.faults.audit import FELT_WITHOUT_EVENT, wrong_aggregates
from tests.operations.support import outcome, select, write_events
from tests.releases import frozen
from tests.releases.frozen import difference

EXPORT = frozen.V1 / "export.jsonl.gz"
#: It lost 2% a hundred times under the first release, which left its scale at 1.
LOSER = "loser"
LATER_MS = 1_700_000_000_000


@pytest.fixture
def data(tmp_path):
    return (frozen.unpack("embedded", tmp_path) / "data").rename(tmp_path / "daimon-data")


def losses(count=100):
    return [outcome(LOSER, -2, ts=LATER_MS + hour * 3_600_000) for hour in range(count)]


def everything(data):
    """Every column of every table, but the ids of dead letters, which an import changes."""
    columns = dict.fromkeys(TABLES.values(), "*") | {"dead_letters": "ts, reason, bytes"}
    return {table: select(data, f"SELECT {names} FROM {table}") for table, names in columns.items()}


def files_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != "lock")
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in paths}


def edit_store(data, statement):
    with closing(sqlite3.connect(data / "daimon.sqlite")) as store, store:
        store.execute(statement)


def scale_after(data, events, **settings):
    with Daimon.open(data, settings=settings) as daimon:
        daimon.publish(events)
        return daimon.advise(LOSER, at=events[-1]["ts"]).risk_scale


@pytest.mark.parametrize("source", ["folder", "export"])
def test_it_goes_on_under_the_new_rules_and_keeps_every_past_row(run, data, tmp_path, source):
    past = everything(data)
    assert len(past["emotion_log"]) > 2_500
    if source == "export":
        shutil.rmtree(data)
        run("import", EXPORT)
    assert run("advise", LOSER).rows[0]["risk_scale"] == 1

    run("run", write_events(tmp_path / "losses.jsonl", losses()))

    (advice,) = run("advise", LOSER).rows
    assert advice["risk_scale"] <= 0.3
    assert "a drawdown of 86.7% from its peak" in advice["reasons"]
    upgraded = everything(data)
    assert len(upgraded["emotion_log"]) == len(past["emotion_log"]) + 100
    assert difference(past, {t: upgraded[t][: len(rows)] for t, rows in past.items()}) is None

    shutil.rmtree(data / "warehouse")
    run("status", "--wait")
    assert difference(upgraded, everything(data)) is None
    run("replay")
    assert difference(upgraded, everything(data)) is None
    assert run("advise", LOSER).rows[0]["risk_scale"] == advice["risk_scale"]
    run("export", "backup.jsonl")
    run("import", "backup.jsonl", "--data", "restored")
    assert difference(upgraded, everything(tmp_path / "restored")) is None


@pytest.mark.parametrize("upgrade", ["write", "replay"])
def test_it_gets_the_newer_tables_and_the_sums(run, data, tmp_path, upgrade):
    days = "SELECT golem, ts, ticks, primary_emotion FROM mood_by_day ORDER BY ALL"
    by_day = select(data, days)
    run("import", EXPORT, "--data", "imported")
    if upgrade == "replay":
        run("replay")
    else:
        with Daimon.open(data) as daimon:
            daimon.publish(b"not an event")

    events = select(data, "FROM events ORDER BY ALL")
    assert len(events) > 1_500
    assert events == select(tmp_path / "imported", "FROM events ORDER BY ALL")
    assert select(data, days) == by_day
    for table in HELD_TABLES.values():
        held = select(data, f"FROM {table} ORDER BY ALL")
        assert held == select(tmp_path / "imported", f"FROM {table} ORDER BY ALL")
        assert bool(held) == (table != "hearsay")  # Version 1 kept none.
    with queries.connect(warehouse_of(data)) as log:
        assert log.execute(FELT_WITHOUT_EVENT).fetchall() == wrong_aggregates(log) == []


def test_reading_a_folder_does_not_upgrade_it(run, data, released):
    run("advise", LOSER)
    run("sql", "FROM golems")
    run("testament", LOSER)
    run("export", "backup.jsonl")
    assert released.cli("advise", LOSER, "--data", data).returncode == 0


def test_a_pin_keeps_the_old_rules_until_it_is_removed(data):
    first, second = losses(200)[:100], losses(200)[100:]
    assert scale_after(data, first, rules_version=1) == 1
    assert scale_after(data, second) <= 0.3


def test_a_pinned_release_gives_the_rows_that_the_first_would(data, tmp_path, released):
    events = write_events(tmp_path / "losses.jsonl", losses())
    theirs = shutil.copytree(data, tmp_path / "theirs")
    assert released.cli("run", events, "--data", theirs).returncode == 0
    scale_after(data, losses(), rules_version=1)
    assert everything(data) == everything(theirs)


def test_a_pin_that_comes_too_late_lowers_nothing_and_says_so(run, data, tmp_path, caplog):
    first, second = losses(101)[:1], losses(101)[1:]
    scale_after(data, first)
    assert "goes on under rules version 2" in caplog.text
    assert scale_after(data, second, rules_version=1) <= 0.3
    assert "already under version 2" in caplog.text
    run("export", "backup.jsonl")
    run("import", "backup.jsonl", "--data", "restored")
    assert difference(everything(data), everything(tmp_path / "restored")) is None


def test_a_preview_shows_the_new_rules_on_the_old_history(run, data):
    before = files_of(data)
    golems = {row["golem"]: row for row in run("replay", "--set", "rules_version=2").rows}
    assert golems[LOSER]["replay_risk_scale"] < 0.3 < golems[LOSER]["risk_scale"]
    assert run("advise", LOSER, "--data", data / "what-if-1").rows[0]["risk_scale"] <= 0.3
    shutil.rmtree(data / "what-if-1")
    assert files_of(data) == before


@pytest.mark.parametrize("version", [0, 99])
def test_a_version_that_does_not_exist_is_refused(run, data, tmp_path, version):
    assert (
        "runs versions 1 to 2" in run("replay", "--set", f"rules_version={version}", code=2).error
    )
    (tmp_path / "daimon.toml").write_text(f"rules_version = {version}")
    assert "runs versions 1 to 2" in run("advise", LOSER, code=2).error


def test_what_the_first_release_left_unfolded_is_folded_by_its_rules(data, released):
    crash = f"""
import os
from daimon import Daimon
Daimon.open({str(data)!r}).publish({losses()!r})
os._exit(0)
"""
    released.python(crash)
    assert scale_after(data, [outcome(LOSER, 0, ts=LATER_MS * 1.001)]) == 1
    assert select(data, f"SELECT count(*) FROM emotion_log WHERE golem = '{LOSER}'") == [(201,)]


COMMANDS = [
    ("run", "losses.jsonl"),
    ("replay",),
    ("replay", "state"),
    ("replay", "log"),
    ("quarantine", "mood", "local/99@0"),
]


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_the_first_release_refuses_an_upgraded_folder_untouched(data, tmp_path, released, command):
    scale_after(data, losses(1))
    events = write_events(tmp_path / "losses.jsonl", losses())
    before = files_of(data)
    done = released.cli(*(events if a == events.name else a for a in command), "--data", data)
    assert (done.returncode, "upgrade Daimon" in done.stderr) == (2, True)
    assert files_of(data) == before


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
@pytest.mark.parametrize(
    "mark",
    [
        "PRAGMA user_version = 99",
        "UPDATE position SET value = json_set(value || '', '$.rules_version', 99)",
    ],
    ids=["format", "rules"],
)
def test_a_folder_from_a_later_release_is_refused_untouched(run, data, tmp_path, command, mark):
    write_events(tmp_path / "losses.jsonl", losses())
    edit_store(data, mark)
    before = files_of(data)
    assert "version 99" in run(*command, code=2).error
    assert files_of(data) == before


def test_an_export_from_a_later_release_is_refused_before_a_folder_is_made(run, data, tmp_path):
    run("export", "backup.jsonl")
    header, *lines = (tmp_path / "backup.jsonl").read_text().splitlines()
    later = json.dumps(json.loads(header) | {"rules_version": 3})
    (tmp_path / "backup.jsonl").write_text("\n".join([later, *lines]))
    assert "rules version 3" in run("import", "backup.jsonl", "--data", "restored", code=2).error
    assert not (tmp_path / "restored").exists()


def test_a_refold_that_gives_other_items_stops_before_rows_are_dropped_or_doubled(run, data):
    edit_store(
        data, "INSERT INTO ledger VALUES ('quarantine:appraisal', CAST('local/1@20' AS BLOB))"
    )
    shutil.rmtree(data / "warehouse")
    assert "where it once gave" in run("sql", "FROM golems", code=1).error


def test_a_column_that_is_newer_than_a_part_has_its_default_there(data):
    class LaterRow(Row):
        stuck: str | None = None
        leverage: float = 1.0
        hedged: bool = False
        alarms: list[str] = field(default_factory=list)

    root = warehouse_of(data)
    parts = [part for part in Manifest.read(root / "p0").parts if part.table == TABLES[Row]]
    empty = tables.select_staged(LaterRow, None)
    rows = f"{empty} UNION ALL BY NAME FROM {queries.read_parts(root, parts)}"
    view = f"SELECT {tables.select_stored(LaterRow)} FROM ({rows})"
    query = f"SELECT DISTINCT stuck, leverage, hedged, alarms FROM ({view})"
    assert select(data, query) == [(None, 1.0, False, [])]
