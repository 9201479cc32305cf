"""Tidying a golem's memories: duplicates merge, and similar experiences become an insight."""

from heapq import nlargest

import numpy as np

from daimon.processors.retrieval.memory import (
    budget,
    dialogue,
    duplicates,
    forgetting,
    insights,
    narrative,
    words,
)
from daimon.processors.retrieval.memory.entries import StoredMemory
from daimon.processors.retrieval.memory.index import Column, Index, Mask
from daimon.processors.retrieval.memory.store import Store
from daimon.schemas.errors import Unavailable
from daimon.schemas.memory import Consolidated, MoodSummary

#: New memories examined per call, at most. Each costs a scan, so the rest wait for the next call.
BATCH = 1_000
_MIN_NOVELTY = 0.1


def consolidate(store: Store, golem: str, now_ms: int) -> Consolidated:
    summary = summarise(store, golem)
    batch = _affordable(store, golem, most_pressing(store, golem))
    merged: dict[str, str] = {}
    formed: list[str] = []
    notes: tuple[str, ...] = ()
    if batch:
        index = store.index(golem)
        # Not those still waiting: to embed them all would be work without bound.
        seen = np.array([bool(entry and entry.trace.novelty) for entry in index.entries])
        seen[[index.row_of[entry.id] for entry in batch]] = True
        merged = duplicates.merge(store, index, _mergeable(store, index, batch, seen))
        survivors = [entry for entry in batch if entry.id not in merged]

        judged = seen & index.alive()
        if not index.dimension:
            judged &= index.column(Column.LONG) == 0
            judged &= index.column(Column.NOT_LATIN) < words.FOREIGN_SHARE
        notes = embed(store, index, judged)
        similar = insights.Similarity(index, judged, by_words=bool(notes))
        seeds = []
        for entry in survivors:
            row = index.row_of[entry.id]
            closest = 0.0
            if judged[row]:
                rows, likeness = similar.to(entry)
                closest = float(likeness[rows < row].max(initial=0))
                seeds.append(entry)
            note_novelty(store, entry, closest)
        formed = insights.group(store, golem, seeds, similar, now_ms)

    at_most = max(1, store.settings.max_steps // 4 // budget.REMOVAL_STEPS)
    pruned = forgetting.prune(store, golem, now_ms, at_most)
    if len(pruned) == at_most or any(map(_waiting, store.shelf(golem).entries.values())):
        notes += ("there is more to do; consolidate again",)
    return Consolidated(
        examined=len(batch),
        merged=merged,
        insights=formed,
        pruned=pruned,
        summary=summary,
        notes=notes,
    )


def summarise(store: Store, golem: str) -> MoodSummary | None:
    """Keep a summary of the mood since the last one."""
    if summary := narrative.unsummarised(store, golem):
        narrative.keep(store, golem, [summary])
        totals = store.totals(golem)
        totals.summarised = totals.written
    return summary


def most_pressing(store: Store, golem: str) -> list[StoredMemory]:
    waiting = filter(_waiting, store.shelf(golem).entries.values())
    return nlargest(BATCH, waiting, key=lambda entry: entry.priority(store.settings))


def embed(store: Store, index: Index, rows: Mask) -> tuple[str, ...]:
    """Gives a note if the model is unavailable."""
    try:
        if not index.dimension:
            index.embed(np.flatnonzero(rows), store.embedder)
    except Unavailable as error:
        return (f"compared by words only: {error}",)
    return ()


def note_novelty(store: Store, entry: StoredMemory, closest: float) -> None:
    """`closest` is its likeness to the most alike of the earlier memories."""
    with store.editing(entry) as trace:
        trace.novelty = max(_MIN_NOVELTY, 1 - closest)


def _waiting(entry: StoredMemory) -> bool:
    content = entry.content
    return entry.trace.novelty is None and content.origin != "insight" and not content.lineage


def _affordable(store: Store, golem: str, batch: list[StoredMemory]) -> list[StoredMemory]:
    """As many of the first as `max_steps` pays for, and at least one."""
    shelf = store.shelf(golem)
    spent = 0
    for number, entry in enumerate(batch):
        spent += budget.examining_steps(shelf, entry.content)
        if number and spent > store.settings.max_steps:
            return batch[:number]
    return batch


def _mergeable(
    store: Store, index: Index, batch: list[StoredMemory], seen: Mask
) -> list[StoredMemory]:
    """Those that may have the words of one in `batch`. A turn of dialogue is never a duplicate,
    since a second "yes" answers another question.
    """
    checksums = index.column(Column.WORDS_CHECKSUM)
    wanted = checksums[[index.row_of[entry.id] for entry in batch]]
    mask = seen & np.isin(checksums, wanted) & ~dialogue.in_conversation(index, store.settings)
    return [index.entry(row) for row in np.flatnonzero(mask).tolist()]
