"""A first run, with no model in the cache and a hub that is silent, slow or refusing."""

import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.managers import BaseManager

import pytest

from daimon import Daimon
from daimon.schemas.memory import MemorySettings
from daimon.state.embeddings.download import GRACE_S
from tests.memory.hub import Hub
from tests.stack import DAIMON, cli, cli_json, environment, eventually

GOLEM = "a/agent"
#: The answer shares no word with the question, and on a tie the later memory would win.
NOTES = {"outage": "the service is down", "lunch": "lunch is at noon"}
QUESTION = "server outage"
#: With room for a loaded machine. The hub's own client takes over six minutes to give up.
PROMPT_S = GRACE_S + 10


@pytest.fixture
def hub(tmp_path, monkeypatch, starts_server, model_files):
    """Processes that start from now on have an empty cache, and know of no other hub."""
    with Hub(model_files) as hub:
        for name in list(os.environ):
            if name.startswith("HF_") or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "120")
        yield hub


@pytest.fixture
def embedded_process(hub, tmp_path):
    """A client in a process of its own, since the hub's client reads its variables at import."""
    BaseManager.register(
        "open", Daimon.open, exposed=("remember", "recall", "brief", "consolidate")
    )
    with BaseManager(ctx=multiprocessing.get_context("spawn")) as manager:
        yield manager.open(tmp_path / "data")


@pytest.fixture
def on_kafka(hub, fleet):
    fleet.start("all")
    with fleet.connect() as client:
        client.memories(GOLEM)  # The worker's start must not count as a recall's time.
        yield client


def take_notes(client):
    for name, text in NOTES.items():
        client.remember(GOLEM, text, id=name)


def timed(call, *args):
    started = time.monotonic()
    return call(*args), time.monotonic() - started


def assert_model_takes_over(client):
    eventually(lambda: not client.recall(GOLEM, QUESTION).notes)
    hits = client.recall(GOLEM, QUESTION)
    assert [hit.id for hit in hits if hit.cosine is not None] == ["outage", "lunch"]


@pytest.mark.parametrize("mode", ["embedded_process", "on_kafka"])
@pytest.mark.parametrize(
    ("gate", "reason"),
    [("answers", "hub has not answered"), ("sends_weights", "still downloading")],
)
def test_recall_uses_bm25_within_seconds_and_the_model_once_it_arrives(
    request, hub, mode, gate, reason
):
    getattr(hub, gate).clear()
    client = request.getfixturevalue(mode)
    take_notes(client)

    briefing, first_s = timed(client.brief, GOLEM, "is the service up?")
    hits, second_s = timed(client.recall, GOLEM, "lunch")

    assert first_s < PROMPT_S
    assert second_s < GRACE_S / 2
    assert hits[0].id == "lunch"
    for (note,) in (briefing.notes, hits.notes):
        assert note.startswith("BM25 only")
        assert reason in note

    hub.recover()
    assert_model_takes_over(client)
    assert hub.requests.count(("GET", "onnx/model.onnx")) == 1


def test_a_refused_download_is_retried_with_no_further_call(hub, embedded_process):
    hub.is_refusing = True
    take_notes(embedded_process)
    for _ in range(20):
        (note,) = embedded_process.recall(GOLEM, QUESTION).notes
        assert "retried in the background" in note
    assert len(hub.requests) < 10

    hub.recover()
    eventually(lambda: ("GET", "tokenizer.json") in hub.requests)
    assert_model_takes_over(embedded_process)


def test_consolidation_waits_for_a_transfer_since_its_result_is_kept(hub, embedded_process):
    hub.sends_weights.clear()
    take_notes(embedded_process)
    embedded_process.recall(GOLEM, QUESTION)

    with ThreadPoolExecutor(1) as pool:
        report = pool.submit(embedded_process.consolidate, GOLEM)
        time.sleep(1)
        hub.recover()

    assert (report.result().examined, report.result().notes) == (2, ())


def test_consolidation_does_not_wait_for_a_silent_hub(hub, embedded_process):
    hub.answers.clear()
    take_notes(embedded_process)
    report, taken_s = timed(embedded_process.consolidate, GOLEM)
    assert taken_s < PROMPT_S
    assert report.notes[0].startswith("compared by words only")


def test_a_command_does_not_wait_for_a_silent_hub_to_exit(hub, tmp_path):
    hub.answers.clear()
    cli("remember", GOLEM, NOTES["outage"], "--data", tmp_path)
    done, taken_s = timed(cli, "recall", GOLEM, "service", "--data", tmp_path)
    assert taken_s < PROMPT_S
    assert NOTES["outage"] in done.stdout
    assert "BM25 only" in done.stderr


def test_a_command_answers_first_and_then_finishes_a_slow_download(hub, tmp_path):
    hub.sends_weights.clear()
    cli("remember", GOLEM, NOTES["outage"], "--data", tmp_path)
    recall = ("recall", GOLEM, QUESTION, "--data", str(tmp_path))

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*DAIMON, *recall, "--json"], env=environment(), **pipes) as first:
        try:
            assert NOTES["outage"] in first.stdout.readline()
            assert any("finishing the download" in line for line in first.stderr)
        finally:
            hub.recover()
        first.communicate()

    hub.is_refusing = True
    assert first.returncode == 0
    assert cli_json(*recall)[0]["cosine"] is not None


def test_a_child_forked_during_a_download_gets_the_model_and_exits(hub):
    hub.sends_weights.clear()
    program = f"""
import contextlib, os, signal, sys
from daimon.schemas.errors import Unavailable
from daimon.state.embeddings.embedder import open_embedder
embedder = open_embedder({MemorySettings().model!r}, None)
with contextlib.suppress(Unavailable):
    embedder.require_model()
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(60)
print(len(embedder.embed(["peg"])[0]))
"""
    with ThreadPoolExecutor(1) as pool:
        printed = pool.submit(subprocess.check_output, [sys.executable, "-c", program], text=True)
        try:
            eventually(lambda: hub.requests.count(("HEAD", "onnx/model.onnx")) == 2, timeout=30)
        finally:
            hub.recover()
    assert printed.result() == "384\n"
