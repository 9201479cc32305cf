"""One recall or consolidation does a bounded amount of work, whatever is cached."""

import pytest

from daimon.processors.retrieval.memory.consolidation.consolidate import consolidate
from daimon.processors.retrieval.memory.search.recall import recall
from daimon.schemas.errors import InvalidInput
from daimon.schemas.memory import Query
from daimon.schemas.pad import NEUTRAL
from daimon.schemas.times import DAY_MS
from tests.memory.driver import GOLEM, Driver

#: Enough to embed about ten short notes.
STEPS = 30_000


class Counting:
    """The real model, counting the memories that it is asked for."""

    def __init__(self, model):
        self._model = model
        self.count = 0

    def require_model(self):
        pass

    def embed(self, texts, *, keep=True):
        self.count += keep * len(texts)
        return self._model.embed(texts, keep=keep)

    def discard(self, texts):
        pass


def with_notes(embedder, count=40, **settings):
    driver = Driver(embedder, max_steps=STEPS, **settings)
    for number in range(count):
        driver.remember(str(number), f"Invoice {number} is filed", kind=f"kind {number % 2}")
    driver.remember("wanted", "The service is down", kind="kind 0")
    return driver


def search(driver, text, **fields):
    return recall(driver.store, GOLEM, Query(text=text, **fields), NEUTRAL, driver.now_ms)


@pytest.mark.parametrize("fields", [{}, {"kind": "kind 0"}])
def test_recalls_embed_a_backlog_bit_by_bit_and_the_best_words_first(model, fields):
    counting = Counting(model)
    driver = with_notes(counting)
    first = search(driver, "service", **fields)
    assert first.hits[0].id == "wanted"
    assert first.hits[0].cosine > 0.3
    assert "not embedded yet" in first.notes[0]

    for _ in range(4):
        assert counting.count <= 11
        counting.count = 0
        later = search(driver, "outage", **fields)
    assert (later.hits[0].id, later.notes) == ("wanted", ())


def test_how_far_a_recall_gets_does_not_depend_on_the_caches(model):
    warm, cold = with_notes(model), with_notes(model)
    warm.store.warm(GOLEM)
    for _ in range(5):
        cold.restart()
        assert search(warm, "filed invoices") == search(cold, "filed invoices")
    assert warm.tables.dump() == cold.tables.dump()


def test_a_recall_as_of_a_time_has_more_room_and_changes_nothing(model):
    driver = with_notes(model)
    before = driver.tables.dump()
    assert search(driver, "outage", at_ms=driver.now_ms).notes == ()
    assert driver.tables.dump() == before


def test_a_shared_recall_past_the_budget_is_refused_and_changes_nothing():
    driver = Driver(max_steps=STEPS)
    for number in range(20):
        driver.remember("m", "the oracle lagged", golem=f"alpha/{number}")
    driver.remember("m", "the oracle lagged")
    long_query = " ".join(f"word{number}" for number in range(40))
    assert len(driver.hits("oracle", clade=True, k=30)) == 21
    assert driver.recall(long_query) == ["m"]
    before = driver.tables.dump()

    with pytest.raises(InvalidInput, match=r"max_steps.*changed nothing"):
        driver.recall(long_query, clade=True)

    assert driver.tables.dump() == before


def test_too_many_memories_of_siblings_are_refused_before_any_is_indexed():
    driver = Driver(max_steps=STEPS)
    for number in range(1_000):
        driver.remember(str(number), "note", golem="alpha/guard", valence=0)
    with pytest.raises(InvalidInput, match="max_steps"):
        driver.recall("note", clade=True)
    assert driver.store.index_bytes() == 0


def test_consolidations_go_on_where_the_last_stopped(model):
    counting = Counting(model)
    driver = with_notes(counting, insight_episodes=100)
    driver.remember("again", "Invoice 0 is filed", kind="kind 0")
    reports = []
    while not reports or reports[-1].notes:
        counting.count = 0
        reports.append(consolidate(driver.store, GOLEM, driver.now_ms))
        assert counting.count <= reports[-1].examined <= 10
    assert sum(report.examined for report in reports) == 42
    assert driver.memory("0").id == "again"


def test_pruning_goes_on_too():
    driver = with_notes(None, prune_remembered=True, insight_episodes=100)
    pruned = [len(consolidate(driver.store, GOLEM, 10**5 * DAY_MS).pruned) for _ in range(7)]
    assert pruned == [7, 7, 7, 7, 7, 6, 0]
