"""Retrieval's dead letters reach the table once, though it comes after the log."""

import shutil

from daimon import Daimon
from daimon.cli import main
from daimon.state.warehouse.writer import warehouse_of
from daimon.streams.journal.quarantine import key_for
from tests.operations.support import messages_of, select
from tests.stack import eventually

REASON = "quarantined at the retrieval stage"
LETTERS = "SELECT id, reason FROM dead_letters ORDER BY id"


def note(text):
    return {"type": "memory.remember", "golem": "ann", "text": text}


def test_embedded_they_are_in_the_table_and_in_each_rebuild_of_it(tmp_path):
    Daimon.open(tmp_path, settings={}).close()
    main(["quarantine", "retrieval", "local/1@1", "--data", str(tmp_path)])
    with Daimon.open(tmp_path, settings={}) as daimon:
        daimon.publish([note("kept"), note("skipped")])
    assert select(tmp_path, LETTERS) == [("local/1@1", REASON)]

    for projection in ("log", "state", "all"):
        assert main(["replay", projection, "--data", str(tmp_path)]) == 0
        assert select(tmp_path, LETTERS) == [("local/1@1", REASON)]
    shutil.rmtree(warehouse_of(tmp_path))
    with Daimon.open(tmp_path, settings={}) as daimon:
        daimon.flush()
    assert select(tmp_path, LETTERS) == [("local/1@1", REASON)]


def test_on_kafka_they_are_in_the_table_once_and_hide_nothing_of_the_log(fleet, run):
    """There are more of them at the end of the log than a restore of mood first looks at."""
    origins = [f"{fleet.prefix}.memory/0@{offset}" for offset in range(10)]
    expected = [(origin, REASON) for origin in origins]
    run("quarantine", "retrieval", origins[0], fleet=fleet)
    with fleet.connect() as client:
        client._backend.append([], [(key_for("retrieval"), each.encode()) for each in origins[1:]])
        fleet.start("all", DAIMON_MEMORY_MODEL="none")
        client.publish({"type": "strategy.outcome", "golem": "ann", "pnl_pct": -9})
        client.publish([note(origin) for origin in origins])
        client.flush()
        eventually(lambda: select(fleet.data, LETTERS) == expected, 180)
        heard = len(messages_of(fleet, "appraisals"))

        run("replay", "all", fleet=fleet)
        # Retrieval gives each again as it catches up.
        eventually(lambda: len(messages_of(fleet, "dead-letters")) == 2 * len(origins))
        client.flush()

    assert select(fleet.data, LETTERS) == expected
    assert len(messages_of(fleet, "appraisals")) == heard > 0
