"""A value that cannot be encoded stops a stage at a record that can be quarantined."""

import re
import sys

import pytest

from daimon import Daimon
from daimon.cli import main
from daimon.processors.fold.tables import Tables
from daimon.processors.mood.stage import MoodStage
from daimon.schemas.errors import RecordFailed, StageFailed
from tests.operations.support import messages_of, outcome, select
from tests.paths import ROOT

EVENTS = [outcome("ann", -9, id=name) for name in ("before", "pill", "after")]


def spoil(part, apply=MoodStage.apply):
    """Mood's rules, with a bug that leaves something unencodable in a row or in the state."""

    def spoilt(stage, item):
        logged = apply(stage, item)
        if getattr(item, "event_id", "") == "pill":
            if part == "row":
                logged[0].goal = "\ud800"
            else:
                stage.states["ann"].wandered_ms = 2**70
        return logged

    return spoilt


@pytest.mark.parametrize("part", ["row", "state"])
def test_an_embedded_run_names_the_record_and_goes_on_without_it(part, tmp_path, monkeypatch):
    monkeypatch.setattr(MoodStage, "apply", spoil(part))
    failing = pytest.raises(RecordFailed, match="daimon quarantine mood local/1@1")
    with failing, Daimon.open(tmp_path, settings={}) as daimon:
        daimon.publish(EVENTS)

    assert main(["quarantine", "mood", "local/1@1", "--data", str(tmp_path)]) == 0

    with Daimon.open(tmp_path, settings={}) as daimon:
        daimon.flush()
    assert select(tmp_path, "SELECT event_id FROM emotion_log") == [("before",), ("after",)]
    assert select(tmp_path, "SELECT id FROM dead_letters") == [("local/1@1",)]


def test_a_worker_names_the_record_before_anyone_hears_of_it(fleet):
    with_the_bug = (
        f"import sys; sys.path.append({str(ROOT)!r}); "
        "from tests.faults.test_encoding import MoodStage, main, spoil; "
        "MoodStage.apply = spoil('row'); sys.exit(main())"
    )
    options = {"launcher": [sys.executable, "-c", with_the_bug], "DAIMON_SESSION_TIMEOUT": 2}
    worker = fleet.start("all", **options)
    with fleet.connect() as client:
        client.publish(EVENTS)
        assert worker.wait(180) == 1

        fleet.cli(*re.search(r"daimon (quarantine mood \S+@1)", worker.log.read_text())[1].split())
        fleet.start("all", **options)
        client.flush()

    assert select(fleet.data, "SELECT event_id FROM emotion_log") == [("before",), ("after",)]
    heard = [value for _, value in messages_of(fleet, "appraisals")]
    assert heard
    assert not any(b"pill" in value for value in heard)


def test_state_that_cannot_be_stored_is_named_by_its_table_and_row():
    tables = Tables()
    tables.open("scores", int).put("ann", 2**70)

    for encode in (tables.take_changes, tables.dump):
        with pytest.raises(StageFailed, match="row 'ann' of the state table 'scores'"):
            encode()
