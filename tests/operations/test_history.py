"""Replay, the past and dead letters, embedded."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from daimon import Daimon
from daimon.cli import scenario
from daimon.processors.appraisal.stage import AppraisalStage
from tests.operations.support import log_of, outcome, select, write_events

RULE = '[[rules]]\ntype = "strategy.outcom"\nemotion = "joy"\n'
CRASH = scenario.at(scenario.CRASH_HOUR + 8)


def edit_store(data, statement):
    with closing(sqlite3.connect(data / "daimon.sqlite")) as store, store:
        return store.execute(statement).fetchall()


def test_replay_rebuilds_a_damaged_log(run, data, original):
    for part in data.glob("warehouse/p0/*.parquet"):
        part.write_bytes(b"rot")
    run("replay", "log")
    assert log_of(data) == log_of(original.data)


def test_replay_rebuilds_damaged_state_and_adds_no_row(run, data, original):
    advice = run("advise", "alpha/long", "--at", CRASH).rows
    corticals = edit_store(data, "SELECT * FROM cortical ORDER BY golem")
    edit_store(data, "UPDATE state SET value = x'00'")
    edit_store(data, "UPDATE cortical SET value = x'00'")
    run("replay", "state")
    assert edit_store(data, "SELECT * FROM cortical ORDER BY golem") == corticals
    assert run("advise", "alpha/long", "--at", CRASH).rows == advice
    assert log_of(data) == log_of(original.data)


def test_a_replay_with_the_same_settings_differs_nowhere(run, data):
    rows = run("replay", "--into", "again").rows
    assert len(rows) == 12
    assert {row["rows_differing"] for row in rows} == {0}


def test_a_what_if_is_what_those_settings_would_have_made(run, data, original, tmp_path):
    (tmp_path / "try.toml").write_text("[contagion]\nenabled = false\n[mood]\npull = 0.9\n")
    rows = run("replay", "--with", "try.toml", "--set", "mood.pull=0.3").rows

    (tmp_path / "same.toml").write_text("[contagion]\nenabled = false\n[mood]\npull = 0.3\n")
    run("run", original.events, "--config", "same.toml", "--data", "direct")
    assert log_of(data / "what-if-1") == log_of(tmp_path / "direct")
    assert log_of(data) == log_of(original.data)
    analyst = next(row for row in rows if row["golem"] == "alpha/analyst")
    assert analyst["rows_differing"] > 0
    assert analyst["replay_ticks"] < analyst["ticks"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--set", "mood.pul=0.3"], "did you mean `mood.pull`"),
        (["--set", "mood.pull=7"], "mood.pull"),
        (["--set", "mood.pull"], "write it like"),
        (["--set", "shadow=true"], "does not change what a golem feels"),
        (["--with", "absent.toml"], "cannot read absent.toml"),
        (["--into", "daimon-data"], "is not empty"),
        (["--into", "daimon-data/daimon.sqlite"], "is not empty"),
    ],
)
def test_a_bad_what_if_writes_nothing(run, data, flags, complaint):
    assert complaint in run("replay", *flags, code=2).error
    assert not list(data.glob("what-if*"))


def test_past_advice_is_what_a_run_that_stopped_then_would_give(run, data, tmp_path):
    start, end = scenario.at(scenario.CRASH_HOUR - 30), CRASH
    events = scenario.history(seed=1)
    until = [e for e in events if e["ts"] == scenario.START_MS or start < e["ts"] <= end]
    run("run", write_events(tmp_path / "until.jsonl", until), "--data", "until")
    for golem in ("alpha/long", "beta/treasury"):
        ask = ("advise", golem, "--at", CRASH)
        (then,) = run(*ask).rows
        assert [then] == run(*ask, "--data", "until").rows
        assert then["status"] == "ok"
    ask = ("advise", "beta/treasury", "--at", CRASH, "--asset", "USDX")
    scales = {run(*ask, "--data", folder).rows[0]["risk_scale"] for folder in (data, "until")}
    assert len(scales) == 1
    assert run("advise", "alpha/long", "--at", "2023-01-01").rows[0]["status"] == "warming"


def test_why_names_the_event_behind_a_mood_and_none_from_later(run, tmp_path):
    events = [outcome("scout", 0.1, ts=scenario.at(hour)) for hour in range(20)]
    events += [
        outcome("scout", -30, id="rug", ts=scenario.at(20)),
        outcome("scout", 40, id="windfall", ts=scenario.at(200)),
    ]
    run("run", write_events(tmp_path / "events.jsonl", events))
    causes = run("why", "scout", "--at", scenario.at(21), "--limit", 100).rows
    assert causes[0]["event_id"] == "rug"
    assert "windfall" not in {cause["event_id"] for cause in causes}
    assert sum(cause["share"] for cause in causes) == pytest.approx(1)
    assert run("why", "scout").rows[0]["event_id"] == "windfall"
    assert run("why", "nobody").rows == []


def test_new_settings_leave_past_rows_as_they_were(run, data, original):
    before, later = log_of(data), outcome("alpha/long", -9, ts=scenario.at(900))
    unchanged = shutil.copytree(original.data, data.with_name("unchanged"))
    for folder, settings in ((data, {"mood": {"pull": 0.8}}), (unchanged, {})):
        with Daimon.open(folder, settings=settings) as daimon:
            daimon.publish(later)
    after = log_of(data)
    run("replay")
    assert log_of(data) == after != log_of(unchanged)
    assert [row for row in after if row in before] == before


def test_a_dead_letter_is_sent_again_once_even_after_a_restore(run, data, tmp_path):
    assert len(run("dead-letters").rows) == 2
    (letter,) = run("dead-letters", "--reason", "strategy.outcom'").rows
    assert "no dead letter local/9@9" in run("dead-letters", "resend", "local/9@9", code=2).error

    (tmp_path / "daimon.toml").write_text(RULE)
    assert run("dead-letters", "resend", letter["id"]).rows[0]["resent"] == 1
    assert run("dead-letters", "resend", letter["id"]).rows[0]["resent"] == 0
    felt = "SELECT primary_emotion FROM emotion_log WHERE trigger = 'strategy.outcom'"
    assert select(data, felt) == [("joy",)]

    run("export", "backup.jsonl")
    run("import", "backup.jsonl", "--data", "restored")
    assert run("dead-letters", "resend", "--data", "restored").rows[0]["resent"] == 1
    assert select(tmp_path / "restored", felt) == [("joy",)]


def test_a_quarantine_outlives_a_restore(run, tmp_path, monkeypatch):
    def choke(stage, item, apply=AppraisalStage.apply):
        return 1 / 0 if b"skipped" in item.payload else apply(stage, item)

    with monkeypatch.context() as patch:
        patch.setattr(AppraisalStage, "apply", choke)
        events = [outcome("scout", 1, id="kept"), outcome("scout", 1, id="skipped")]
        failed = run("run", write_events(tmp_path / "events.jsonl", events), code=1)
        assert "daimon quarantine appraisal local/1@1" in failed.error
        assert "has not stopped" in run("quarantine", "mood", "local/1@1", code=2).error
        for _ in range(2):
            run("quarantine", "appraisal", "local/1@1")
    run("export", "backup.jsonl")
    run("import", "backup.jsonl", "--data", "restored")
    assert select(tmp_path / "restored", "SELECT event_id FROM emotion_log") == [("kept",)]
    (letter,) = run("dead-letters", "--data", "restored").rows
    assert "quarantined" in letter["reason"]


def test_a_record_that_was_folded_cannot_be_quarantined(run, data, original):
    assert "change the past" in run("quarantine", "appraisal", "local/1@20", code=2).error
    run("replay")
    assert log_of(data) == log_of(original.data)
