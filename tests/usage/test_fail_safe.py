"""Durable writes, reads that wait for nothing, refusals that raise, and settings that stay."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from daimon import Daimon, InvalidInput, Unavailable
from daimon.processors.mood.stage import MoodStage
from daimon.processors.retrieval.stage import RetrievalStage
from daimon.state.sqlite import SqliteStore
from tests.driver import HOUR, T0, event, outcome, position, walk
from tests.stack import environment, eventually, invoke

PATIENCE_S = 30
SCALPER = {"clades": {"scalp": {"advice": {"drawdown_limit": 10}}}}


@pytest.fixture
def syncs(monkeypatch):
    """How many records the journal had as each sync began. Timed checkpoints are turned off."""
    seen, sync = [], SqliteStore.sync
    monkeypatch.setattr("daimon.streams.embedded.engine._CHECKPOINT_EVERY_S", 1_000)
    monkeypatch.setattr(SqliteStore, "sync", lambda s: (seen.append(s.last_number()), sync(s)))
    return seen


@pytest.mark.parametrize(("durable", "expected"), [(None, [1, 2, 5]), (False, [])])
def test_a_write_is_synced_before_it_returns(tmp_path, syncs, durable, expected):
    with Daimon.open(tmp_path, settings={}, durable=durable) as daimon:
        daimon.publish(outcome(1))
        daimon.publish([outcome(2), outcome(3)])
        daimon.gut("g")
        daimon.brief("g", events=outcome(4))
        assert syncs == expected
    assert syncs[-1] == 5


def test_callers_share_a_sync(embedded, monkeypatch):
    embedded.publish(outcome(1))
    engine, began, go_on, syncs = embedded._backend.engine, threading.Event(), threading.Event(), []

    def slow_sync():
        syncs.append(engine._writes)
        began.set()
        assert go_on.wait(PATIENCE_S)

    monkeypatch.setattr(engine, "_checkpoint", lambda: None)
    monkeypatch.setattr(engine.store, "sync", slow_sync)
    with ThreadPoolExecutor(9) as pool:
        calls = [pool.submit(embedded.publish, outcome(1))]
        assert began.wait(PATIENCE_S)
        calls += [pool.submit(embedded.publish, outcome(1)) for _ in range(8)]
        eventually(lambda: engine._writes == 10)
        assert not any(call.done() for call in calls)
        go_on.set()
    assert ([call.result() for call in calls], syncs) == ([None] * 9, [2, 10])
    monkeypatch.undo()


def test_advice_does_not_wait_for_a_slow_request(embedded, monkeypatch):
    embedded.publish(
        [outcome(-25, golem="b/trader"), event("strategy.call", golem="b/x", tool="t", ok=False)]
    )
    began, go_on, apply = threading.Event(), threading.Event(), RetrievalStage.apply

    def downloading(stage, item):
        began.set()
        assert go_on.wait(PATIENCE_S)
        return apply(stage, item)

    monkeypatch.setattr(RetrievalStage, "apply", downloading)
    with ThreadPoolExecutor() as pool:
        brief = pool.submit(embedded.brief, "a/agent")
        assert began.wait(PATIENCE_S)
        assert embedded.advise("b/trader").risk_scale < 0.5
        assert embedded.vet("b/x", "t").failures == 1
        assert not brief.done()
        go_on.set()


def test_advice_is_given_during_a_flood_and_is_stale_once_that_lasts(tmp_path, monkeypatch):
    began, go_on, apply = threading.Event(), threading.Event(), MoodStage.apply

    def slowly(stage, item):
        began.set()
        go_on.wait(0.05)
        return apply(stage, item)

    with Daimon.open(tmp_path, settings={}, max_lag=2) as daimon, ThreadPoolExecutor() as pool:
        daimon.publish(
            [position("a/g"), *[{"type": "strategy.outcome", "golem": "b/g", "pnl_pct": 1}] * 12]
        )
        assert daimon.advise("b/g").status == "ok"
        monkeypatch.setattr(MoodStage, "apply", slowly)
        flood = pool.submit(daimon.publish, list(walk(2_000)))
        assert began.wait(PATIENCE_S)
        eventually(lambda: daimon.advise("b/g").status == "stale")
        assert not flood.done()
        go_on.set()
        flood.result()
        assert daimon.advise("b/g").status == "ok"


def test_a_second_writer_is_told_how_to_share_and_can_still_advise(tmp_path, monkeypatch):
    with Daimon.open(tmp_path, settings={}) as first, Daimon.open(tmp_path) as second:
        first.publish(outcome(-25))
        first.flush()
        waits, began, go_on = [], threading.Event(), threading.Event()

        def lock(path, wait_s):
            waits.append(wait_s)
            began.set()
            assert go_on.wait(PATIENCE_S)

        monkeypatch.setattr("daimon.state.files.lock", lock)
        with ThreadPoolExecutor() as pool:
            brief = pool.submit(second.brief, "g", "buy?", outcome(-1))
            assert began.wait(PATIENCE_S)
            assert second.advise("g").risk_scale == first.advise("g").risk_scale
            go_on.set()
        assert not brief.result().delivered
        with pytest.raises(Unavailable, match="daimon serve"):
            second.publish(outcome(-1))
        assert waits == [5, 0]


def test_a_reader_takes_up_what_a_crashed_writer_left(tmp_path, syncs):
    with Daimon.open(tmp_path) as reader:
        writer = Daimon.open(tmp_path, settings={})
        writer.publish(outcome(1))
        writer.flush()
        assert reader.advise("g").risk_scale == 1
        writer.publish(outcome(-25, HOUR))
        writer._backend.engine.release_lock()
        assert reader.advise("g").risk_scale < 0.5


def test_the_working_folder_can_change(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sub").mkdir()
    with Daimon.open("daimon-data", settings={}) as daimon:
        daimon.publish(outcome(1))
        monkeypatch.chdir("sub")
        daimon.publish(outcome(2))
        assert daimon.sql("SELECT count(*) FROM emotion_log").fetchone() == (2,)
    assert not list(Path().iterdir())


def test_the_id_of_a_forgotten_memory_can_be_used_again(in_each_mode):
    daimon = in_each_mode

    def texts():
        return [memory.text for memory in daimon.memories("u")]

    for _ in range(2):
        daimon.remember("u", "Lives in Lisbon", id="home", user="ann")
    with pytest.raises(InvalidInput, match="another event with the id"):
        daimon.remember("u", "Lives in Berlin", id="home")
    daimon.forget("u", "home")
    redelivered = {"type": "memory.remember", "golem": "u", "id": "home", "user": "ann"}
    daimon.publish(redelivered | {"text": "Lives in Lisbon"})
    assert texts() == []
    daimon.remember("u", "Lives in Berlin", id="home", user="ann")
    assert texts() == ["Lives in Berlin"]
    daimon.erase("u", "ann")
    daimon.remember("u", "Lives in Berlin", id="home", user="ann")
    assert texts() == ["Lives in Berlin"]
    daimon.publish(event("strategy.retraction", golem="u", of="home"))
    assert texts() == []


def test_a_refused_verb_raises_every_time(in_each_mode):
    daimon = in_each_mode
    daimon.remember("mortal", "the first")
    daimon.publish(event("mortality.died", golem="mortal"))
    for verb in (daimon.remember, daimon.reflect):
        with pytest.raises(InvalidInput, match="is dead"):
            verb("mortal", "too late")


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_each_row_of_a_frame_is_an_event(in_each_mode, library):
    golem = f"frames/{library}"
    rows = [
        {"type": "strategy.outcome", "id": 1, "pnl_pct": -2.0, "situation": ["a", "b"]},
        {"type": "strategy.call", "tool": "t", "ok": False, "tokens": 12},
    ]
    frame = pd.DataFrame(rows, index=pd.date_range("2024-01-01", periods=2, freq="h")).assign(
        golem=golem
    )
    if library != "pandas":
        table = [
            {"golem": golem, "ts": at.to_pydatetime()}
            | dict.fromkeys(frame.columns.drop("golem"))
            | row
            for at, row in zip(frame.index, rows, strict=True)
        ]
        frame = pl.DataFrame(table) if library == "polars" else pa.Table.from_pylist(table)
    in_each_mode.publish(frame)
    in_each_mode.flush()
    query = "SELECT trigger, event_id, epoch_ms(ts) FROM emotion_log WHERE golem = ? ORDER BY tick"
    assert in_each_mode.sql(query, [golem]).fetchall() == [
        ("strategy.outcome", "1", T0),
        ("strategy.call", f"strategy.call@{T0 + HOUR}", T0 + HOUR),
    ]


def test_a_frame_that_does_not_say_what_its_rows_are_is_refused(embedded):
    with pytest.raises(InvalidInput, match=r"no `type` column.*close"):
        embedded.publish(pd.DataFrame({"close": [1.0]}))


@pytest.mark.parametrize("toml", [None, "request_timeout = 20"])
def test_a_command_with_no_settings_keeps_the_journalled_ones(tmp_path, toml):
    data = tmp_path / "data"
    with Daimon.open(data, settings=SCALPER) as daimon:
        daimon.publish(
            [*[outcome(-3, golem="scalp/a")] * 4, outcome(-1, golem="scalp/a", id="oops")]
        )
    if toml:
        (tmp_path / "daimon.toml").write_text(toml)
    variables = environment(DAIMON_MEMORY_MODEL="none")
    invoke("retract", "scalp/a", "oops", "--data", data, env=variables, cwd=tmp_path)
    with Daimon.open(data) as daimon:
        daimon.publish(outcome(-0.1, HOUR, "scalp/a"))
        assert daimon.advise("scalp/a").risk_scale == pytest.approx(0.1)
    changed = invoke("settings", "scalp/a", "--changed", "--data", data).stdout
    assert ("drawdown_limit" in changed, "memory.model" in changed) == (True, True)
    with Daimon.open(data, settings={}) as daimon:
        daimon.publish(outcome(-0.1, HOUR, "scalp/a"))
        assert daimon.advise("scalp/a").risk_scale == 1
