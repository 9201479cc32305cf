"""Every release opens what every earlier one stored. Never make a released fixture again."""

import json
import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest
from msgspec import msgpack

from daimon import Daimon
from daimon.cli.scenario import at
from daimon.processors.fold.tables import Tables
from daimon.processors.intake.merge import Merger
from daimon.schemas.checkpoint import Checkpoint, StreamPosition
from daimon.schemas.log import Row
from daimon.schemas.outputs import Cortical
from daimon.schemas.records import AffectItem, Entry, JournalItem, LogItem
from daimon.streams.journal import wire
from tests.operations.stored import FIXTURES, ROWS, SETTINGS, SNAPSHOTS, open_stages
from tests.operations.support import outcome, select

A = "alpha/scout"
ITEMS = {"journal": JournalItem, "appraised": AffectItem, "felt": AffectItem, "log": LogItem}


@pytest.fixture
def stored(tmp_path):
    folder = shutil.copytree(FIXTURES / "v1", tmp_path / "stored")
    (folder / "data/daimon.toml").write_text(SETTINGS)
    return folder


@pytest.fixture
def kafka(stored):
    return msgpack.decode((stored / "kafka.msgpack").read_bytes())


def rows_of(stored):
    return [tuple(row) for row in json.loads((stored / "rows.json").read_text())]


def read(record, kind):
    return wire.Reader(kind).read(wire.envelope(record, "a fixture"))


def test_a_data_folder_opens_with_all_it_knew_and_goes_on(stored):
    assert select(stored / "data", ROWS) == rows_of(stored)
    with Daimon.open(stored / "data") as daimon:
        tick = daimon.advise(A).tick
        assert tick == max(row[1] for row in rows_of(stored) if row[0] == A)
        assert "peg" in daimon.recall(A, "stablecoin")[0].text
        assert daimon.gut(A, "pool:USDX", peek=True).valence < 0
        assert [belief.text for belief in daimon.learned(A).beliefs] == ["bridges break"]
        asked = {"method": "get_synapse", "params": {"src": "dog", "tgt": "fear"}}
        assert daimon.rpc(A, asked)[0]["result"]["weight"] > 0
        assert daimon.testament("alpha/mayfly").golem == "alpha/mayfly"

        daimon.publish([outcome(A, 1, id=name, ts=at(20)) for name in ("t0", "new")])
        assert daimon.advise(A).tick == tick + 1
    assert set(select(stored / "data", ROWS)) > set(rows_of(stored))


def test_the_journal_and_the_export_still_give_the_same_rows(run, stored):
    run("replay", "--data", stored / "data")
    run("import", stored / "export.jsonl.gz", "--data", stored / "imported")
    assert select(stored / "data", ROWS) == select(stored / "imported", ROWS) == rows_of(stored)


@pytest.mark.parametrize("topic", ITEMS)
def test_each_internal_record_decodes_to_what_was_written(kafka, topic):
    def is_kept(written, found):
        """A later release may add fields at the end."""
        if isinstance(written, list) and written and not all(isinstance(v, str) for v in written):
            return len(written) <= len(found) and all(map(is_kept, written, found))
        if isinstance(written, dict):
            return all(is_kept(value, found[key]) for key, value in written.items())
        return written == (found[: len(written)] if isinstance(written, list) else found)

    assert kafka["topics"][topic]
    for _, record in kafka["topics"][topic]:
        items = read(record, list[ITEMS[topic]])
        assert is_kept(read(record, list), msgpack.decode(msgpack.encode(items)))


@pytest.mark.parametrize("source", ["checkpoints", "snapshots"])
def test_the_stages_go_on_from_what_a_fleet_saved(kafka, source):
    saved = {}
    for role, topic in SNAPSHOTS.items():
        if source == "snapshots":
            saved[role] = read(kafka["topics"][topic][-1][1], Checkpoint)
        else:
            position, tables = (kafka[source][role][part] for part in ("position", "tables"))
            saved[role] = Checkpoint(msgspec.json.decode(position, type=StreamPosition), tables)
        saved[role].position.check(saved["intake"].position.history, role)
        assert sum(saved[role].position.offsets.values()) > 0
    Merger([], Tables(saved["intake"].tables))

    items = [Entry("new", 0, at(20), json.dumps(outcome(A, 1)).encode())]
    *folds, retrieval = open_stages({role: found.tables for role, found in saved.items()})
    for stage in folds:
        items = [item for out in stage.run(items) for item in out]
    cortical = msgspec.json.decode(kafka["cortical"], type=Cortical)
    assert [i.tick for i in items if type(i) is Row and i.golem == A] == [cortical.tick + 1]
    assert retrieval.settings.memory.model == "none"


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("PRAGMA user_version = 99", "format version 99"),
        (
            "UPDATE position SET value = json_set(value || '', '$.rules_version', 99)",
            "rules version 99",
        ),
    ],
)
def test_a_folder_from_another_version_is_refused_untouched(run, stored, statement, complaint):
    with closing(sqlite3.connect(stored / "data/daimon.sqlite")) as store, store:
        store.execute(statement)
    (events := stored / "events.jsonl").write_text(json.dumps(outcome(A, 1)))
    assert complaint in run("run", events, "--data", stored / "data", code=2).error
    assert select(stored / "data", ROWS) == rows_of(stored)
