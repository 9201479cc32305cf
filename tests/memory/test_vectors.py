"""The embedder, its cache, callers' own vectors, and what indexes cost."""

import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from daimon.schemas.errors import InvalidInput, Unavailable
from daimon.schemas.memory import MemorySettings, Query
from daimon.schemas.pad import NEUTRAL
from daimon.state.embeddings import embedder
from daimon.state.embeddings.cache import VectorCache
from daimon.state.embeddings.embedder import open_embedder
from tests.memory.driver import GOLEM, Driver, feeling
from tests.paths import ROOT

MODEL = MemorySettings().model


def cached(folder):
    with closing(sqlite3.connect(folder / "vectors.sqlite")) as db:
        return [row[0] for row in db.execute("SELECT vector FROM vectors")]


def test_a_vector_does_not_depend_on_its_batch(model):
    texts = ["short", "a much longer text " * 500, "", "短い"]
    together = model.embed(texts, keep=False)
    assert together == [model.embed([text], keep=False)[0] for text in texts]
    assert {len(vector) for vector in together} == {384}
    assert len(set(together)) == len(texts)


def test_nothing_heavy_loads_until_memory_is_searched():
    script = f"""
import sys
from tests.memory.driver import *
d = Driver(open_embedder({MODEL!r}, None), max_episodes=1)
d.remember("m", "a note")
d.episode("e1", "a crash", feeling("fear"))
d.episode("e2", "a win", feeling("joy"))
d.library.dream(GOLEM, FEAR, d.now_ms)
d.library.inherit(GOLEM, "alpha/heir", d.now_ms)
d.library.forget(GOLEM, "m")
print(*{{"numpy", "onnxruntime", "tokenizers", "huggingface_hub"}} & set(sys.modules), end="")
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == ""


def test_only_candidates_are_embedded_and_forgetting_erases_the_vector(tmp_path):
    driver = Driver(open_embedder(MODEL, tmp_path))
    driver.remember("wanted", "the service is down", kind="alert")
    driver.remember("filtered", "lunch is at noon")
    driver.recall("outage", kind="alert")
    [vector] = cached(tmp_path)
    driver.library.warm(GOLEM)
    assert len(cached(tmp_path)) == 2

    driver.library.forget(GOLEM, "wanted")

    assert vector not in (tmp_path / "vectors.sqlite").read_bytes()
    assert len(cached(tmp_path)) == 1


def test_a_folder_serves_as_a_model_and_a_changed_one_embeds_afresh(model, tmp_path):
    expected = model.embed(["peg"], keep=False)
    folder = shutil.copytree(embedder._locate(MODEL), tmp_path / "model")
    assert open_embedder(str(folder), tmp_path).embed(["peg"]) == expected

    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    assert open_embedder(str(folder), tmp_path).embed(["peg"]) != expected


@pytest.mark.parametrize("name", ["none", "{}/missing", "{}"])
def test_without_a_model_recall_uses_bm25_and_says_so(name, tmp_path):
    driver = Driver(open_embedder(name.format(tmp_path), tmp_path))
    driver.remember("a", "connections were refused")
    driver.remember("b", "lunch is at noon")
    recalled = driver.library.recall(GOLEM, Query(text="connection"), NEUTRAL, driver.now_ms)
    assert (recalled.hits[0].id, recalled.hits[0].cosine) == ("a", None)
    assert recalled.notes[0].startswith("BM25 only")


def test_the_default_model_downloads_into_an_empty_cache(model, tmp_path, monkeypatch):
    expected = model.embed(["peg"], keep=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert open_embedder(MODEL, None).embed(["peg"]) == expected
    assert list(tmp_path.rglob("model.onnx"))


def test_a_failed_download_is_not_retried_at_once(monkeypatch):
    attempts = []

    def unreachable(name):
        attempts.append(name)
        raise OSError("no route")

    monkeypatch.setattr(embedder, "_locate", unreachable)
    offline = open_embedder(MODEL, None)
    for _ in range(3):
        with pytest.raises(Unavailable, match="no route"):
            offline.embed(["text"])
    assert attempts == [MODEL]


def test_writers_share_a_cache_and_a_corrupt_one_is_only_a_miss(tmp_path):
    path, texts = tmp_path / "vectors.sqlite", [str(n) for n in range(24)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda text: VectorCache(path).put("m", {text: b"v", "same": b"v"}), texts))
    assert VectorCache(path).get("m", texts) == dict.fromkeys(texts, b"v")
    assert VectorCache(path).get("another model", texts) == {}

    path.write_bytes(b"not a database" * 100)
    VectorCache(path).put("m", {"0": b"v"})
    assert VectorCache(path).get("m", texts) == {}


def test_own_vectors_survive_a_restart_beside_episodes_that_have_none():
    driver = Driver()
    driver.episode("e", "a crash", feeling("joy"))
    driver.remember("east", "one", vector=[1e-20, 0])
    driver.remember("north", "two", vector=[0, 1e20])
    driver.restart()
    hits = driver.hits("", vector=[3, 0])
    assert [(hit.id, hit.cosine) for hit in hits] == [("east", 1), ("e", None), ("north", 0)]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([1, 0], [1, 0, 0], "dimension 3.*have 2.*re-embed"),
        ([1, 0], None, "has none.*reembed"),
        (None, [1, 0], "cannot be compared.*re-embed"),
    ],
)
def test_vector_spaces_do_not_mix(first, second, message):
    driver = Driver()
    driver.remember("a", "one", vector=first)
    before = driver.tables.dump()
    with pytest.raises(InvalidInput, match=message):
        driver.remember("b", "two", vector=second)
    if second:
        with pytest.raises(InvalidInput, match=message):
            driver.recall("two", vector=second)
    assert driver.tables.dump() == before


def test_reembedding_hands_a_golem_to_the_model(model):
    driver = Driver(model)
    driver.remember("a", "the service is down", vector=[1, 0])
    assert driver.hits("outage")[0].cosine is None
    assert driver.library.reembed(GOLEM) == 1
    driver.remember("b", "lunch is at noon")
    assert driver.recall("outage") == ["a", "b"]


def test_indexes_leave_ram_when_idle_or_over_budget():
    def sizes(**settings):
        driver, seen = Driver(**settings), []
        for golem in ("a", "b"):
            driver.remember("m", "note", golem=golem)
            driver.recall("note", golem=golem)
            seen.append(driver.library.index_bytes())
        for _ in range(2):
            driver.library.evict_idle()
            seen.append(driver.library.index_bytes())
        return [size / seen[0] for size in seen]

    assert sizes() == [1, 2, 2, 0]
    assert sizes(index_budget_mb=0) == [1, 1, 1, 0]
